import numpy as np

from ..harness import Case, normal

SHAPES = [(2, 3), (2,)]


def training(name, label="", contexts=1, dtype="float32", between=None, schedule=None, tolerance=1e-5, **options):
    """Four steps on a quadratic loss. ``between(trainer, params)`` runs after the second."""

    def run(mx, hybridize):
        ctxs = [mx.cpu(i) for i in range(contexts)]
        params = [mx.gluon.Parameter(f"p{i}", shape=shape, dtype=dtype) for i, shape in enumerate(SHAPES)]
        for param in params:
            param.initialize(ctx=ctxs)
            param.set_data(mx.nd.array(normal(*param.shape), dtype=dtype))
        scheduler = {"lr_scheduler": schedule(mx.lr_scheduler)} if schedule else {}
        trainer = mx.gluon.Trainer(params, name, options | scheduler)
        results = {}
        for step in range(4):
            for i, ctx in enumerate(ctxs):
                targets = [mx.nd.array(normal(*p.shape, seed=9 * i + step + 1), ctx=ctx, dtype=dtype) for p in params]
                with mx.autograd.record():
                    losses = [(p.data(ctx) - target).square() for p, target in zip(params, targets, strict=True)]
                mx.autograd.backward(losses)
            trainer.step(2)
            results[f"step{step}"] = np.concatenate([p.data(ctxs[-1]).asnumpy().ravel() for p in params])
            if between and step == 1:
                between(trainer, params)
        return results | {"rate": np.array([trainer.learning_rate]), "count": np.array([trainer._optimizer.num_update])}

    title = "-".join(filter(None, [name, label, *(f"{key}={value}" for key, value in options.items())]))
    return Case(title, run, tolerance, modes=(False,))


def change_rates(trainer, params):
    trainer.set_learning_rate(0.03)
    params[0].lr_mult, params[1].wd_mult = 0.5, 3.0


def freeze(trainer, params):
    params[1].lr_mult = 0


def by_hand(name, **options):
    """Three updates with no Trainer, and multipliers by name."""

    def run(mx, hybridize):
        optimizer = mx.optimizer.create(name, param_idx2name={0: "a_weight", 1: "a_bias"}, **options)
        optimizer.set_lr_mult({"a_bias": 2.0})
        updater = mx.optimizer.get_updater(optimizer)
        weights = [mx.nd.array(normal(*shape)) for shape in SHAPES]
        for step in range(3):
            for index, weight in enumerate(weights):
                updater(index, mx.nd.array(normal(*weight.shape, seed=step + 1)), weight)
        return {f"weight{i}": weight.asnumpy() for i, weight in enumerate(weights)}

    return Case(f"{name}-by-hand", run, modes=(False,))


def halving(schedulers):
    return schedulers.FactorScheduler(2, 0.5, base_lr=0.2, warmup_steps=2)


ALL = {"learning_rate": 0.1, "wd": 0.2, "clip_gradient": 0.8, "rescale_grad": 1.5}
VARIANTS = [
    ("sgd", {}),
    ("sgd", {"momentum": 0.9}),
    ("nag", {}),
    ("nag", {"momentum": 0.8}),
    ("adam", {}),
    ("adam", {"beta1": 0.6, "beta2": 0.7, "epsilon": 0.1, "begin_num_update": 3}),
    ("rmsprop", {}),
    ("rmsprop", {"gamma1": 0.7, "epsilon": 0.1, "clip_weights": 0.9}),
    ("rmsprop", {"centered": True, "gamma2": 0.6, "clip_weights": 1.2}),
    ("adagrad", {}),
    ("adagrad", {"eps": 0.1}),
]
STATEFUL = {"sgd": {"momentum": 0.9}, "nag": {"momentum": 0.9}, "adam": {}, "rmsprop": {}, "adagrad": {}}

CASES = [
    *(training(name, **options) for name, options in VARIANTS),
    *(training(name, "changed", between=change_rates, **ALL, **options) for name, options in VARIANTS),
    *(training(name, "two-contexts", contexts=2, **ALL, **options) for name, options in STATEFUL.items()),
    *(training(name, "scheduled", schedule=halving, **options) for name, options in STATEFUL.items()),
    training("sgd", "float64", dtype="float64", tolerance=1e-6, momentum=0.9, **ALL),
    # MXNet rounds hyperparameters to float32, which these betas survive.
    training("adam", "float64", dtype="float64", tolerance=1e-6, beta1=0.5, beta2=0.75, **ALL),
    *(
        # One step of float16 near 1 is 0.001.
        training(name, "float16", dtype="float16", tolerance=1e-3, multi_precision=True, learning_rate=0.1, **options)
        for name, options in STATEFUL.items()
    ),
    *(by_hand(name, **ALL, **options) for name, options in STATEFUL.items()),
    training("sgd", "coasting", between=freeze, momentum=0.9),
    training("sgd", "cosine", schedule=lambda s: s.CosineScheduler(5, base_lr=0.2), learning_rate=0.1),
]
