"""How a rule written as an Optax transformation updates many weights in one compiled program."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, TypeAlias

import jax
import numpy as np
import optax

from .._compiler import BASIC_OPTIONS, Rows
from .._core import Cache, InSteps, SomeRows, Step, renamed, runs_at_once, update_in_place
from .._dtypes import FLOAT32, precision_for
from .._errors import UsageError
from .._streams import STREAMS
from ..nd import NDArray
from ._base import Optimizer
from ._lazy import update_rows
from ._precision import widen, working_dtype

# What a rule is built from: `lr`, `wd`, how many `buffers` its state has, the `raw_grad`
# before rescaling, a random `key`, and every name that its class lists. The numbers are tracers.
Settings: TypeAlias = SimpleNamespace
# One weight's master copy, or None, and the leaves of its rule's state.
State: TypeAlias = tuple[NDArray | None, list[NDArray]]
# From the weights and then the states' arrays, all donated, with the gradients and the operands, to their new values.
Apply: TypeAlias = Callable[..., Sequence[jax.Array]]


class Operands(NamedTuple):
    """Every number that one update needs."""

    rows: np.ndarray  # for each weight: lr, wd and what `_derive` gives
    shared: np.ndarray
    key: np.ndarray | None  # one for each weight


class RuleOptimizer(Optimizer):
    """An optimizer given by ``_rule``, whose state is the arrays of ``create_state`` in the order of its leaves."""

    # The attributes that the rule reads, by kind. Only a change of option compiles anew.
    _numbers: ClassVar[tuple[str, ...]] = ()
    _bounds: ClassVar[tuple[str, ...]] = ("clip_gradient",)  # infinite when None or not positive
    _options: ClassVar[tuple[str, ...]] = ()
    # The names of what `_derive` gives, and whether the rule needs a key.
    _derived: ClassVar[tuple[str, ...]] = ()
    _is_random: ClassVar[bool] = False
    # Whether one row's change depends on the others, as through a norm.
    _reads_all_rows: ClassVar[bool] = False

    def _is_lazy(self, index: Any, weight: NDArray) -> bool:
        """Whether it passes over the rows of this weight that a row-sparse gradient lacks, as MXNet's does."""
        return False

    def _gradient(self, index: Any, weight: NDArray, grad: NDArray) -> jax.Array | Rows:
        return (
            SomeRows.of(grad).padded() if grad.stype == "row_sparse" and self._is_lazy(index, weight) else grad._value
        )

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        """The transformation from one weight's rescaled gradient to its change."""
        raise NotImplementedError

    @staticmethod
    def _constrain(s: Settings, weight: jax.Array) -> jax.Array:
        """The last word on a new weight."""
        return weight

    def _derive(self, indices: list[Any], t: np.ndarray) -> Sequence[Any]:
        """Each weight's numbers for its update ``t`` that need the host's double precision, or its memory."""
        return ()

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Change ``weight`` and ``state`` in place, given a gradient. It also takes lists of each argument."""
        if not isinstance(weight, (list, tuple)):
            index, weight, grad, state = [index], [weight], [grad], [state]
        for w, g in zip(weight, grad, strict=True):
            if not (isinstance(w, NDArray) and isinstance(g, NDArray) and w.shape == g.shape):
                raise UsageError(f"{type(self).__name__} needs a weight and a gradient that are NDArrays of one shape.")
        states: list[State] = [(None, leaves(each)) for each in state]
        with precision_for({w._type.dtype for w in weight}):
            operands = self._advance(list(index), weight)
            apply = self._apply(weight, states)
            update_in_place(
                [*weight, *arrays_of(states)], apply, list(map(self._gradient, index, weight, grad)), operands
            )

    def _advance(self, indices: list[Any], weights: Sequence[NDArray]) -> Operands:
        """Count an update of these weights, and pack every number that it needs."""
        self._update_count(indices)
        lr, wd = (
            list(map(getattr(self, one), indices)) if self._overrides(one, Optimizer) else getattr(self, many)(indices)
            for one, many in (("_get_lr", "_get_lrs"), ("_get_wd", "_get_wds"))
        )
        t = np.array([self._index_update_count.get(index, 0) for index in indices], np.float64)
        rows = np.array([lr, wd, *self._derive(indices, t)], np.float64)
        shared = [self.rescale_grad, *(getattr(self, name) for name in self._numbers)]
        shared += [bound if (bound := getattr(self, name) or 0) > 0 else math.inf for name in self._bounds]
        dtype = np.result_type(FLOAT32, *map(working_dtype, {weight._type.dtype for weight in weights}))
        key = None
        if self._is_random and weights:
            steps = np.outer(np.arange(len(weights)), (0, 1)).astype(np.uint32)
            key = STREAMS.take(weights[0].context, len(weights)) + steps
        return Operands(rows.T.astype(dtype, order="C"), np.array(shared, dtype), key)

    def _apply(self, weights: Sequence[NDArray], states: Sequence[State], is_nested: bool = False) -> Apply:
        """The program that updates weights and states like these. ``is_nested`` if another ``jit`` will call it."""
        options = tuple((name, getattr(self, name)) for name in self._options)
        names = ("lr", "wd", *self._derived, "rescale_grad", *self._numbers, *self._bounds)
        update_one = _update_of_one(self._rule, self._constrain, names, options, self._reads_all_rows)
        layout = tuple([(master is not None, len(buffers)) for master, buffers in states])
        kinds = tuple([(weight.shape, weight._type.dtype, each) for weight, each in zip(weights, layout, strict=True)])
        # Under a transformation, JAX takes no compiler options.
        is_on_cpu = all(not weight._ctx._is_gpu for weight in weights[:1]) and runs_at_once() and not is_nested
        key = update_one, kinds, is_on_cpu
        return _PROGRAMS.get(key) or _PROGRAMS.add(key, _update_in_groups(update_one, kinds, is_on_cpu))


# A weight's shape and dtype, whether it has a master copy, and how many state arrays.
_Kind: TypeAlias = tuple[tuple[int, ...], np.dtype, tuple[bool, int]]
_PROGRAMS: Cache[Apply] = Cache()
# XLA's CPU compiler makes code for each weight. So among more than a few, those of one kind go through one program
# in turns, a group at a time.
_FEW_WEIGHTS, _LARGEST_GROUP = 16, 8


def _groups(kinds: Sequence[_Kind]) -> list[list[int]]:
    """The weights that are updated together. The last group has those that are left over."""
    by_kind: dict[_Kind, list[int]] = {}
    for position, kind in enumerate(kinds):
        by_kind.setdefault(kind, []).append(position)
    groups, rest = [], []
    for alike in by_kind.values():
        size = min(_LARGEST_GROUP, math.isqrt(len(alike) // 2) or 1)
        whole = len(alike) // size * size if len(alike) > 2 else 0
        groups += [alike[start : start + size] for start in range(0, whole, size)]
        rest += alike[whole:]
    return [*groups, rest] if rest else groups


def _update_in_groups(update_one: Callable[..., Any], kinds: Sequence[_Kind], is_on_cpu: bool) -> Apply:
    options = BASIC_OPTIONS if is_on_cpu else None
    if not is_on_cpu or len(kinds) <= _FEW_WEIGHTS:
        return _update_of_all(update_one, [layout for *_, layout in kinds], options)
    starts = list(itertools.accumulate((sum(layout) for *_, layout in kinds), initial=len(kinds)))
    program_for = functools.cache(lambda own: _update_of_all(update_one, [layout for *_, layout in own], options))
    plan = [
        (
            group,
            [*group, *(j for i in group for j in range(starts[i], starts[i + 1]))],
            program_for(tuple(kinds[i] for i in group)),
        )
        for group in _groups(kinds)
    ]

    def steps(grads: list[jax.Array], operands: Operands) -> list[Step]:
        rows, shared, keys = operands
        return [
            Step(
                positions,
                program,
                ([grads[i] for i in group], Operands(rows[group], shared, None if keys is None else keys[group])),
            )
            for group, positions, program in plan
        ]

    return InSteps(steps)


@functools.cache
def _update_of_one(
    rule: Callable[[Settings], optax.GradientTransformation],
    constrain: Callable[[Settings, jax.Array], jax.Array],
    names: tuple[str, ...],
    options: tuple[tuple[str, Any], ...],
    reads_all_rows: bool,
) -> Callable[..., tuple[jax.Array, list[jax.Array]]]:
    def update_one(
        weight: jax.Array,
        grad: jax.Array | Rows,
        master: jax.Array | None,
        buffers: list[jax.Array],
        row: jax.Array,
        key: jax.Array | None,
        shared: jax.Array,
    ) -> tuple[jax.Array, list[jax.Array]]:
        if isinstance(grad, Rows):
            return update_rows(update_one, reads_all_rows, weight, grad, master, buffers, row, key, shared)
        wide = widen(weight, master)
        grad = grad.astype(wide.dtype)
        values = [*row.astype(wide.dtype), *shared.astype(wide.dtype)]
        numbers = dict(zip(names, values, strict=True))
        settings = Settings(**numbers, **dict(options), buffers=len(buffers), raw_grad=grad, key=key)
        transformation = rule(settings)
        layout: Any = jax.tree.structure(transformation.init(wide))
        if layout.num_leaves != len(buffers):
            raise UsageError(
                f"The optimizer needs {layout.num_leaves} state arrays for each weight, but has {len(buffers)}. "
                "Make the state with create_state, and keep the options that it was made with."
            )
        before = layout.unflatten([buffer.astype(wide.dtype) for buffer in buffers])
        change, after = transformation.update(grad * settings.rescale_grad, before, wide)
        wide = constrain(settings, wide + change)
        buffers = [new.astype(old.dtype) for new, old in zip(jax.tree.leaves(after), buffers, strict=True)]
        return wide.astype(weight.dtype), buffers if master is None else [wide, *buffers]

    return update_one


def _update_of_all(
    update_one: Callable[..., tuple[jax.Array, list[jax.Array]]],
    layout: Sequence[tuple[bool, int]],
    options: dict[str, Any] | None,
) -> Apply:
    """``layout`` says for each weight whether it has a master copy, and how many state arrays."""
    # Weights of one shape are traced once. JAX keeps those traces with the function, so each program has its own.
    update_one = jax.jit(renamed(update_one, "update_one"))

    def update_all(values: list[jax.Array], grads: list[jax.Array], operands: Operands) -> list[jax.Array]:
        rows, shared, keys = operands
        weights, states, remaining = [], [], iter(values[len(layout) :])
        for i, (has_master, count) in enumerate(layout):
            master, buffers = next(remaining) if has_master else None, list(itertools.islice(remaining, count))
            key = None if keys is None else keys[i]
            weight, state = update_one(values[i], grads[i], master, buffers, rows[i], key, shared)
            weights.append(weight)
            states += state
        return weights + states

    return jax.jit(update_all, donate_argnums=0, compiler_options=options)


def stepwise(buffers: int, step: Callable[..., tuple[Any, ...]]) -> optax.GradientTransformation:
    """The transformation of ``step(grad, weight, *state) -> (change, *state)``, which has so many state arrays."""

    def update(grad: Any, state: Any, weight: Any = None) -> tuple[Any, Any]:
        change, *state = step(grad, weight, *state)
        return change, state

    return optax.GradientTransformation(lambda weight: [optax.tree.zeros_like(weight)] * buffers, update)


def clip_then_decay(s: Settings) -> optax.GradientTransformation:
    """``clip(g) + wd * w``."""
    return optax.chain(optax.clip(s.clip_gradient), optax.add_decayed_weights(s.wd))


def decay_then_clip(s: Settings) -> optax.GradientTransformation:
    """``clip(g + wd * w)``."""
    return optax.chain(optax.add_decayed_weights(s.wd), optax.clip(s.clip_gradient))


def zeros_like(weight: NDArray, count: int) -> tuple[NDArray, ...]:
    """``count`` new state arrays for ``weight``."""
    return tuple(weight._zeros_like() for _ in range(count))


def leaves(state: Any) -> list[NDArray]:
    """The arrays of a rule's state, which is None, an array or a tuple of those."""
    return [x for x in (state if isinstance(state, (tuple, list)) else [state]) if x is not None]


def arrays_of(states: Sequence[State]) -> list[NDArray]:
    """The arrays of all states, in the order that ``Apply`` takes them."""
    return [array for master, buffers in states for array in (buffers if master is None else (master, *buffers))]
