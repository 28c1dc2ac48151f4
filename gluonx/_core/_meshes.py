"""Working beside the user's own mesh, which ``jax.set_mesh`` imposes on every ``jit`` of the thread."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

import jax
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec, get_abstract_mesh

from .._compiler import jax_evaluator, jax_interpreter
from ._state import STATE

P = ParamSpec("P")
T = TypeVar("T")


def without_mesh() -> contextlib.AbstractContextManager[object]:
    """A block in which programs run on their operands' devices. In a trace, the mesh stays: that code is the user's."""
    if not get_abstract_mesh().empty and STATE.trace is None:
        interpreter = jax_interpreter()
        if interpreter is jax_evaluator() or getattr(interpreter, "is_eager", False):
            with jax.core.eval_context(), contextlib.suppress(ValueError):  # JAX refuses under a mapped axis
                return jax.set_mesh(None)
    return contextlib.nullcontext()


def off_mesh(function: Callable[P, T]) -> Callable[P, T]:
    """``function``, run ``without_mesh``."""

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        if get_abstract_mesh().empty:
            return function(*args, **kwargs)
        with without_mesh():
            return function(*args, **kwargs)

    return run


def is_sharded(value: jax.Array) -> bool:
    """Whether ``value`` has been computed, and no one device has all of it."""
    return not isinstance(value, jax.core.Tracer) and not value.sharding.is_fully_replicated


def mesh_of(values: Iterable[object]) -> AbstractMesh:
    """The mesh that is set, or else one that any of the values is on. It may be empty."""
    meshes = (jax.typeof(value).sharding.mesh for value in values if isinstance(value, jax.Array))
    current = get_abstract_mesh()
    return next((mesh for mesh in meshes if not mesh.empty), current) if current.empty else current


class AutoAxes:
    """A stretch of code for which XLA works out the shardings along a mesh's explicit axes.

    Along those JAX refuses any gather, reshape or contraction whose sharding is not spelled out, and operators are
    written for any mesh or none. Values come in through ``enter``, inside ``scope``, and go out through ``leave``.
    """

    def __init__(self, mesh: AbstractMesh, inputs: Iterable[object]) -> None:
        self._mesh = mesh
        self._auto = mesh.update_axis_types(dict.fromkeys(mesh.explicit_axes, AxisType.Auto))
        types = [jax.typeof(value) for value in inputs if isinstance(value, jax.Array)]
        self._split = [
            (axis, each.shape[axis], names)
            for each in types
            for axis, names in enumerate(each.sharding.spec)
            if names is not None
        ]

    def scope(self) -> contextlib.AbstractContextManager[object]:
        """The block in which the axes are automatic."""
        return jax.sharding.use_abstract_mesh(self._auto) if self._mesh.explicit_axes else contextlib.nullcontext()

    def enter(self, value: T) -> T:
        """``value`` for the code inside. It stays where it is."""
        return self._on(self._auto, value, PartitionSpec())

    def leave(self, value: T, like: object = None) -> T:
        """A result, sharded ``like`` another array, or else along the axes that it seems to have from the inputs."""
        if not self._mesh.explicit_axes or not isinstance(value, jax.Array):
            return value
        spec = self._inherited(value.shape) if like is None else jax.typeof(like).sharding.spec
        with jax.sharding.use_abstract_mesh(self._mesh):
            return self._on(self._mesh, value, spec)

    def _on(self, mesh: AbstractMesh, value: Any, spec: PartitionSpec) -> Any:
        if not self._mesh.explicit_axes or not isinstance(value, jax.Array):
            return value
        return jax.sharding.reshard(value, NamedSharding(mesh, spec))

    def _inherited(self, shape: tuple[int, ...]) -> PartitionSpec:
        spec: list[Any] = [None] * len(shape)
        used: set[str] = set()
        for axis, size, names in self._split:
            group = set(names) if isinstance(names, tuple) else {names}
            same = [i for i in (axis, *range(len(shape))) if i < len(shape) and shape[i] == size]
            merged = [0] if shape and size and shape[0] % size == 0 else []
            free = [i for i in same + merged if spec[i] is None]
            if free and used.isdisjoint(group):
                spec[free[0]] = names
                used |= group
        return PartitionSpec(*spec)
