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


def by_hand(name, label="", shapes=SHAPES, steps=3, states=False, **options):
    """Updates with no Trainer, and multipliers by name. With ``states``, the arrays of the last state too."""

    def run(mx, hybridize):
        optimizer = mx.optimizer.create(name, param_idx2name={0: "a_weight", 1: "a_bias"}, **options)
        optimizer.set_lr_mult({"a_bias": 2.0})
        updater = mx.optimizer.get_updater(optimizer)
        weights = [mx.nd.array(normal(*shape)) for shape in shapes]
        for step in range(steps):
            for index, weight in enumerate(weights):
                updater(index, mx.nd.array(normal(*weight.shape, seed=step + 1)), weight)
        state = updater.states[index] if states else ()
        arrays = enumerate(state if isinstance(state, tuple) else [state])
        results = {f"state{i}": array.asnumpy() for i, array in arrays if array is not None}
        return results | {f"weight{i}": weight.asnumpy() for i, weight in enumerate(weights)}

    return Case(f"{name}-by-hand{label}", run, modes=(False,))


def nadam_on_a_dict(mx, hybridize):
    """Nadam's numbers depend on the order of the updates."""
    net = mx.gluon.nn.Dense(2, in_units=3, weight_initializer="ones")
    net.initialize()
    trainer = mx.gluon.Trainer(net.collect_params(), "nadam", {"learning_rate": 0.1})
    for _ in range(2):
        with mx.autograd.record():
            loss = net(mx.nd.array(normal(2, 3))).square()
        loss.backward()
        trainer.step(2)
    return {"weight": net.weight.data().asnumpy(), "bias": net.bias.data().asnumpy()}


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
FURTHER = {
    "adadelta": {"rho": 0.7, "epsilon": 0.01},
    "adamax": {"beta1": 0.6, "beta2": 0.7},
    "nadam": {"beta1": 0.6, "beta2": 0.7, "epsilon": 0.1, "schedule_decay": 2.0},
    "ftrl": {"lamda1": 0.7, "beta": 0.5},
    "ftml": {"beta1": 0.8, "beta2": 0.7, "epsilon": 0.1},
    "signum": {"momentum": 0.5, "wd_lh": 0.3},
    "dcasgd": {"lamda": 2.0},
    "lamb": {"beta1": 0.6, "beta2": 0.7, "epsilon": 0.1},
    "lars": {"momentum": 0.9, "eta": 0.5, "eps": 0.1},
    "lbsgd": {"momentum": 0.9},
    "ccsgd": {"momentum": 0.9},
    "test": {},
}
WARMUP = {"batch_scale": 2, "warmup_epochs": 3, "updates_per_epoch": 3, "begin_epoch": 1, "momentum": 0.9}

CASES = [
    *(training(name) for name in FURTHER),
    *(training(name, "changed", between=change_rates, **ALL, **options) for name, options in FURTHER.items()),
    *(by_hand(name, states=True, **ALL, **options) for name, options in FURTHER.items()),
    *(
        training(name, "scheduled", schedule=halving, learning_rate=0.2, **FURTHER[name])
        for name in ("lars", "ftrl", "nadam")
    ),
    *(training(name, "two-contexts", contexts=2, **ALL, **FURTHER[name]) for name in ("adamax", "ftml", "lamb")),
    *(
        training(name, "float16", dtype="float16", tolerance=1e-3, multi_precision=True, **FURTHER[name])
        for name in ("adadelta", "lamb", "lars")
    ),
    training("signum", momentum=0.0, **ALL),
    training("lamb", bias_correction=False, lower_bound=1.5, upper_bound=2.0, **ALL),
    training("lars", "changed", between=change_rates, momentum_correction=False, **ALL, **FURTHER["lars"]),
    *(
        by_hand("lbsgd", f"-{strategy}", steps=8, warmup_strategy=strategy, **ALL, **WARMUP)
        for strategy in ("linear", "power2", "sqrt", "lars", "none")
    ),
    by_hand("groupadagrad", shapes=[(2, 3)], states=True, eps=0.1, **ALL | {"wd": 0}),
    Case("nadam-dict", nadam_on_a_dict, modes=(False,)),
    *(training(name, **options) for name, options in VARIANTS),
    *(training(name, "changed", between=change_rates, **ALL, **options) for name, options in VARIANTS),
    *(training(name, "two-contexts", contexts=2, **ALL, **options) for name, options in STATEFUL.items()),
    *(
        training(name, "scheduled", schedule=halving, learning_rate=0.2, **options)
        for name, options in STATEFUL.items()
    ),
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
