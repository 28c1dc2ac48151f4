"""What can be learned of an Optax transformation by tracing it: which parameters it takes, and what it needs."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from .._core import Cache
from .._dtypes import FLOAT32, FLOATS, is_key, precision_for
from .._errors import UsageError
from ..optimizer import widen
from ..parameter import Parameter
from ._weight_uses import Use, uses_of

T = TypeVar("T")
_RATE = ".hyperparams['learning_rate']"
# What Optax raises for a tree or for arguments that do not suit a transformation.
_UNSUITED = (TypeError, ValueError, LookupError, AttributeError)


class Member(NamedTuple):
    """A parameter that the transformation sees."""

    position: int
    shape: tuple[int, ...]
    dtype: np.dtype


def _typed(leaf: Any, dtype: Any) -> jax.Array:
    """``leaf`` with a firm dtype, since a weak type that came and went would compile the update again."""
    leaf = jnp.asarray(leaf)
    return leaf if is_key(leaf) else jax.lax.convert_element_type(leaf, dtype or leaf.dtype)


def _as_rate(dtype: Any) -> Any:
    """The dtype of a rate, which may have been written as a whole number."""
    return dtype if dtype in FLOATS else FLOAT32


class Transformation:
    """A transformation over a Trainer's parameters. ``_members`` are those for which it has a state."""

    # The parameters' paths, which take the place of their names if a mask or labels are keyed by them.
    other_names: list[str] | None = None

    def __init__(self, transformation: Any, params: list[Parameter], names: list[str]) -> None:
        self.optimizer = transformation
        self._params = params
        self._names = names
        self._members: tuple[Member, ...] = ()
        # Compiled functions, and what tracing has found.
        self._appliers: Cache[list[Any]] = Cache()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_appliers"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _appliers=Cache())

    def _cached(self, key: Hashable, make: Callable[[], T]) -> T:
        [found] = self._appliers.get(key) or self._appliers.add(key, [make()])
        return found

    def _seen_of(self, known: dict[int, Member]) -> tuple[Member, ...]:
        """The members: the trainable parameters and, if a mask or labels name them, frozen ones too."""
        trainable = {position for position in known if self._params[position].grad_req != "null"}
        earlier = {*trainable, *(member.position for member in self._members)}
        choices = dict.fromkeys(tuple(known[i] for i in known if i in each) for each in (trainable, earlier, known))
        namings, errors = [names for names in (self._names, self.other_names) if names is not None], []
        for self._names, members in itertools.product(namings, choices):
            try:
                with precision_for(member.dtype for member in members):
                    jax.eval_shape(functools.partial(self._state, members, None))
            except _UNSUITED as error:
                errors.append(error)
            else:
                self.other_names = None  # compiled updates hold the keys
                return members
        self._names = namings[0]
        starts = " or ".join(str(names[:3]) for names in namings)
        raise UsageError(
            f"The Optax transformation does not fit a dict of the parameters, whose keys start {starts}: {errors[0]}"
        ) from errors[0]

    def _wide(self, members: tuple[Member, ...], weights: list[Any] | None) -> dict[str, Any]:
        weights = weights or [jnp.zeros(member.shape, member.dtype) for member in members]
        return {self._names[m.position]: widen(weight, None) for m, weight in zip(members, weights, strict=True)}

    def _state(self, members: tuple[Member, ...], weights: list[Any] | None) -> Any:
        """The transformation's first state for ``weights``, or for zeros."""

        def typed(path: Any, leaf: Any) -> jax.Array:
            return _typed(leaf, _as_rate(jnp.result_type(leaf)) if jax.tree_util.keystr(path).endswith(_RATE) else None)

        return jax.tree.map_with_path(typed, self.optimizer.init(self._wide(members, weights)))

    def _first_update(self, members: tuple[Member, ...], with_loss: bool) -> Any:
        """The jaxpr of ``init`` and one ``update``, whose first inputs are the weights."""

        def first(weights: list[Any], grads: list[Any], loss: Any) -> Any:
            state, extras = self._state(members, weights), {"value": loss} if with_loss else {}
            wide = self._wide(members, weights)
            changes, state = self.optimizer.update(self._wide(members, grads), state, wide, **extras)
            if misfits := [name for name, weight in wide.items() if jnp.shape(changes[name]) != weight.shape]:
                raise ValueError(f"its change for '{misfits[0]}' has another shape, as if gradients came by sample")
            return changes, state

        types = [jax.ShapeDtypeStruct(member.shape, member.dtype) for member in members]
        with precision_for(member.dtype for member in members):
            return jax.make_jaxpr(first)(types, types, np.float32(1)).jaxpr

    def _takes_loss(self, members: tuple[Member, ...]) -> bool:
        def find() -> bool:
            with contextlib.suppress(*_UNSUITED):
                self._first_update(members, False)
                return False
            try:
                self._first_update(members, True)
            except _UNSUITED as error:
                raise UsageError(
                    "The Trainer cannot run this Optax transformation. It gives update() the gradients, the state, a "
                    f"dict of the weights and the loss as `value`, and got: {error}. For one that needs more, such as "
                    "a line search, write the step with gluonx.functional."
                ) from error
            return True

        return self._cached(("loss", members), find)

    def _multipliers(self, members: tuple[Member, ...], indices: list[int]) -> list[float]:
        """The factors on these parameters' changes, and then on the weights that the transformation sees."""
        params = [self._params[index] for index in indices]
        rates, decays = [param.lr_mult for param in params], [param.wd_mult for param in params]
        if {*rates, *decays} == {1}:
            return rates + decays
        found = self._cached(("uses", members), lambda: uses_of(self._first_update(members, self._takes_loss(members))))
        uses = {member.position: use for member, use in zip(members, found, strict=False)}
        for number, (index, param) in enumerate(zip(indices, params, strict=True)):
            if param.lr_mult not in (0, 1) and Use.PLACE in uses[index]:
                raise UsageError(
                    f"'{param.name}' has lr_mult={param.lr_mult}, but this Optax transformation works out where a "
                    "weight goes, so scaling its change is no change of rate. Use optax.multi_transform instead."
                )
            if Use.DECAY not in uses[index]:
                decays[number] = 1
            elif param.wd_mult != 1 and uses[index] != Use.DECAY:
                raise UsageError(
                    f"'{param.name}' has wd_mult={param.wd_mult}, but this Optax transformation needs the weight for "
                    "more than its decay. Use its mask or optax.multi_transform instead, and leave wd_mult at 1."
                )
        return rates + decays

    def _by_path(self, state: Any) -> dict[str, Any]:
        marks = {jax.tree_util.DictKey(name): f"[#{position}]" for position, name in enumerate(self._names)}
        return {
            "".join(marks.get(key) or str(key) for key in path): leaf for path, leaf in jax.tree.leaves_with_path(state)
        }

    def _next_rate(self, members: tuple[Member, ...], path: str, counts: dict[str, Any]) -> Any:
        state = self._state(members, None)
        leaves = [_typed(counts.get(name, leaf), leaf.dtype) for name, leaf in self._by_path(state).items()]
        weights = self._wide(members, None)
        extras = {"value": jnp.ones(())} if self._takes_loss(members) else {}
        state = jax.tree.unflatten(jax.tree.structure(state), leaves)
        return self._by_path(self.optimizer.update(weights, state, weights, **extras)[1])[path]
