"""Updates by any Optax transformation, which sees one dict of the trainable parameters."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._core import put, upload
from .._dtypes import FLOAT32, FLOATS, as_dtype, is_key, precision_for
from .._errors import UsageError
from ..context import Context
from ..formats import DeviceArray
from ..nd import NDArray
from ..optimizer import HALVES, Apply, MismatchError, as_number, widen, working_dtype
from ..parameter import Parameter
from ._sharding import ShardedUpdate
from ._transformation import _RATE, Member, Transformation, _as_rate, _typed
from ._update import Prepared

_NAME = "optax.GradientTransformation"
_RATE_SCHEDULE = ".hyperparams_states['learning_rate']"
# Where `MultiSteps` and `apply_every` gather gradients.
_GATHERED = re.compile(r"\.(acc_grads|grad_acc)\[#")


class _Operands(NamedTuple):
    numbers: Any  # the factor on gradients, then each updated parameter's lr_mult, then each one's wd_mult
    loss: Any = None


def _master_path(position: int) -> str:
    return f"master[#{position}]"


def _value_of(leaf: Any) -> Any:
    return leaf._value if isinstance(leaf, NDArray) else leaf


def _on_host(leaf: Any) -> np.ndarray:
    holds_key = is_key(leaf._type if isinstance(leaf, NDArray) else leaf)
    return np.asarray(jax.random.key_data(_value_of(leaf)) if holds_key else leaf)


def _owner(path: str) -> int | None:
    found = re.search(r"\[#(\d+)\]", path)
    return int(found[1]) if found else None


class OptaxUpdate(Transformation):
    """Has the methods of ``OptimizerUpdate``.

    The state is kept as leaves by path, such as ``[0].mu[#3]``, with each parameter's position in place of its name.
    So it outlives a change of prefix, and of which parameters are trainable.
    """

    compiles = True

    def __init__(self, transformation: Any, params: list[Parameter], names: list[str], multi_precision: bool) -> None:
        super().__init__(transformation, params, names)
        self._multi_precision = multi_precision
        self._leaves: dict[str, Any] = {}
        # The context on which the leaves at `_paths` are arrays of the right types; None when they need to be again.
        self._ctx: Context | None = None
        self._paths: list[str] = []

    def __getstate__(self) -> dict[str, Any]:
        leaves = {path: _value_of(leaf) for path, leaf in self._leaves.items()}
        return super().__getstate__() | {"_leaves": leaves}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_ctx": None})

    def is_lazy(self, index: int, parameter: Parameter) -> bool:
        return False

    def learning_rate(self) -> float:
        path = self._rate_path()
        if not self._members or not any(_RATE_SCHEDULE in other for other in self._leaves):
            return float(_value_of(self._leaves[path]))
        # The state has the rate of the last update, and only an update asks the schedule for the next.
        members = self._members
        with precision_for(member.dtype for member in members):
            ahead = self._cached(("rate", members), lambda: jax.jit(functools.partial(self._next_rate, members, path)))
            return float(ahead({name: _value_of(leaf) for name, leaf in self._leaves.items() if not leaf.shape}))

    def set_learning_rate(self, lr: float) -> None:
        path = self._rate_path()
        if any(_RATE_SCHEDULE in other for other in self._leaves):
            raise UserWarning("A schedule decides this transformation's learning rate, so it cannot be set.")
        rate = np.asarray(as_number("The learning rate", lr), _as_rate(np.dtype(self._leaves[path].dtype)))
        self._leaves[path] = rate if self._ctx is None else NDArray._wrap(upload(rate, self._ctx), self._ctx)

    def _rate_path(self) -> str:
        if not self._leaves:
            # Shapes may still be deferred, and hyperparameters do not depend on them.
            known = {
                position: Member(position, (1,) * len(param.shape or ()), as_dtype(param.dtype))
                for position, param in enumerate(self._params)
            }
            stand_ins = self._seen_of(known)
            with precision_for(member.dtype for member in stand_ins):
                leaves = self._by_path(jax.jit(functools.partial(self._state, stand_ins))(None))
            self._leaves = {path: leaf for path, leaf in leaves.items() if _RATE in path or _RATE_SCHEDULE in path}
        paths = [path for path in self._leaves if path.endswith(_RATE)]
        if len(paths) != 1:
            raise UsageError(
                f"The Optax transformation exposes {len(paths)} learning rates, and the Trainer needs exactly one. "
                "Build it as in optax.inject_hyperparams(optax.adam)(learning_rate=0.001)."
            )
        return paths[0]

    def _present(self) -> tuple[Member, ...]:
        values = {i: param._data[0]._type for i, param in enumerate(self._params) if param._data is not None}
        key = tuple([(i, x.shape, x.dtype, self._params[i].grad_req == "null") for i, x in values.items()])
        return self._cached(key, lambda: self._seen_of({each[0]: Member(*each[:3]) for each in key}))

    def needs_loss(self) -> bool:
        """Whether the operands of ``prepare`` have a ``loss`` to fill in."""
        return self._cached("needs loss", lambda: self._takes_loss(self._present()))

    def owed(self, indices: list[int]) -> list[int]:
        """The parameters, besides these, that must take part because gradients of earlier steps wait for them."""
        if not indices or len(indices) == len(self._params):
            return []
        idle = {i for i, param in enumerate(self._params) if param.grad_req != "null" and param._data} - set(indices)
        gathered = [path for path in self._leaves if _GATHERED.search(path) and _owner(path) in idle] if idle else []
        return sorted({_owner(path) or 0 for path in gathered if np.asarray(self._leaves[path]).any()})

    def _masters(self, members: tuple[Member, ...]) -> list[int]:
        return [member.position for member in members if self._multi_precision and member.dtype in HALVES]

    def _arrange(self, members: tuple[Member, ...], ctx: Context, sharded: ShardedUpdate | None) -> None:
        """Give ``members`` a whole state on ``ctx``, from the leaves that exist and else from initial ones."""
        masters, paths = self._masters(members), list[str]()

        def first_state(weights: list[jax.Array]) -> list[jax.Array]:
            leaves = self._by_path(self._state(members, weights))
            for member, weight in zip(members, weights, strict=True):
                if member.position in masters:
                    leaves[_master_path(member.position)] = weight.astype(FLOAT32)
            paths[:] = leaves
            return list(leaves.values())

        weights = [self._params[member.position]._data for member in members]
        if sharded:
            arrays = sharded.first_state(first_state, weights)
        else:
            values = jax.jit(first_state)([weight[0]._value for weight in weights])
            arrays = [NDArray._wrap(put(value, ctx._device), ctx) for value in values]
        leaves = dict(zip(paths, arrays, strict=True))
        del arrays
        for path in [path for path in paths if path in self._leaves]:
            leaves[path] = self._refitted(path, leaves[path]._type, ctx)
            if sharded:
                sharded.keep([leaves[path]])
        self._leaves |= leaves
        self._members, self._paths, self._ctx = members, paths, ctx

    def _refitted(self, path: str, like: Any, ctx: Context) -> NDArray:
        """The leaf at ``path`` as an array of this type."""
        kept = _value_of(self._leaves[path])
        if is_key(like) and not is_key(kept):
            kept = jax.random.wrap_key_data(kept, dtype=like.dtype)
        if kept.shape != like.shape:
            owner = _owner(path)
            raise UsageError(
                f"The optimizer's state for {path if owner is None else self._names[owner]!r} has shape "
                f"{kept.shape}, not {like.shape}. Load states saved for this network, or make a new Trainer."
            )
        return NDArray._wrap(put(kept if kept.dtype == like.dtype else kept.astype(like.dtype), ctx._device), ctx)

    def prepare(
        self, indices: list[int], weights: list[NDArray], rescale_grad: float, sharded: ShardedUpdate | None
    ) -> Prepared:
        """Make missing state. Trainable parameters that are not at ``indices`` get zero gradients, and stay put."""
        ctx = weights[0].context
        members = self._present()
        multipliers = self._multipliers(members, indices)
        if members != self._members or ctx != self._ctx:
            self._arrange(members, ctx, sharded)
        if sharded:
            sharded.keep([self._leaves[path] for path in self._paths])
        updated = set(indices)
        idle = [member.position for member in members if member.position not in updated]
        key = (members, tuple(indices), self._multi_precision)
        apply = self._cached(key, lambda: self._compile(members, indices, idle))
        dtype = np.result_type(*{working_dtype(member.dtype) for member in members if member.dtype in FLOATS})
        operands = _Operands(np.array([rescale_grad, *multipliers], dtype))
        return Prepared(apply, [self._leaves[path] for path in self._paths], operands, [self._params[i] for i in idle])

    def _compile(self, members: tuple[Member, ...], indices: list[int], resting: list[int]) -> Apply:
        transformation, names, paths, count = self.optimizer, self._names, self._paths, len(indices)
        layout: Any = jax.tree.structure(jax.eval_shape(lambda: self._state(members, None)))

        def update_all(values: list[jax.Array], others: list[jax.Array], operands: _Operands) -> list[jax.Array]:
            weights, states, grads = values[:count], values[count:], others[:count]
            idle = dict(zip(resting, others[count:], strict=True))
            numbers, loss = operands
            rescale_grad, *multipliers = numbers
            lr_mults, wd_mults = multipliers[:count], multipliers[count:]
            before = dict(zip(paths, states, strict=True))
            narrow = idle | dict(zip(indices, weights, strict=True))
            wide = {names[i]: widen(weight, before.get(_master_path(i))) for i, weight in narrow.items()}
            gradients = {names[i]: jnp.zeros_like(wide[names[i]]) for i in idle}
            for i, grad in zip(indices, grads, strict=True):
                dtype = wide[names[i]].dtype
                gradients[names[i]] = grad.astype(dtype) * rescale_grad.astype(dtype)
            decaying = zip((names[i] for i in indices), wd_mults, strict=True)
            seen = wide | {name: wide[name] * mult.astype(wide[name].dtype) for name, mult in decaying}
            state, extras = layout.unflatten(states[: layout.num_leaves]), {} if loss is None else {"value": loss}
            changes, state = transformation.update(gradients, state, seen, **extras)
            moved = {i: wide[names[i]] + mult * changes[names[i]] for i, mult in zip(indices, lr_mults, strict=True)}
            after = dict(zip(paths[: layout.num_leaves], layout.flatten_up_to(state), strict=True))
            after |= {_master_path(i): weight for i, weight in moved.items()}
            states = [old if _owner(path) in idle else _typed(after[path], old.dtype) for path, old in before.items()]
            return [weight.astype(narrow[i].dtype) for i, weight in moved.items()] + states

        return jax.jit(update_all, donate_argnums=0)

    def snapshot(self) -> dict[str, Any]:
        """All that a resumed run needs, as ``write_states`` takes it."""
        return {
            "optimizer": _NAME,
            "states": {path: DeviceArray(_on_host(leaf)) for path, leaf in self._leaves.items()},
            "weights": {m.position: (m.shape, str(m.dtype), m.position in self._masters((m,))) for m in self._members},
            "hyperparameters": {"multi_precision": self._multi_precision},
        }

    def restorer(self, saved: dict[str, Any], ctx: Context) -> Callable[[], None]:
        """Check a snapshot, and give the function that puts it in place."""
        if saved["optimizer"] != _NAME:
            raise MismatchError(f"it was saved by the optimizer {saved['optimizer']}, and this one is an {_NAME}")
        leaves = {path: array.values for path, array in saved["states"].items()}
        members = tuple(Member(i, shape, as_dtype(dtype)) for i, (shape, dtype, _) in saved["weights"].items())
        members = tuple(sorted(members))
        multi_precision = saved["hyperparameters"]["multi_precision"]
        if members:
            if self.other_names is not None:
                with contextlib.suppress(UsageError):  # this only chooses the keys; the check follows
                    self._seen_of({member.position: member for member in members})
            self._check_layout(members, leaves)
        elif leaves:
            # Saved before the first step, so it holds only the rate.
            fresh = OptaxUpdate(self.optimizer, self._params, self._names, multi_precision)
            fresh.other_names = self.other_names
            try:
                fits = fresh._rate_path() in leaves
            except UsageError:
                fits = False
            if not fits:
                raise MismatchError("it holds the learning rate of another Optax transformation")

        def restore() -> None:
            self._leaves, self._members, self._multi_precision, self._ctx = leaves, members, multi_precision, None

        return restore

    def _check_layout(self, members: tuple[Member, ...], leaves: dict[str, Any]) -> None:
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
