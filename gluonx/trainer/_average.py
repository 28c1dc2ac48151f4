"""A moving average of a network's weights."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import jax

from .. import autograd
from .._core import Cache, update_in_place
from .._dtypes import FLOATS, as_dtype, precision_for
from .._errors import UsageError
from ..block import Block
from ..optimizer import working_dtype
from ..parameter import Constant, Parameter

_PROGRAMS: Cache[jax.stages.Wrapped] = Cache()


def _moved(averages: list[jax.Array], value: jax.Array, share: jax.Array) -> list[jax.Array]:
    return [old + share * (value.astype(old.dtype) - old) for old in averages]


class WeightAverage(Block):
    """An exponential moving average of the float parameters of ``net``, running statistics included.

    It starts at their present values, and each ``update`` moves it by the share ``1 - decay`` towards theirs. It is
    kept in at least float32 on the first context. As a Block it can be saved, by itself or with ``save_run``.
    """

    def __init__(self, net: Block, decay: float = 0.999) -> None:
        super().__init__(prefix="")
        if not 0 <= decay <= 1:
            raise UsageError(f"decay is a share from 0 to 1, such as 0.999, not {decay}.")
        pairs = {}
        for path, source in net._all_params().items():
            if source._data is None:
                raise UsageError(
                    f"'{path}' has no values to average yet. Initialize the network and run it once first."
                )
            if source not in pairs and as_dtype(source.dtype) in FLOATS and not isinstance(source, Constant):
                pairs[source] = Parameter(path, "null", source._shape, working_dtype(as_dtype(source.dtype)).type)
                pairs[source]._init_impl(source._reduce(), source.list_ctx()[:1])
                self._reg_params[path] = pairs[source]
        # The network's parameters are only keys, so they are not saved as this block's.
        self.decay, self._pairs = decay, pairs

    def update(self) -> None:
        """Take in the network's present values. Call it after each step of the Trainer."""
        for source, average in self._pairs.items():
            [array], weight = average._data, source._data[0]
            key = weight.shape, weight._type.dtype
            program = _PROGRAMS.get(key) or _PROGRAMS.add(key, jax.jit(lambda *given: _moved(*given), donate_argnums=0))
            with precision_for([weight._type.dtype]), autograd.pause():
                update_in_place([array], program, weight.as_in_context(array.context)._value, 1 - self.decay)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """A ``with`` block in which the network has the averages, to be evaluated or saved."""
        with autograd.pause():
            before = {source: [x.copy() for x in source._distinct_data()] for source in self._pairs}
        try:
            for source, average in self._pairs.items():
                source.set_data(average._data[0])
            yield
        finally:
            for source, (first, *others) in before.items():
                source.set_data(first)
                for array, own in zip(source._data[1:], others, strict=False):  # running statistics may differ
                    array._write(own._value)
