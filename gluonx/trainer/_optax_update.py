"""Updates by any Optax transformation, which sees one dict of the trainable parameters."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._dtypes import FLOAT32, as_dtype, is_key, precision_for
from .._errors import UsageError
from ..context import Context
from ..formats import DeviceArray
from ..nd import NDArray
from ..optimizer._base import as_number
from ..optimizer._compiled import Apply
from ..optimizer._precision import HALVES, widen, working_dtype
from ..optimizer._snapshot import MismatchError
from ..parameter import Parameter
from ._update import Prepared

_NAME = "optax.GradientTransformation"
_RATE = ".hyperparams['learning_rate']"
_RATE_SCHEDULE = ".hyperparams_states['learning_rate']"


class _Member(NamedTuple):
    """A parameter that the transformation sees."""

    position: int
    shape: tuple[int, ...]
    dtype: np.dtype


def _typed(leaf: Any, dtype: Any) -> jax.Array:
    """``leaf`` with a firm dtype, since a weak type that came and went would compile the update again."""
    leaf = jnp.asarray(leaf)
    return leaf if is_key(leaf) else jax.lax.convert_element_type(leaf, dtype or leaf.dtype)


def _master_path(position: int) -> str:
    return f"master[#{position}]"


def _owner(path: str) -> int | None:
    found = re.search(r"\[#(\d+)\]", path)
    return int(found[1]) if found else None


class OptaxUpdate:
    """Has the methods of ``OptimizerUpdate``.

    The state is kept as leaves by path, such as ``[0].mu[#3]``, with each parameter's position in place of its name.
    So it outlives a change of prefix, and of which parameters are trainable.
    """

    compiles = True

    def __init__(self, transformation: Any, params: list[Parameter], names: list[str], multi_precision: bool) -> None:
        self.optimizer = transformation
        self._params = params
        self._names = names
        self._multi_precision = multi_precision
        self._leaves: dict[str, Any] = {}
        self._members: tuple[_Member, ...] = ()
        # The context for which the leaves at `_paths` are placed and typed; None when they need to be again.
        self._ctx: Context | None = None
        self._paths: list[str] = []
        self._appliers: dict[Any, Apply] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_appliers": {}}

    def learning_rate(self) -> float:
        path = self._rate_path()
        return float(self._leaves[path])

    def set_learning_rate(self, lr: float) -> None:
        path = self._rate_path()
        if any(_RATE_SCHEDULE in other for other in self._leaves):
            raise UserWarning("A schedule decides this transformation's learning rate, so it cannot be set.")
        rate = np.asarray(as_number("The learning rate", lr), self._leaves[path].dtype)
        with precision_for([rate.dtype]):
            self._leaves[path] = rate if self._ctx is None else jax.device_put(rate, self._ctx._device)

    def _rate_path(self) -> str:
        if not self._leaves:
            # Shapes may still be deferred, and hyperparameters do not depend on them.
            stand_ins = tuple(
                _Member(position, (1,) * len(param.shape or ()), as_dtype(param.dtype))
                for position, param in enumerate(self._params)
                if param.grad_req != "null"
            )
            with precision_for(member.dtype for member in stand_ins):
                leaves = self._initial(stand_ins)
            self._leaves = {path: leaf for path, leaf in leaves.items() if _RATE in path or _RATE_SCHEDULE in path}
        paths = [path for path in self._leaves if path.endswith(_RATE)]
        if len(paths) != 1:
            raise UsageError(
                f"The Optax transformation exposes {len(paths)} learning rates, and the Trainer needs exactly one. "
                "Build it as in optax.inject_hyperparams(optax.adam)(learning_rate=0.001)."
            )
        return paths[0]

    def _state(self, members: tuple[_Member, ...], weights: list[Any] | None) -> Any:
        """The transformation's first state for ``weights``, or for zeros."""
        weights = weights or [jnp.zeros(member.shape, member.dtype) for member in members]
        wide = {self._names[m.position]: widen(weight, None) for m, weight in zip(members, weights, strict=True)}
        return jax.tree.map(lambda leaf: _typed(leaf, None), self.optimizer.init(wide))

    def _by_path(self, state: Any) -> dict[str, Any]:
        marks = {jax.tree_util.DictKey(name): f"[#{position}]" for position, name in enumerate(self._names)}
        return {
            "".join(marks.get(key) or str(key) for key in path): leaf for path, leaf in jax.tree.leaves_with_path(state)
        }

    def _initial(self, members: tuple[_Member, ...], weights: list[Any] | None = None) -> dict[str, Any]:
        return self._by_path(jax.jit(functools.partial(self._state, members))(weights))

    def _masters(self, members: tuple[_Member, ...]) -> list[int]:
        return [member.position for member in members if self._multi_precision and member.dtype in HALVES]

    def _arrange(self, members: tuple[_Member, ...], weights: dict[int, jax.Array], ctx: Context) -> None:
        """Give ``members`` a whole state on ``ctx``, from the leaves that exist and else from initial ones."""
        if any(self._params[member.position].wd_mult != 1 for member in members):
            warnings.warn("wd_mult has no effect on an Optax transformation. Mask its decay by name.", stacklevel=5)
        leaves = self._initial(members, list(weights.values()))
        leaves |= {_master_path(position): weights[position].astype(FLOAT32) for position in self._masters(members)}
        for path, initial in leaves.items():
            kept = self._leaves.get(path, initial)
            if is_key(initial) and not is_key(kept):
                kept = jax.random.wrap_key_data(kept, impl=jax.random.key_impl(initial))
            if kept.shape != initial.shape:
                owner = _owner(path)
                raise UsageError(
                    f"The optimizer's state for {path if owner is None else self._names[owner]!r} has shape "
                    f"{kept.shape}, not {initial.shape}. Load states saved for this network, or make a new Trainer."
                )
            leaves[path] = kept if kept.dtype == initial.dtype else kept.astype(initial.dtype)
        self._leaves |= jax.device_put(leaves, ctx._device)
        self._members, self._paths, self._ctx = members, list(leaves), ctx

    def prepare(self, indices: list[int], weights: list[NDArray], rescale_grad: float) -> Prepared:
        """Make missing state. Trainable parameters that are not at ``indices`` get zero gradients, and stay put."""
        ctx = weights[0].context
        values = {
            position: param._data[0]._value
            for position, param in enumerate(self._params)
            if param.grad_req != "null" and param._data is not None
        }
        members = tuple(_Member(position, value.shape, value.dtype) for position, value in values.items())
        if members != self._members or ctx != self._ctx:
            self._arrange(members, values, ctx)
        paths = self._paths
        key = (members, tuple(indices), self._multi_precision)
        apply = self._appliers.get(key) or self._appliers.setdefault(key, self._compile(members, indices))
        for index in indices:
            del values[index]
        numbers = [rescale_grad, *(self._params[index].lr_mult for index in indices)]
        dtype = np.result_type(*{working_dtype(member.dtype) for member in members})
        states = [self._leaves[path] for path in paths]
        operands = (np.array(numbers, dtype), values)
        return Prepared(apply, states, operands, lambda new: self._leaves.update(zip(paths, new, strict=True)))

    def _compile(self, members: tuple[_Member, ...], indices: list[int]) -> Apply:
        transformation, names, paths = self.optimizer, self._names, self._paths
        layout: Any = jax.tree.structure(jax.eval_shape(lambda: self._state(members, None)))

        @jax.jit
        def update_all(weights: list[Any], grads: list[Any], states: list[Any], operands: Any) -> Any:
            numbers, idle = operands
            rescale_grad, *lr_mults = numbers
            before = dict(zip(paths, states, strict=True))
            narrow = idle | dict(zip(indices, weights, strict=True))
            wide = {names[i]: widen(weight, before.get(_master_path(i))) for i, weight in narrow.items()}
            gradients = {names[i]: jnp.zeros_like(wide[names[i]]) for i in idle}
            for i, grad in zip(indices, grads, strict=True):
                dtype = wide[names[i]].dtype
                gradients[names[i]] = grad.astype(dtype) * rescale_grad.astype(dtype)
            changes, state = transformation.update(gradients, layout.unflatten(states[: layout.num_leaves]), wide)
            moved = {i: wide[names[i]] + mult * changes[names[i]] for i, mult in zip(indices, lr_mults, strict=True)}
            after = dict(zip(paths[: layout.num_leaves], layout.flatten_up_to(state), strict=True))
            after |= {_master_path(i): weight for i, weight in moved.items()}
            states = [old if _owner(path) in idle else _typed(after[path], old.dtype) for path, old in before.items()]
            return [weight.astype(narrow[i].dtype) for i, weight in moved.items()], states

        return update_all

    def snapshot(self) -> dict[str, Any]:
        """All that a resumed run needs, as ``write_states`` takes it."""
        leaves = {path: jax.random.key_data(leaf) if is_key(leaf) else leaf for path, leaf in self._leaves.items()}
        return {
            "optimizer": _NAME,
            "states": {path: DeviceArray(np.asarray(leaf)) for path, leaf in leaves.items()},
            "weights": {m.position: (m.shape, str(m.dtype), m.position in self._masters((m,))) for m in self._members},
            "hyperparameters": {"multi_precision": self._multi_precision},
        }

    def restorer(self, saved: dict[str, Any], ctx: Context) -> Callable[[], None]:
        """Check a snapshot, and give the function that puts it in place."""
        if saved["optimizer"] != _NAME:
            raise MismatchError(f"it was saved by the optimizer {saved['optimizer']}, and this one is an {_NAME}")
        leaves = {path: array.values for path, array in saved["states"].items()}
        members = tuple(_Member(i, shape, as_dtype(dtype)) for i, (shape, dtype, _) in saved["weights"].items())
        multi_precision = saved["hyperparameters"]["multi_precision"]
        if members:
            self._check_layout(members, leaves)
        elif leaves:
            # Saved before the first step, so it holds only the rate.
            fresh = OptaxUpdate(self.optimizer, self._params, self._names, multi_precision)
            try:
                fits = fresh._rate_path() in leaves
            except UsageError:
                fits = False
            if not fits:
                raise MismatchError("it holds the learning rate of another Optax transformation")

        def restore() -> None:
            self._leaves, self._members, self._multi_precision, self._ctx = leaves, members, multi_precision, None

        return restore

    def _check_layout(self, members: tuple[_Member, ...], leaves: dict[str, Any]) -> None:
        with precision_for(member.dtype for member in members):
            wanted = self._by_path(jax.eval_shape(lambda: self._state(members, None)))
        owners = {None, *(member.position for member in members)}
        held = {path for path in leaves if _owner(path) in owners and not path.startswith("master[")}
        differing = held.symmetric_difference(wanted) or {
            path for path, leaf in wanted.items() if not is_key(leaf) and leaf.shape != leaves[path].shape
        }
        if differing:
            listed = ", ".join(sorted(differing)[:4])
            raise MismatchError(f"it was saved by another Optax transformation, whose state differs at {listed}")
