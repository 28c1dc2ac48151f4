"""Short training runs that both MXNet and gluonx can take, and the files recorded from MXNet's."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

RECORDED = Path(__file__).with_name("recorded")
# Not in the order of their names, and two of one shape, so that a wrong numbering shows in the values.
SHAPES = {"z_weight": (2, 3), "a_weight": (2, 3), "m_weight": (3, 1)}
STEPS = 3


class Run(NamedTuple):
    optimizer: str
    options: dict
    dtype: str = "float32"
    contexts: int = 1
    schedule: object = None
    on_kvstore: object = None


def own_schedule(schedulers):
    class Inverse(schedulers.LRScheduler):
        def __call__(self, num_update):
            self.calls = max(self.calls, num_update)
            return self.inner(num_update) / self.calls

    # So that pickle can find the class.
    Inverse.__qualname__, globals()["Inverse"] = "Inverse", Inverse
    schedule = Inverse()
    schedule.calls, schedule.inner = 0, schedulers.CosineScheduler(9, base_lr=0.2)
    return schedule


OPTIONS = {
    "adadelta": {"rho": 0.7, "epsilon": 0.01},
    "adagrad": {"eps": 0.1},
    "adam": {"beta1": 0.6, "beta2": 0.7},
    "adamax": {"beta1": 0.6},
    "ccsgd": {"momentum": 0.9},
    "dcasgd": {"lamda": 2.0},
    "ftml": {"beta2": 0.7},
    "ftrl": {"lamda1": 0.2},
    "groupadagrad": {"eps": 0.1, "wd": 0},
    "lamb": {"beta1": 0.6, "upper_bound": 2.0},
    "lars": {"momentum": 0.9, "eta": 0.5},
    "lbsgd": {"momentum": 0.9},
    "nadam": {"schedule_decay": 2.0},
    "nag": {"momentum": 0.8},
    "rmsprop": {"gamma1": 0.7},
    "sgd": {"momentum": 0.9},
    "signum": {"momentum": 0.5, "wd_lh": 0.3},
    "test": {},
}
RUNS = {
    **{name: Run(name, options) for name, options in OPTIONS.items()},
    **{f"{name}-float16": Run(name, options, "float16") for name, options in OPTIONS.items()},
    "sgld": Run("sgld", {"learning_rate": 1e-14}),  # so that its noise, which is not gluonx's, is lost
    "nag-undecayed": Run("nag", {"momentum": 0.8, "wd": 0}),  # the versions differ in how they decay
    "nag-undecayed-float16": Run("nag", {"momentum": 0.8, "wd": 0}, "float16"),
    "sgd-plain": Run("sgd", {}),
    "sgd-plain-float16": Run("sgd", {}, "float16"),
    "centered": Run("rmsprop", {"centered": True, "gamma2": 0.6}),
    "centered-float16": Run("rmsprop", {"centered": True}, "float16"),
    "gathering": Run("lbsgd", {"momentum": 0.9, "batch_scale": 2, "begin_epoch": 1, "updates_per_epoch": 4}),
    "gathered": Run("lbsgd", {"batch_scale": 3, "updates_per_epoch": 4}),
    "kvstore": Run("adam", {}, contexts=2, on_kvstore=True),
    "two-updaters": Run("adam", {}, contexts=2, on_kvstore=False),
    "numpy-numbers": Run("adam", {"learning_rate": np.float32(0.25), "wd": np.float64(0.5)}),
    "factor": Run("lars", OPTIONS["lars"], schedule=lambda s: s.FactorScheduler(3, 0.5, base_lr=0.1)),
    "steps": Run("sgd", OPTIONS["sgd"], schedule=lambda s: s.MultiFactorScheduler([2, 4], 0.5, base_lr=0.1)),
    "poly": Run("adam", {}, schedule=lambda s: s.PolyScheduler(8, base_lr=0.1, warmup_steps=2)),
    "own-schedule": Run("adam", {}, schedule=own_schedule),
}


def parameters(mx, run, weights=None):
    params = mx.gluon.ParameterDict()
    for seed, (name, shape) in enumerate(SHAPES.items()):
        param = params.get(name, shape=shape, dtype=run.dtype)
        param.initialize(ctx=[mx.cpu(i) for i in range(run.contexts)])
        values = np.random.RandomState(seed).normal(size=shape) if weights is None else np.split(weights, [6, 12])[seed]
        param.set_data(mx.nd.array(values.reshape(shape), dtype=run.dtype))
    return params


def train(mx, params, trainer, first_step):
    """Take ``STEPS`` steps on a quadratic loss, and give all the weights."""
    for step in range(first_step, first_step + STEPS):
        generator = np.random.RandomState(100 + step)
        cells = [data for param in params.values() for data in param.list_data()]
        targets = [mx.nd.array(generator.normal(size=x.shape), ctx=x.context, dtype=x.dtype) for x in cells]
        with mx.autograd.record():
            losses = [(x - target).square() for x, target in zip(cells, targets, strict=True)]
        mx.autograd.backward(losses)
        trainer.step(2)
    return np.concatenate([param.list_data()[0].asnumpy().ravel() for param in params.values()])


@functools.cache
def recorded(version):
    """What ``tests.formats.record`` kept from this version of MXNet. Files are bytes."""
    with np.load(RECORDED / f"mxnet-{version}.npz") as kept:
        return {key: array.tobytes() if array.dtype == np.uint8 else array for key, array in kept.items()}
