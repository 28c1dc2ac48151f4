"""Recording computations and differentiating them. The recording and training modes belong to each thread."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import _core
from ._core import Modes, active_trace, call_custom, is_recording, is_training, set_recording, set_training
from ._errors import UsageError
from ._parallel import abandon_rendezvous

__all__ = [
    "Function",
    "backward",
    "grad",
    "is_recording",
    "is_training",
    "mark_variables",
    "pause",
    "predict_mode",
    "record",
    "set_recording",
    "set_training",
    "train_mode",
]


class _Mode(Modes):
    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is not None and (self._recording or self._training) and active_trace() is None:
            abandon_rendezvous()
        super().__exit__(kind, *exception)


def record(train_mode: bool = True) -> _Mode:
    """A ``with`` block whose computations can be differentiated. It turns training mode on, unless told not to.

    Example:
        >>> x = nd.array([1, 2, 3])
        >>> x.attach_grad()
        >>> with autograd.record():
        ...     y = (x * x).sum()
        >>> y.backward()
        >>> print(x.grad.asnumpy())
        [2. 4. 6.]
    """
    return _Mode(True, train_mode)


def pause(train_mode: bool = False) -> _Mode:
    """A ``with`` block that is not recorded, so that no gradient passes through it."""
    return _Mode(False, train_mode)


def train_mode() -> _Mode:
    """A ``with`` block in training mode. Recording stays as it is."""
    return _Mode(None, True)


def predict_mode() -> _Mode:
    """A ``with`` block in prediction mode. Recording stays as it is."""
    return _Mode(None, False)


def _listed(arrays: Any) -> list[Any]:
    return list(arrays) if isinstance(arrays, (list, tuple)) else [arrays]


def _heads_and_grads(heads: Any, head_grads: Any) -> tuple[list[Any], list[Any]]:
    heads = _listed(heads)
    return heads, [None] * len(heads) if head_grads is None else _listed(head_grads)


def mark_variables(variables: Any, gradients: Any, grad_reqs: str | Sequence[str] = "write") -> None:
    """Have backward put the gradient of each of ``variables`` in the matching array of ``gradients``."""
    variables, gradients = _listed(variables), _listed(gradients)
    requests = [grad_reqs] * len(variables) if isinstance(grad_reqs, str) else list(grad_reqs)
    if len(requests) != len(variables) or [(x.shape, x.dtype) for x in variables] != [
        (x.shape, x.dtype) for x in gradients
    ]:
        raise UsageError("mark_variables needs, for each variable, a grad_req and a gradient of its shape and dtype.")
    for variable, gradient, request in zip(variables, gradients, requests, strict=True):
        _core.mark(variable, gradient, request)


def backward(heads: Any, head_grads: Any = None, retain_graph: bool = False, train_mode: bool = True) -> None:
    """Fill the gradients of everything that ``heads``, an array or a list, were computed from.

    ``head_grads`` have the heads' shapes, and default to ones. The graph is freed unless ``retain_graph`` is set.
    Backward uses the values and masks that forward saw, so ``train_mode`` reaches only a ``Function``'s backward.
    """
    _core.backward(*_heads_and_grads(heads, head_grads), retain_graph, train_mode)


def grad(
    heads: Any,
    variables: Any,
    head_grads: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> Any:
    """The gradients of ``heads`` for ``variables``, as a list of new arrays. No ``.grad`` changes.

    With ``create_graph=True`` they are recorded, and can be differentiated in turn. ``retain_graph`` defaults to it.
    """
    retain = create_graph if retain_graph is None else retain_graph
    heads, head_grads = _heads_and_grads(heads, head_grads)
    return _core.grad(heads, head_grads, _listed(variables), retain, create_graph, train_mode)


class Function:
    """An operation with a gradient of your own. Subclass it, and make a new instance for each call.

    ``forward(*inputs)`` gives an array or a tuple of them. ``backward(*output_grads)`` gives one gradient per input,
    of that input's shape. Both may use ``asnumpy``, except inside a compiled block.
    """

    saved_tensors: tuple[Any, ...] = ()
    _used = False

    def save_for_backward(self, *args: Any) -> None:
        """Keep arrays for ``backward``, which finds them in ``saved_tensors``."""
        self.saved_tensors = args

    def forward(self, *inputs: Any) -> Any:
        """Compute the outputs."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(self, *inputs).")

    def backward(self, *output_grads: Any) -> Any:
        """Compute the inputs' gradients."""
        raise NotImplementedError(f"{type(self).__name__} must define backward(self, *output_grads).")

    def __call__(self, *inputs: Any) -> Any:
        name = type(self).__name__
        if self._used:
            raise UsageError(f"This {name} has been called already and holds that call's state. Use {name}()(x).")
        self._used = True
        return call_custom(name, self.forward, self.backward, inputs)
