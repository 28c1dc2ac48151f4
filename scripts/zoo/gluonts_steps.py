"""Train and save one of GluonTS's estimators, and forecast with what either library saved."""

from __future__ import annotations

import contextlib
import functools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import mxnet as mx
import numpy as np
from gluonts.model.predictor import Predictor
from gluonts.mx import Trainer
from gluonts.mx.trainer.callback import Callback

from .estimators import CASES
from .steps import attempt, difference, seed_weights

_LOSSES: list[float] = []


class Recorder(Callback):
    """Starts from seeded weights, and notes the losses. An ensemble copies it, so it keeps nothing itself."""

    def on_network_initializing_end(self, training_network: Any) -> None:
        seed_weights(training_network)

    def on_train_epoch_end(self, epoch_loss: float, **others: Any) -> bool:
        _LOSSES.append(float(epoch_loss))
        return True


def _repeated(F: Any, x: Any, shape: Any) -> Any:
    for size in (shape,) if isinstance(shape, int) else shape or ():
        x = F.repeat(F.expand_dims(x, axis=-1), repeats=size, axis=-1)
    return x


@contextlib.contextmanager
def _fixed_draws() -> Iterator[None]:
    """Put a function of its parameters in place of each random draw, since the two libraries' streams differ."""

    def samplers(F: Any) -> Iterator[Any]:
        def likeliest(data: Any, shape: Any = None, dtype: Any = "int32") -> Any:
            return _repeated(F, F.argmax(data, axis=-1).astype(dtype), shape)

        def uniform(low: Any = 0, high: Any = 1, shape: Any = None, **others: Any) -> Any:
            value = 0.3 * low + 0.7 * high
            return F.full(shape, value) if isinstance(value, float) else _repeated(F, value, shape)

        yield mock.patch.multiple(
            F,
            sample_normal=lambda mu, sigma, shape=None, **_: _repeated(F, mu + 0.5 * sigma, shape),
            sample_uniform=uniform,
            sample_gamma=lambda alpha, beta, shape=None, **_: _repeated(F, alpha * beta, shape),
            sample_multinomial=likeliest,
        )
        yield mock.patch.multiple(
            F.random,
            gamma=lambda alpha, beta, **_: alpha * beta,
            poisson=lambda lam, **_: F.ceil(lam),
            multinomial=likeliest,
            uniform=uniform,
            uniform_like=lambda data, **_: 0.7 * F.ones_like(data),
        )

    with contextlib.ExitStack() as stack:
        for patch in (*samplers(mx.nd), *samplers(mx.sym)):
            stack.enter_context(patch)
        yield


def _forecast(predictor: Any, data: Any) -> list[np.ndarray]:
    np.random.seed(0)  # some transformations add noise
    arrays = [each.samples if hasattr(each, "samples") else each.forecast_array for each in predictor.predict(data)]
    if not all(np.isfinite(x).all() for x in arrays) or not any(x.any() for x in arrays):
        raise ArithmeticError("The forecast is zero or not finite, and so proves nothing.")
    return arrays


def names() -> dict[str, Any]:
    """The cases."""
    return {"names": list(CASES)}


def save(name: str, folder: str) -> dict[str, Any]:
    """Train for three batches, and save the predictor in each form, with the forecast that they should all give."""
    case, made = CASES[name], {}
    data = case.data()

    def train() -> list[float] | None:
        for seed in (random.seed, np.random.seed, mx.random.seed):
            seed(0)
        _LOSSES.clear()
        options = {"epochs": 3, "num_batches_per_epoch": 1, "learning_rate": 0.01, "hybridize": case.hybridize}
        made["predictor"] = case.build(Trainer(callbacks=[Recorder()], **options)).train(data)
        if not np.isfinite(_LOSSES).all():
            raise ArithmeticError(f"The losses are {_LOSSES}.")
        return None if case.is_random else list(_LOSSES)

    def predict() -> None:
        _forecast(made["predictor"], data)
        with _fixed_draws():
            np.savez(Path(folder, "forecast.npz"), *_forecast(made["predictor"], data))

    def serialize(form: str) -> None:
        predictor = made["predictor"]
        with _fixed_draws() if form == "graph" else contextlib.nullcontext():
            predictor = predictor if form == "predictor" else predictor.as_symbol_block_predictor(dataset=data)
            Path(folder, form).mkdir()
            predictor.serialize(Path(folder, form))

    forms = {f"save {form}": functools.partial(serialize, form) for form in ("predictor", "graph", "sampling graph")}
    return attempt({"train": train, "predict": predict, **forms})


def load(name: str, folder: str) -> dict[str, Any]:
    """How far the forecast of each saved form is from the one that was saved with it."""
    data = CASES[name].data()

    def check(form: str) -> float | None:
        with _fixed_draws():
            found = _forecast(Predictor.deserialize(Path(folder, form)), data)
        error = difference(found, list(np.load(Path(folder, "forecast.npz")).values()))
        return None if form == "sampling graph" else error  # that one really draws, so only its shapes can agree

    return attempt(
        {f"load {form}": functools.partial(check, form) for form in ("predictor", "graph", "sampling graph")}
    )
