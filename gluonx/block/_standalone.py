"""A block's prediction as a pure function of plain containers, for writing in a format that runs without gluonx."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from keyword import iskeyword
from typing import Any, NoReturn, TypeVar

import jax
import numpy as np

from .._core import Kinds, NeedsWideTypes, active_trace, as_kind, leaves_of, map_leaves, needs_nd, state_of, take_arrays
from .._dtypes import WIDE, precision_for
from .._errors import UsageError
from ..nd import NDArray
from ._block import Block
from ._functional import as_pure, parameters_of

T = TypeVar("T")

_FREE_SIZE = (
    "A free size, such as the batch's, is a symbol while a block is exported. Write x.shape[0] in place of len(x), do "
    "not compare it or convert it to a number, or fix it with batch_axis=None."
)


class Standalone:
    """The prediction of ``net``, or of a ``forward`` that uses its parameters, for inputs like these examples."""

    def __init__(self, net: Block, inputs: Sequence[Any], forward: Callable[..., Any] | None = None) -> None:
        types = input_types(inputs, [{}] * len(inputs))
        kind: Any = Kinds.np if needs_nd(tuple(inputs), {}) else NDArray
        if any(parameter._deferred_init for parameter in parameters_of(net).values()):
            with state_of(recording=False, training=False):
                net(*map_leaves(lambda x: kind(jax.numpy.zeros(x.shape, x.dtype)), types))
        # The program takes plain containers, and the block gets those that it was shown.
        count = itertools.count()
        numbered = map_leaves(lambda _: next(count), types)
        positions = jax.tree.leaves(_plain(numbered))

        def run(*arrays: Any) -> Any:
            if trace := active_trace():
                trace.restartable = True
            given = dict(zip(positions, as_kind(kind, take_arrays(NDArray, arrays)[0]), strict=True))
            return _plain((forward or net)(*map_leaves(given.__getitem__, numbered)))

        self._apply, params, state = as_pure(net, run, checks=False)
        self.parameters = parameters_of(net)
        self.weights = params | state
        self._dtypes = [leaf.dtype for leaf in leaves_of((types, self.weights))]

    def predict(self, weights: Mapping[str, Any], *arrays: Any) -> Any:
        """The results for ``plain`` inputs, in plain containers too. Trace it through ``tracing``."""
        return self._apply({}, weights, *arrays, key=_refuse_to_draw)[0]

    @staticmethod
    def plain(inputs: Any) -> Any:
        """The inputs, or their types, in the containers that ``predict`` takes."""
        return _plain(inputs)

    def tracing(self, action: Callable[[], T]) -> T:
        """Run ``action``, with 64-bit types if they turn out to be needed, and explain an error about a free size."""
        try:
            with precision_for(self._dtypes):
                return action()
        except NeedsWideTypes:
            self._dtypes = list(WIDE)
            return self.tracing(action)
        except Exception as error:
            if any(sign in str(error) for sign in ("_DimExpr", "ymbolic dimension", "Shape polymorphism")):
                error.add_note(_FREE_SIZE)
            raise


def _refuse_to_draw() -> NoReturn:
    raise UsageError("It draws random numbers in prediction. Export gluonx.functional(net), which takes a key.")


def _plain(nest: Any) -> Any:
    """The nest in tuples, lists and dicts keyed by strings, which are all that a process without its classes loads."""
    if nest is None or isinstance(nest, NDArray):
        return nest
    if dataclasses.is_dataclass(nest) and jax.tree_util.all_leaves([nest]):
        nest = {field.name: getattr(nest, field.name) for field in dataclasses.fields(nest)}
    if isinstance(nest, Mapping):
        plain = {str(key): _plain(value) for key, value in nest.items()}
        if len(plain) != len(nest):
            raise UsageError(f"An exported dict's keys become strings, and those of {list(nest)} would not differ.")
        return plain
    if isinstance(nest, (tuple, list)):
        return (tuple if isinstance(nest, tuple) else list)(map(_plain, nest))
    if jax.tree_util.all_leaves([nest]):
        return nest
    children = jax.tree.flatten_with_path(nest, is_leaf=lambda node: node is not nest)[0]
    if all(isinstance(path[0], jax.tree_util.GetAttrKey) for path, _ in children):
        return {path[0].name: _plain(child) for path, child in children}
    return tuple(_plain(child) for _, child in children)


def per_input(name: str, setting: Any, inputs: Sequence[Any]) -> Sequence[Any]:
    """A setting for each input, from one for all or a list."""
    settings = setting if isinstance(setting, Sequence) else [setting] * len(inputs)
    if len(settings) != len(inputs):
        raise UsageError(f"{name} has {len(settings)} entries, for {len(inputs)} inputs. Give one for each.")
    return settings


def input_types(inputs: Sequence[Any], free: Sequence[Mapping[int, str]]) -> list[Any]:
    """The shapes and dtypes of the examples. ``free`` has, for each, the names of the sizes that are left free."""
    scope = jax.export.SymbolicScope()

    def type_of(x: Any, names: Mapping[int, str]) -> jax.ShapeDtypeStruct:
        if not hasattr(x, "shape"):
            raise TypeError(f"Example inputs must be arrays, not {type(x).__name__}. Fix the rest in the block.")
        shape = list(x.shape)
        for axis, name in names.items():
            if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or iskeyword(name):
                raise UsageError(f"The name of a free size must be a word such as 'length', not {name!r}.")
            if not -len(shape) <= axis < len(shape):
                raise UsageError(f"An input of shape {x.shape} has no {name} axis {axis}. Give None for it.")
            [shape[axis]] = jax.export.symbolic_shape(name, scope=scope)
        # NumPy's float64 is seldom meant, and JAX narrows it too.
        dtype = jax.dtypes.canonicalize_dtype(x.dtype) if isinstance(x, np.ndarray) else np.dtype(x.dtype)
        return jax.ShapeDtypeStruct(tuple(shape), dtype)

    pairs = zip(inputs, free, strict=True)
    return [map_leaves(functools.partial(type_of, names=names), nest) for nest, names in pairs]
