"""Normalization layers. Each keeps its input's shape, and ends with a learned scale and, mostly, a shift."""

from __future__ import annotations

from typing import Any

from .._dtypes import FLOATS, as_dtype
from ..block import HybridBlock
from ..ops import whole
from ..parameter import Parameter, ParameterDict
from ._arguments import Init, checking, describe


def _vector(layer: HybridBlock, name: str, size: int, init: Init, learned: bool, **options: Any) -> Parameter:
    with checking(layer):
        shape = (whole("in_channels", size, 0),)
    grad_req = "write" if learned else "null"
    return layer.params.get(name, grad_req=grad_req, shape=shape, init=init, allow_deferred_init=True, **options)


class _BatchNorm(HybridBlock):
    """What ``BatchNorm`` and ``BatchNormReLU`` share."""

    fuse_relu = False

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        running_mean_initializer: Init = "zeros",
        running_variance_initializer: Init = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs: dict[str, Any] = {
            "axis": axis,
            "eps": epsilon,
            "momentum": momentum,
            "fix_gamma": not scale,
            "use_global_stats": use_global_stats,
        }
        self.in_channels = in_channels

        def vector(name: str, init: Init, learned: bool) -> Parameter:
            return _vector(self, name, in_channels, init, learned, differentiable=learned)

        self.gamma = vector("gamma", gamma_initializer, scale)
        self.beta = vector("beta", beta_initializer, center)
        self.running_mean = vector("running_mean", running_mean_initializer, False)
        self.running_var = vector("running_var", running_variance_initializer, False)

    def cast(self, dtype: Any) -> None:
        """Cast the parameters, except that float32 stands in for a 16-bit float."""
        wanted = as_dtype(dtype)
        super().cast("float32" if wanted in FLOATS and wanted.itemsize == 2 else dtype)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        y = F.BatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)
        return F.Activation(y, act_type="relu") if self.fuse_relu else y

    def __repr__(self) -> str:
        return describe(self, {**self._kwargs, "in_channels": self.gamma.shape[0] or None})


class BatchNorm(_BatchNorm):
    """Standardizes each channel: by the batch's moments in training, and by their running averages in prediction.

    ``gamma``, ``beta``, ``running_mean`` and ``running_var`` all have shape ``(in_channels,)``. The last two move once
    in each training forward pass, towards the batch's mean and biased variance.

    Args:
        axis: The channel axis. Moments are taken over all the others.
        momentum: The fraction of a running average that each batch leaves in place.
        epsilon: Added to the variance.
        center: Whether ``beta`` is learned. It is added either way.
        scale: Whether ``gamma`` is learned. If not, it counts as 1.
        use_global_stats: Use the running averages in training too, and leave them unchanged.
        in_channels: The size of ``axis``, or 0 to take it from the first batch.

    Example:
        >>> norm = nn.BatchNorm(momentum=0.5)
        >>> norm.initialize()
        >>> with autograd.train_mode():
        ...     y = norm(nd.array([[2], [6]]))
        >>> print(norm.running_mean.data().asnumpy())  # halfway from 0 to the batch's mean
        [2.]
    """


class BatchNormReLU(_BatchNorm):
    """``BatchNorm``, with the same arguments, followed by ReLU."""

    fuse_relu = True


class InstanceNorm(HybridBlock):
    """Standardizes each channel of each sample over its spatial axes.

    ``axis`` is the channel axis, and ``in_channels`` its size or 0 to take it from the first batch. ``gamma`` and
    ``beta`` have shape ``(in_channels,)``. Both are always applied; ``scale`` and ``center`` say if they are learned.
    """

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self._axis, self._epsilon = axis, epsilon
        self.gamma = _vector(self, "gamma", in_channels, gamma_initializer, scale)
        self.beta = _vector(self, "beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        def swap(array: Any) -> Any:
            return array if self._axis == 1 else F.swapaxes(array, dim1=1, dim2=self._axis)

        return swap(F.InstanceNorm(swap(x), gamma, beta, eps=self._epsilon, name="fwd"))

    def __repr__(self) -> str:
        return describe(self, {**self._kwargs, "in_channels": self.gamma.shape[0]})


class LayerNorm(HybridBlock):
    """Standardizes along ``axis``, whose size is ``in_channels`` or, if that is 0, taken from the first batch.

    ``gamma`` and ``beta`` have shape ``(in_channels,)``. Both are always applied; ``scale`` and ``center`` say if they
    are learned.
    """

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self._axis, self._epsilon, self._center, self._scale = axis, epsilon, center, scale
        self.gamma = _vector(self, "gamma", in_channels, gamma_initializer, scale)
        self.beta = _vector(self, "beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.LayerNorm(data, gamma=gamma, beta=beta, axis=self._axis, eps=self._epsilon)

    def __repr__(self) -> str:
        return describe(self, {**self._kwargs, "in_channels": self.gamma.shape[0]})


class RMSNorm(HybridBlock):
    """Divides by the root mean square along ``axis``, and scales by ``gamma``, of shape ``(in_channels,)``.

    With ``in_channels=0``, that size is taken from the first batch. ``scale`` says whether ``gamma`` is learned.
    """

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        scale: bool = True,
        gamma_initializer: Init = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._axis, self._epsilon = axis, epsilon
        self.gamma = _vector(self, "gamma", in_channels, gamma_initializer, scale)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any) -> Any:
        return F.RMSNorm(data, gamma, axis=self._axis, eps=self._epsilon)

    def __repr__(self) -> str:
        return describe(self, {"eps": self._epsilon, "axis": self._axis, "in_channels": self.gamma.shape[0]})


class GroupNorm(HybridBlock):
    """Splits the channels of ``(batch, channels, ...)`` into ``num_groups``, and standardizes each in each sample.

    ``gamma`` and ``beta`` have shape ``(num_groups,)``, not one entry per channel. Both are always applied; ``scale``
    and ``center`` say if they are learned.
    """

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        with checking(self):
            self._num_groups = whole("num_groups", num_groups)
        self._kwargs = {"eps": epsilon, "num_groups": num_groups, "center": center, "scale": scale}
        self._epsilon, self._center, self._scale = epsilon, center, scale
        self.gamma = _vector(self, "gamma", num_groups, gamma_initializer, scale)
        self.beta = _vector(self, "beta", num_groups, beta_initializer, center)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.GroupNorm(data, gamma=gamma, beta=beta, num_groups=self._num_groups, eps=self._epsilon)

    def __repr__(self) -> str:
        return describe(self, self._kwargs)
