"""Activation layers. Each keeps its input's shape."""

from __future__ import annotations

from typing import Any

from .._errors import UsageError
from ..block import HybridBlock
from ..initializer import Constant
from ..ops import one_of, whole
from ..ops.activation import ACTIVATIONS
from ._arguments import Init, checking

_QUARTER = Constant(0.25)


class Activation(HybridBlock):
    """Applies ``"relu"``, ``"sigmoid"``, ``"tanh"``, ``"softrelu"``, ``"softsign"``, ``"gelu"`` or ``"silu"``."""

    def __init__(self, activation: str, **kwargs: Any) -> None:
        with checking(self):
            one_of("activation", activation, tuple(ACTIVATIONS))
        self._act_type = activation  # the default prefix is made from it
        super().__init__(**kwargs)

    def _alias(self) -> str:
        return self._act_type

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Activation(x, act_type=self._act_type, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._act_type})"


def optional_activation(activation: str | None) -> Activation | None:
    """The child that a Dense or convolution layer applies to its result."""
    if isinstance(activation, int):
        raise UsageError(
            f"activation is a name such as 'relu', not {activation}. A layer takes its number of outputs first, and "
            "finds that of its inputs by itself, as in Dense(10). To state that too, pass in_units."
        )
    return None if activation is None else Activation(activation, prefix=f"{activation}_")


class LeakyReLU(HybridBlock):
    """``x`` where it is positive and ``alpha * x`` elsewhere, for a fixed ``alpha >= 0``."""

    def __init__(self, alpha: float, **kwargs: Any) -> None:
        if not alpha >= 0:
            raise UsageError(f"{type(self).__name__}: the slope alpha must be at least 0, not {alpha!r}.")
        super().__init__(**kwargs)
        self._alpha = alpha

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="leaky", slope=self._alpha, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._alpha})"


class PReLU(HybridBlock):
    """A leaky ReLU that learns its slope, the parameter ``alpha`` of shape ``(in_channels,)``.

    With ``in_channels=1`` all channels share one slope. With 0, each channel on axis 1 of the first input gets one.
    """

    def __init__(self, alpha_initializer: Init = _QUARTER, in_channels: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with checking(self):
            shape = (whole("in_channels", in_channels, 0),)
        self.alpha = self.params.get("alpha", shape=shape, init=alpha_initializer, allow_deferred_init=not in_channels)

    def hybrid_forward(self, F: Any, x: Any, alpha: Any) -> Any:
        return F.LeakyReLU(x, gamma=alpha, act_type="prelu", name="fwd")


class ELU(HybridBlock):
    """``x`` where it is positive and ``alpha * (exp(x) - 1)`` elsewhere."""

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._alpha = alpha

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="elu", slope=self._alpha)


class SELU(HybridBlock):
    """An ELU scaled so that inputs of mean 0 and variance 1 give outputs of mean 0 and variance 1."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="selu", name="fwd")


class GELU(HybridBlock):
    """``x`` times the standard normal distribution function of ``x``.

    Args:
        approximation: ``"erf"`` for the exact form, or ``"tanh"`` for the one that GPT-2 was trained with.
    """

    _approximation = "erf"  # for pickles that lack it

    def __init__(self, approximation: str = "erf", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with checking(self):
            one_of("approximation", approximation, ("erf", "tanh"))
        self._approximation = approximation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        if self._approximation == "tanh":
            return F.contrib.gelu_tanh(x, name="fwd")
        return F.LeakyReLU(x, act_type="gelu", name="fwd")


class Swish(HybridBlock):
    """``x * sigmoid(beta * x)``."""

    def __init__(self, beta: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._beta = beta

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x * F.sigmoid(self._beta * x, name="fwd")


class SiLU(Swish):
    """``x * sigmoid(x)``."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(1.0, **kwargs)
