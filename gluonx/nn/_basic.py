"""Dense, Embedding, Dropout, and the layers that only rearrange their input."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any

from .._errors import OperatorError, UsageError
from ..block import HybridBlock
from ..ops import whole
from ._activations import optional_activation
from ._arguments import Init, checking


class Dense(HybridBlock):
    """``activation(x @ weight.T + bias)``, with ``weight`` of shape ``(units, in_units)``.

    Args:
        units: The number of outputs.
        activation: A name that ``Activation`` takes, or None.
        use_bias: Whether there is a ``bias``, of shape ``(units,)``.
        flatten: If true, ``(batch, ...)`` becomes ``(batch, units)``. If false, only the last axis is transformed.
        dtype: The parameters' element type.
        weight_initializer: Takes precedence over the one given to ``initialize``, as does ``bias_initializer``.
        in_units: The number of inputs, or 0 to take it from the first batch.

    Example:
        >>> whole, last_axis = nn.Dense(4), nn.Dense(4, flatten=False)
        >>> whole.initialize()
        >>> last_axis.initialize()
        >>> x = nd.ones((2, 5, 3))
        >>> whole(x).shape, last_axis(x).shape
        ((2, 4), (2, 5, 4))
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: Any = "float32",
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_units: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with checking(self):
            self._units, self._in_units = whole("units", units, 0), whole("in_units", in_units, 0)
        self._flatten = flatten
        common = {"dtype": dtype, "allow_deferred_init": True}
        with self.name_scope():
            shape = (self._units, self._in_units)
            self.weight = self.params.get("weight", shape=shape, init=weight_initializer, **common)
            self.bias = self.params.get("bias", shape=shape[:1], init=bias_initializer, **common) if use_bias else None
            self.act = optional_activation(activation)

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        y = F.FullyConnected(
            x, weight, bias, num_hidden=self._units, no_bias=bias is None, flatten=self._flatten, name="fwd"
        )
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        units, inputs = self.weight.shape
        return f"{type(self).__name__}({inputs or None} -> {units}, {'linear' if self.act is None else self.act})"


class Embedding(HybridBlock):
    """Looks up rows of ``weight``, of shape ``(input_dim, output_dim)``: indices ``(...)`` give ``(..., output_dim)``.

    Indices out of range are clipped. With ``sparse_grad``, the gradient has only the rows that were looked up, and a
    lazy optimizer leaves the other rows and their state as they are.

    Example:
        >>> table = nn.Embedding(input_dim=10, output_dim=4)
        >>> table.initialize()
        >>> table(nd.array([[1, 7, 7]])).shape
        (1, 3, 4)
    """

    _weight_stype = "default"

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Init = None,
        sparse_grad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with checking(self):
            shape = whole("input_dim", input_dim, 0), whole("output_dim", output_dim, 0)
        self._kwargs = {"input_dim": shape[0], "output_dim": shape[1], "dtype": dtype, "sparse_grad": sparse_grad}
        stypes = {"stype": self._weight_stype, "grad_stype": "row_sparse"} if sparse_grad else {}
        self.weight = self.params.get(
            "weight", shape=shape, init=weight_initializer, dtype=dtype, allow_deferred_init=True, **stypes
        )

    def hybrid_forward(self, F: Any, x: Any, weight: Any) -> Any:
        return F.Embedding(x, weight, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        return "{}({input_dim} -> {output_dim}, {dtype})".format(type(self).__name__, **self._kwargs)


class Dropout(HybridBlock):
    """In training, zeroes each element with probability ``rate`` and divides the rest by ``1 - rate``.

    One draw is shared along each of ``axes``. In prediction the input passes unchanged.
    """

    def __init__(self, rate: float, axes: Sequence[int] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(rate, Real) or not 0 <= float(rate) <= 1:
            raise OperatorError(f"{type(self).__name__}: rate must be between 0 and 1, not {rate!r}.")
        self._rate: float = rate
        self._axes: Sequence[int] = axes

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Dropout(x, p=self._rate, axes=self._axes, name="fwd") if self._rate else F.identity(x)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p = {self._rate}, axes={self._axes})"


class Flatten(HybridBlock):
    """Joins all axes after the first: ``(batch, ...)`` becomes ``(batch, features)``."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Flatten(x)

    def __repr__(self) -> str:
        return type(self).__name__


class ReflectionPad2D(HybridBlock):
    """Pads ``(batch, channels, height, width)`` with its mirror image, not repeating the edge.

    ``padding`` is one width for all four sides, or eight: before and after each axis, the first four being 0.
    """

    def __init__(self, padding: int | Sequence[int] = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        widths = padding if isinstance(padding, Sequence) else (0,) * 4 + (padding,) * 4
        with checking(self, UsageError):
            if len(widths) != 8 or any(widths[:4]):
                raise ValueError(f"padding must be one number, or eight of which the first four are 0, not {padding}.")
            self._padding = tuple(whole("padding", width, 0) for width in widths)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.pad(x, mode="reflect", pad_width=self._padding)
