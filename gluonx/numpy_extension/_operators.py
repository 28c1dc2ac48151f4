"""The operators of ``npx``."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .. import nd, ops
from .. import numpy as np
from .._core import Kinds, active_export, as_kind, call, described, graph_writer, state_of
from .._errors import OperatorError

# Each has the name before the colon here, and the one after it in `nd`.
_NAMES = """
    activation:Activation arange_like:contrib.arange_like batch_dot batch_flatten:flatten batch_norm:BatchNorm
    box_iou:contrib.box_iou box_nms:contrib.box_nms broadcast_like cast convolution:Convolution ctc_loss:CTCLoss
    deconvolution:Deconvolution dropout:Dropout embedding:Embedding erf erfinv fully_connected:FullyConnected gamma
    gammaln gather_nd group_norm:GroupNorm instance_norm:InstanceNorm layer_norm:LayerNorm leaky_relu:LeakyReLU
    log_softmax multibox_detection:contrib.MultiBoxDetection multibox_prior:contrib.MultiBoxPrior
    multibox_target:contrib.MultiBoxTarget one_hot pick pooling:Pooling relu reshape_like rnn:RNN roi_pooling:ROIPooling
    sequence_last:SequenceLast sequence_mask:SequenceMask sequence_reverse:SequenceReverse shape_array sigmoid slice
    slice_like smooth_l1 softmax stop_gradient:BlockGrad topk
""".split()


def operator(name: str, path: str, module: str = "gluonx.numpy_extension") -> Callable[..., Any]:
    """The operator at ``path`` in ``nd``, giving ``np``'s arrays."""
    op = ops.OPERATORS[path]

    def function(*args: Any, **kwargs: Any) -> Any:
        Kinds.in_use = True
        result = as_kind(Kinds.np, call(Kinds.np, op, args, kwargs))
        # Where `nd` has an array of one element, as it has none without axes.
        drops_axis = (
            name == "pick" and (isinstance(result, np.ndarray) or active_export()) and args and args[0].ndim == 1
        )
        return result.reshape(()) if drops_axis and not kwargs.get("keepdims") else result

    return described(function, op, name, module)


OPERATORS = {name: operator(name, path or name) for name, _, path in (row.partition(":") for row in _NAMES)}


def _reshaped(shape: tuple[int, ...], codes: list[int]) -> list[int]:
    sizes = list(shape)
    result: list[int] = []
    while codes:
        code = codes.pop(0)
        if code == -4:
            result, sizes = result + sizes, []
        elif code == -2:
            result.append(sizes.pop(0))
        elif code == -5:
            result.append(sizes.pop(0) * sizes.pop(0))
        elif code == -6:
            size, parts = sizes.pop(0), [codes.pop(0), codes.pop(0)]
            result += [size // max(parts) if part == -1 else part for part in parts]
        elif code == -3 and sizes.pop(0) == 1:
            continue
        elif code >= -1:
            result, sizes = [*result, code], sizes[1:]
        else:
            raise IndexError
    return result


def reshape(a: Any, newshape: Any, reverse: bool = False, order: str = "C", out: Any = None) -> Any:
    """``np.reshape`` with codes, which are read from the right if ``reverse`` is set.

    -2 copies a size, -3 drops one that is 1, -4 copies all the rest, -5 joins two, and -6 splits one into the next two.
    """
    if write := graph_writer([a]):
        return write("npx.reshape", (a, newshape, reverse, order), {"out": out})
    codes, step = [newshape] if isinstance(newshape, int) else list(newshape), -1 if reverse else 1
    try:
        shape = _reshaped(a.shape[::step], codes[::step])[::step]
    except IndexError:
        raise OperatorError(f"npx.reshape: the codes {newshape} do not fit the shape {a.shape}.") from None
    return np.reshape(a, shape, order=order, out=out)  # type: ignore[attr-defined]


def nonzero(a: Any) -> Any:
    """The position of each entry that is not 0: ``(entries, axes)``. It reads values, so it cannot be compiled."""
    return np.argwhere(a if a.ndim else a.reshape(1))  # type: ignore[attr-defined]


def _masked(name: str, hidden: float, data: Any, mask: Any, axis: int = -1, temperature: float = 1.0) -> Any:
    where, least = np.where, float(np.finfo("float16" if data.dtype.itemsize == 2 else data.dtype).min)  # type: ignore[attr-defined]
    return where(mask, OPERATORS[name](where(mask, data / temperature, least), axis=axis), hidden)


def masked_softmax(data: Any, mask: Any, axis: int = -1, temperature: float = 1.0) -> Any:
    """``softmax`` over the entries at which ``mask`` holds. The others give 0."""
    return _masked("softmax", 0.0, data, mask, axis, temperature)


def masked_log_softmax(data: Any, mask: Any, axis: int = -1, temperature: float = 1.0) -> Any:
    """The logarithm of ``masked_softmax``."""
    return _masked("log_softmax", -math.inf, data, mask, axis, temperature)


def save(file: Any, arr: Any) -> None:
    """Write an array, a list of arrays or a dict of them, as MXNet's NumPy mode reads them."""
    with state_of(dialect="np"):
        nd.save(file, arr)


def load(file: Any) -> Any:
    """The list or the dict of arrays in a file that ``nd.load`` reads."""
    return as_kind(Kinds.np, nd.load(file))
