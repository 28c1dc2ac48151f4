"""The update operators: the new weights, and every array after the step."""

from functools import reduce

from ..harness import Case, normal, op, uniform

COMMON = {"wd": 0.1, "rescale_grad": 0.5, "clip_gradient": 0.3}


def arrays_for(mx, name, states, seed=0):
    half = "mp_" in name
    weight, grad = (mx.nd.array(normal(2, 3, seed=seed + i), dtype="float16" if half else "float32") for i in (0, 1))
    kept = [mx.nd.array(uniform(2, 3, seed=seed + i) / 4**i) for i in range(states)]
    return [weight, grad, *kept, *([weight.astype("float32")] if half else [])]


def changing(arrays):
    """All but the gradient, which MXNet's AdamW uses as scratch space."""
    return [arrays[0], *arrays[2:]]


def case(path, step):
    def run(mx, hybridize):
        arrays = step(mx, reduce(getattr, path.split("."), mx.nd))
        return {str(i): array.asnumpy() for i, array in enumerate(arrays)}

    return Case(path, run, modes=(False,), operator=path)


def single(path, states, **options):
    def step(mx, update):
        arrays = arrays_for(mx, path, states)
        if "phase1" in path:
            return [update(*arrays, **options), *arrays]
        update(*arrays, out=arrays[0], lr=0.2, **options)
        return changing(arrays)

    return case(path, step)


def phase2(path):
    def step(mx, update):
        weight, _, direction, *master = arrays_for(mx, path, 1)
        norms = mx.nd.array([3]), mx.nd.array([4])
        update(weight, direction, *norms, *master, lr=0.2, upper_bound=2, out=weight)
        return [weight]  # MXNet forgets to move the master weight

    return case(path, step)


def overflow(mx, update):
    arrays = arrays_for(mx, "", 2)
    update(*arrays, mx.nd.array([float("inf")]), lr=0.2, eta=1, out=arrays[0])
    return changing(arrays)


def interleaved(path):
    def step(mx, update):
        groups = [arrays_for(mx, path, "mom" in path, seed) for seed in (0, 5)]
        options = {"momentum": 0.9} if "mom" in path else {}
        rates = {"lrs": (0.1, 0.2), "wds": (0.3, 0.0)}
        tail = [mx.nd.array(rates.pop(key)) for key in ("lrs", "wds")] if "preloaded" in path else []
        update(*groups[0], *groups[1], *tail, num_weights=2, out=[g[0] for g in groups], **rates, **options)
        return groups[0] + groups[1]

    return case(path, step)


def listed(path, **options):
    def step(mx, update):
        groups = [arrays_for(mx, path, 2, seed) for seed in (0, 5)]
        lists = [list(column) for column in zip(*groups, strict=True)]
        update(*lists, lrs=[0.1, 0.2], wds=[0.3, 0.0], out=lists[0], **options)
        return groups[0] + groups[1]

    return case(path, step)


CASES = [
    *(single(f"{mp}sgd_update", 0, **COMMON) for mp in ("", "mp_")),
    *(single(f"{mp}{kind}_mom_update", 1, momentum=0.9, **COMMON) for mp in ("", "mp_") for kind in ("sgd", "nag")),
    single("signsgd_update", 0, **COMMON),
    single("signum_update", 1, momentum=0.2, wd_lh=0.1, **COMMON),
    single("adam_update", 2, **COMMON),
    *(single(f"contrib.{mp}adamw_update", 2, eta=0.7, **COMMON) for mp in ("", "mp_")),
    Case("adamw-overflow", case("contrib.adamw_update", overflow).run, modes=(False,)),
    single("rmsprop_update", 1, clip_weights=0.8, **COMMON),
    single("rmspropalex_update", 3, **COMMON),
    single("ftrl_update", 2, lamda1=0.4, **COMMON),
    single("ftml_update", 3, t=2, beta2=0.9, wd=0.1, rescale_grad=0.5, clip_grad=0.3),
    *(single(f"{mp}lamb_update_phase1", 2, t=2, beta2=0.9, **COMMON) for mp in ("", "mp_")),
    *(phase2(f"{mp}lamb_update_phase2") for mp in ("", "mp_")),
    *(interleaved(name) for name in ("multi_sgd_update", "multi_mp_sgd_mom_update", "preloaded_multi_sgd_mom_update")),
    *(listed(f"contrib.multi_{mp}adamw_update", rescale_grad=0.5, etas=[1, 0.5]) for mp in ("", "mp_")),
    *(listed(f"contrib.multi_{mp}lamb_update", step_count=[1, 3], beta2=0.9, lower_bound=3) for mp in ("", "mp_")),
    op("multi_lars", *(uniform(3, seed=i) for i in range(4)), eta=0.1, eps=0.01, rescale_grad=0.5, grad=False),
    op("multi_sum_sq", normal(2, 3), normal(4), num_arrays=2, grad=False),
]
