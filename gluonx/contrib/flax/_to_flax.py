"""A Block as an NNX module."""

from __future__ import annotations

from typing import Any

import jax
from flax import nnx

from ..._streams import STREAMS
from ...block import Block, functional, parameters_of


def to_flax(net: Block, *, rngs: nnx.Rngs | int | None = None, axis_name: Any = None) -> BlockModule:
    """``net`` as an NNX module, for ``nnx.jit``, ``nnx.grad``, ``nnx.Optimizer`` and the rest.

    Its shapes must be known. The module has its own copy of the values, which ``net.load_dict(module.arrays())``
    puts back.

    Args:
        rngs: Where its dropout stream comes from. By default the stream follows ``gluonx.random.seed``.
        axis_name: The mapped axis over which SyncBatchNorm pools its statistics.
    """
    return BlockModule(net, rngs=rngs, axis_name=axis_name)


class BlockModule(nnx.Module):
    """What ``to_flax`` makes. Like Flax's layers it starts in training mode, and follows ``train()`` and ``eval()``.

    ``params`` holds an ``nnx.Param`` for each trainable parameter, under the keys of ``save_parameters``. ``state``
    holds an ``nnx.BatchStat`` for each running statistic, and an ``nnx.Variable`` for each frozen weight.
    """

    def __init__(self, net: Block, *, rngs: nnx.Rngs | int | None = None, axis_name: Any = None) -> None:
        self._apply, params, state = functional(net)
        kinds = {key: nnx.Variable if p._differentiable else nnx.BatchStat for key, p in parameters_of(net).items()}
        self.params = nnx.data({key: nnx.Param(value) for key, value in params.items()})
        self.state = nnx.data({key: kinds[key](value) for key, value in state.items()})
        if not isinstance(rngs, nnx.Rngs):
            rngs = nnx.Rngs(dropout=int(STREAMS.host.integers(2**31)) if rngs is None else rngs)
        self.rngs = rngs.dropout.fork()
        self.axis_name = axis_name
        self.deterministic = False  # the attribute that NNX's train() and eval() set

    def set_view(self, deterministic: bool | None = None) -> None:
        """What ``nnx.view`` calls."""
        if deterministic is not None:
            self.deterministic = deterministic

    def arrays(self) -> dict[str, jax.Array]:
        """Its present values, for ``Block.load_dict``."""
        return _values(self.params) | _values(self.state)

    def __call__(self, *inputs: Any, training: bool | None = None, **kwargs: Any) -> Any:
        """The block's output, as ``jax.Array``. ``training`` overrides the mode for this call."""
        # Only a block that draws moves the stream on, so that others stay free of side effects.
        drawn: list[bool] = []
        upcoming = jax.random.fold_in(self.rngs.key[...], self.rngs.count[...])

        def key() -> jax.Array:
            drawn.append(True)
            return upcoming

        before = _values(self.state)
        options = {"training": not self.deterministic if training is None else training, "axis_name": self.axis_name}
        output, after = self._apply(_values(self.params), before, *inputs, key=key, **options, **kwargs)
        if drawn:
            self.rngs()
        for name, value in after.items():
            if value is not before[name]:
                self.state[name].set_value(value)
        return output


def _values(variables: dict[str, Any]) -> dict[str, jax.Array]:
    return {key: variable.get_value() for key, variable in variables.items()}
