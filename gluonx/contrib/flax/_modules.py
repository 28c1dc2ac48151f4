"""NNX and Linen modules as one kind of pure function, on flat dicts of arrays."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import jax
import numpy as np
from flax import errors, linen, nnx, traverse_util

from ..._dtypes import is_key

Arrays: TypeAlias = dict[str, Any]
Call: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]

# What modules call the mode, and the value that each name has in training.
_MODE_NAMES = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


class NeedsKey(Exception):
    """The module drew random numbers, and was given no key."""


def _mode_arguments(method: Callable[..., Any], call: Call, training: bool) -> dict[str, bool]:
    """The mode, for each argument of ``method`` that takes it and that the caller left out."""
    signature = inspect.signature(method)
    given = signature.bind_partial(*call[0], **call[1]).arguments
    wanted = [name for name in _MODE_NAMES if name in signature.parameters and name not in given]
    return {name: _MODE_NAMES[name] == training for name in wanted}


def _flattened(state: Any) -> tuple[Arrays, Any]:
    """The leaves of an NNX state under their attribute paths, and its structure."""
    leaves, structure = jax.tree.flatten_with_path(state)
    paths = [[step for step in path if step != jax.tree_util.GetAttrKey("value")] for path, _ in leaves]
    keys = [jax.tree_util.keystr(tuple(path), simple=True, separator=".") for path in paths]
    return {key: leaf for key, (_, leaf) in zip(keys, leaves, strict=True)}, structure


class Nnx:
    """An NNX module's structure. Its keys are attribute paths, such as ``layers.0.kernel``."""

    def __init__(self, module: nnx.Module) -> None:
        parts: Any = nnx.split(module, nnx.RngState, ...)
        self._graph, streams, state = parts
        self._streams = jax.tree.map(lambda leaf: leaf.copy(), streams)  # the module's own may be donated
        arrays, self._structure = _flattened(state)
        self._keys = list(arrays)
        self._trained = set(_flattened(nnx.state(module, nnx.Param))[0])

    @staticmethod
    def arrays_of(module: nnx.Module) -> Arrays:
        """A module's variables, but for its random streams."""
        return _flattened(nnx.state(module, nnx.Not(nnx.RngState)))[0]

    def is_trained(self, key: str) -> bool:
        """Whether the variable is an ``nnx.Param``."""
        return key in self._trained

    def unwrap(self, arrays: Arrays, streams: Any = None) -> Any:
        """A module that holds ``arrays``."""
        state = self._structure.unflatten([arrays[key] for key in self._keys])
        return nnx.merge(self._graph, jax.tree.map(lambda leaf: leaf, streams or self._streams), state)

    def apply(self, arrays: Arrays, call: Call, training: bool, key: Any) -> tuple[Any, Arrays]:
        """The output, and the arrays afterwards."""
        leaves, structure = jax.tree.leaves(self._streams), jax.tree.structure(self._streams)
        if key is not None:
            leaves = [
                jax.random.split(jax.random.fold_in(key, position), leaf.shape) if is_key(leaf) else leaf
                for position, leaf in enumerate(leaves)
            ]
        module = self.unwrap(arrays, jax.tree.unflatten(structure, leaves))
        (module.train if training else module.eval)()
        output = module(*call[0], **call[1], **_mode_arguments(module.__call__, call, training))
        after = jax.tree.leaves(nnx.state(module, nnx.RngState))
        if key is None and any(new is not old for new, old in zip(after, leaves, strict=False)):
            raise NeedsKey
        # These overwrite their layer's weights with the normalized ones, which are good for this call only.
        wrappers = [path for path, x in nnx.iter_graph(module) if isinstance(x, (nnx.WeightNorm, nnx.SpectralNorm))]
        wrapped = tuple(".".join(map(str, (*path, "layer_instance."))) for path in wrappers)
        return output, self.arrays_of(module) | {k: arrays[k] for k in self._trained if k.startswith(wrapped)}


class Linen:
    """A Linen module. Its keys start with the collection, as in ``params.Dense_0.kernel``."""

    def __init__(self, module: linen.Module) -> None:
        self._module: Any = module
        self._paths: dict[str, tuple[str, ...]] = {}

    def arrays_of(self, variables: Mapping[str, Any]) -> Arrays:
        """The arrays among the variables. What a module has sown is in tuples, and is no state."""
        arrays = {}
        for path, value in traverse_util.flatten_dict(dict(linen.unbox(variables))).items():
            if isinstance(value, (jax.Array, np.ndarray, np.generic, int, float)):
                self._paths[".".join(path)] = path
                arrays[".".join(path)] = value
            elif path[0] == "params":
                raise TypeError(f"The Flax parameter {'.'.join(path)} must be one array, not {type(value).__name__}.")
        return arrays

    def is_trained(self, key: str) -> bool:
        """Whether the variable is in the ``params`` collection."""
        return key.startswith("params.")

    def unwrap(self, arrays: Arrays) -> dict[str, Any]:
        """The variables that hold ``arrays``."""
        return traverse_util.unflatten_dict({self._paths.get(k) or tuple(k.split(".")): v for k, v in arrays.items()})

    def initial(self, call: Call, key: Any) -> Arrays:
        """New variables for a call like this one. Some layers exist only in training, so that is the mode."""
        return self.arrays_of(self._in_mode("init", key, call, True))

    def apply(self, arrays: Arrays, call: Call, training: bool, key: Any) -> tuple[Any, Arrays]:
        """The output, and the arrays afterwards."""
        variables = self.unwrap(arrays)
        # Linen takes every stream that it was not given from this one.
        options = {"rngs": None if key is None else {"params": key}, "mutable": list(variables.keys() - {"params"})}
        try:
            output, changed = self._in_mode("apply", variables, call, training, **options)
        except errors.InvalidRngError:
            if key is None:
                raise NeedsKey from None
            raise
        return output, self.arrays_of(changed)

    def _in_mode(self, method: str, first: Any, call: Call, training: bool, **options: Any) -> Any:
        fields = {field.name for field in dataclasses.fields(self._module)}
        modes = _mode_arguments(self._module.__call__, call, training)
        unset = [name for name in _MODE_NAMES if name in fields and name not in call[1]]
        module = self._module.clone(**{name: _MODE_NAMES[name] == training for name in unset})

        def tell_layers(run: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
            """Dropout and BatchNorm refuse to run until someone has told them the mode."""
            if context.method_name == "__call__":
                for name, value in _mode_arguments(context.module.__call__, (args, kwargs), training).items():
                    if getattr(context.module, name, value) is None:
                        kwargs = {**kwargs, name: value}
            return run(*args, **kwargs)

        modes = {name: value for name, value in modes.items() if name not in fields}
        with linen.intercept_methods(tell_layers):
            return getattr(module, method)(first, *call[0], **call[1], **modes, **options)
