"""An initializer for the flat parameter vector of ``nd.RNN``."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import nd
from .._errors import UsageError
from ..ops.recurrent import checked_stack
from ._base import InitDesc, Initializer, create, fill, register

_GATE_NAMES = {"lstm": ("_i", "_f", "_c", "_o"), "gru": ("_r", "_z", "_o")}


@register
class FusedRNN(Initializer):
    """Fills the flat parameters of ``nd.RNN`` gate by gate, under names such as ``l0_i2h_f_weight``.

    Args:
        init: The initializer for each piece, or None for the one given to ``initialize``.
        num_hidden: The operator's ``state_size``. ``num_layers``, ``mode`` and ``bidirectional`` are also its.
        forget_bias: The value for both biases of an LSTM's forget gate.
    """

    def __init__(
        self,
        init: Any,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        self._init = None if init is None else create(init)
        self._stack = checked_stack(mode, num_hidden, num_layers, bidirectional)
        self._forget_bias = forget_bias
        super().__init__(
            init=self._init.dumps() if isinstance(self._init, Initializer) else init,
            num_hidden=num_hidden,
            num_layers=num_layers,
            mode=mode,
            bidirectional=bidirectional,
            forget_bias=forget_bias,
        )

    def _init_weight(self, name: str, arr: nd.NDArray) -> None:
        stack, overall = self._stack, getattr(name, "global_init", None)
        inputs, rest = divmod(arr.size - stack.size(0), stack.size(1) - stack.size(0))
        if rest or inputs < 1:
            raise UsageError(f"'{name}' has {arr.size} values, which fits no input size for {self!r}.")
        init = self._init or overall
        if init is None or init is self:
            raise UsageError(f"FusedRNN has no initializer for the pieces of '{name}'. Give one as its first argument.")
        pieces = []
        for key, shape in stack.packed_shapes(inputs).items():
            start, _, kind = key.rpartition("_")
            for gate in _GATE_NAMES.get(stack.mode, ("",)):
                piece = nd.array(np.zeros((stack.hidden, *shape[1:])), arr.context, arr.dtype)
                if (gate, kind) == ("_f", "bias"):
                    fill(piece, self._forget_bias)
                else:
                    init(InitDesc(f"{start}{gate}_{kind}", global_init=overall), piece)
                pieces.append(piece.asnumpy().ravel())
        fill(arr, np.concatenate(pieces).reshape(arr.shape))
