"""Errors that name gluonx's way, for what people from PyTorch, Keras and Flax type first."""

from __future__ import annotations

from typing import Any, NoReturn

from ..block import Block
from ..nd import NDArray
from ..trainer import Trainer

_MODE = "`with autograd.record():` to train. Outside it a block predicts, and records no gradient"
_IN_MODULES = {
    "gluonx.nn": {
        **{f"{name}{n}d": f"{name}{n}D" for name in ("AvgPool", "Conv", "MaxPool") for n in "123"},
        **{f"BatchNorm{n}d": "BatchNorm" for n in "123"},
        **{f"ConvTranspose{n}d": f"Conv{n}DTranspose" for n in "123"},
        **{name: f"Activation('{name.lower()}')" for name in ("ReLU", "Sigmoid", "Tanh")},
        **{name: f"gluon.rnn.{name}" for name in ("GRU", "LSTM", "RNN")},
        "AdaptiveAvgPool2d": "GlobalAvgPool2D, or nd.contrib.AdaptiveAvgPooling2D",
        "BCEWithLogitsLoss": "gluon.loss.SigmoidBinaryCrossEntropyLoss",
        "Conv": "Conv2D",
        "CrossEntropyLoss": "gluon.loss.SoftmaxCrossEntropyLoss",
        "Linear": "Dense(outputs), with flatten=False for inputs of more than two axes",
        "MSELoss": "gluon.loss.L2Loss, which is half of it",
        "Module": "HybridBlock",
        "ModuleList": "HybridSequential, which can be indexed and looped over",
        "MultiheadAttention": "gluonx.contrib.nn.MultiHeadAttention",
        "Parameter": "gluon.Parameter",
        "functional": "the operators of nd",
    },
    "gluonx.nd": {"cat": "concat", "no_grad": "autograd.pause()", "tensor": "array", "unsqueeze": "expand_dims"},
    "gluonx": {"no_grad": "autograd.pause()", "optim": "gluon.Trainer(net, 'adam')", "tensor": "nd.array"},
}
_ON_CLASSES: dict[type, dict[str, str]] = {
    Block: {
        **dict.fromkeys(("train", "eval"), _MODE),
        **dict.fromkeys(("parameters", "named_parameters", "state_dict"), "collect_params()"),
        **dict.fromkeys(("to", "cuda"), "reset_ctx(gpu()) for the device, and cast() for the dtype"),
        "load_state_dict": "load_dict() or load_parameters()",
        "requires_grad_": "setattr('grad_req', 'null') to freeze it",
    },
    NDArray: {
        **dict.fromkeys(("to", "cuda", "cpu"), "as_in_context() for the device, and astype() for the dtype"),
        **dict.fromkeys(("requires_grad", "requires_grad_"), "attach_grad()"),
        **{"clone": "copy()", "numel": "size", "numpy": "asnumpy()", "permute": "transpose()", "view": "reshape()"},
        "unsqueeze": "x[:, None] or nd.expand_dims",
        "masked_fill": "nd.where",
    },
    Trainer: {"zero_grad": "nothing: each backward() replaces the gradients, unless grad_req is 'add'"},
}


def cure_in_module(module: str, name: str) -> str:
    """What to add to the error for a name that a module lacks."""
    cure = _IN_MODULES.get(module, {}).get(name)
    return "" if cure is None else f". Use {cure}."


class _Elsewhere:
    """An attribute that is absent until a subclass or an instance sets it. A ``__getattr__`` would slow all others."""

    def __init__(self, name: str, cure: str) -> None:
        self._name, self._cure = name, cure

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}. Use {self._cure}.")


def _listed(self: object) -> list[str]:
    """Programs read every attribute that ``dir`` lists."""
    kinds: list[dict[str, Any]] = [getattr(self, "__dict__", {}), *map(vars, type(self).__mro__)]  # type: ignore[list-item]
    found = {name: value for members in reversed(kinds) for name, value in members.items()}
    return [name for name, value in found.items() if not isinstance(value, _Elsewhere)]


def link() -> None:
    """Put the hints on the classes."""
    for kind, cures in _ON_CLASSES.items():
        for name, cure in cures.items():
            setattr(kind, name, _Elsewhere(name, cure))
        kind.__dir__ = _listed  # type: ignore[method-assign, assignment]
