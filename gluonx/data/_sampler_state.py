"""What a sampler carries from one epoch to the next, as plain data, and back.

That is its ``state_dict()`` if it has one. Otherwise it is those of its attributes that are numbers, generators, other
samplers, or lists and dicts of these.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import random
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._streams import check_numpy_state
from .sampler import Sampler

_SETTINGS = ("batch_size", "_batch_size", "_last_batch")
# In anybody else's sampler, these may be state.
_OWN_SETTINGS = (*_SETTINGS, "_length", "_start", "_interval")
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


def _is_sampler(value: Any) -> bool:
    return isinstance(value, Iterable) and hasattr(value, "__dict__") and not hasattr(value, "__getitem__")


def _samplers(outermost: Any) -> dict[str, Any]:
    """It and the samplers within it, by their attribute paths."""
    found = [("", outermost)] if hasattr(outermost, "__dict__") else []
    for path, sampler in found:
        for name, value in vars(sampler).items():
            items = enumerate(value) if type(value) in (list, tuple) and all(map(_is_sampler, value)) else [("", value)]
            new = [(at, each) for at, each in items if _is_sampler(each) and all(each is not x for _, x in found)]
            found += [(f"{path}.{name}{at}", each) for at, each in new]
    return dict(found)


def is_sized(outermost: Any) -> bool:
    """Whether it and the samplers within it define a length. Asking for that could run them."""
    lengths = [getattr(type(each), "__len__", None) for each in _samplers(outermost).values()]
    return None not in lengths and Sampler.__len__ not in lengths


def sampler_settings(outermost: Any) -> str:
    """What two samplers must share for the state of one to fit the other."""

    def described(sampler: Any) -> str:
        names = _OWN_SETTINGS if type(sampler).__module__.startswith("gluonx.") else _SETTINGS
        values = {name.lstrip("_"): vars(sampler)[name] for name in names if name in vars(sampler)}
        shown = [f"{name}={value}" for name, value in values.items() if isinstance(value, (str, *_NUMBERS))]
        return f"{type(sampler).__name__}({', '.join(shown)})"

    return " of ".join(map(described, _samplers(outermost).values())) or f"a {type(outermost).__name__}"


def sampler_state(outermost: Any) -> dict[str, Any]:
    """The state of a sampler and of those within it."""
    return {path: _state_of(sampler) for path, sampler in _samplers(outermost).items()}


def _has_protocol(sampler: Any) -> bool:
    return hasattr(sampler, "state_dict") and hasattr(sampler, "load_state_dict")


def _state_of(sampler: Any) -> Any:
    if _has_protocol(sampler):
        return copy.deepcopy(sampler.state_dict())
    state = {}
    for name, value in vars(sampler).items():
        with contextlib.suppress(TypeError):  # anything else is the program's to make again
            state[name] = _plain(value)
    return state


def sampler_restorer(outermost: Any, saved: dict[str, Any]) -> Callable[[], None]:
    """Check a result of ``sampler_state``, and give the function that puts it in place."""
    samplers, steps = _samplers(outermost), []
    for path, state in saved.items():
        if _has_protocol(sampler := samplers[path]):
            steps.append(functools.partial(sampler.load_state_dict, state))
            continue
        for name, value in state.items():
            steps.append(functools.partial(_set, vars(sampler), name, _revived(value)))

    def restore() -> None:
        for step in steps:
            step()

    return restore


def packed(batches: list[list[Any]]) -> Any:
    """Lists of indices in two arrays, if they are whole numbers."""
    flat = [index for batch in batches for index in batch]
    if not _are_whole(flat):
        return batches
    return {"indices": np.array(flat, np.int64), "sizes": np.array(list(map(len, batches)), np.int64)}


def unpacked(saved: Any) -> list[list[Any]]:
    """The reverse of ``packed``."""
    if not isinstance(saved, dict):
        return list(map(list, saved))
    return [part.tolist() for part in np.split(saved["indices"], np.cumsum(saved["sizes"]))[:-1]]


def _are_whole(values: list[Any]) -> bool:
    return all(kind is int or issubclass(kind, np.integer) for kind in set(map(type, values)))


def _plain(value: Any) -> Any:
    """A copy of a number, or a kind and its contents. Raises TypeError for what is not state."""
    if isinstance(value, _NUMBERS):
        return value
    if type(value) is np.ndarray and value.dtype in (np.bool_, np.int32, np.int64, np.float32, np.float64):
        if value.ndim == 1:
            return "array", value.copy()
    elif type(value) in (list, tuple):
        if type(value) is list and value and _are_whole(value) and max(map(abs, value)) < 2**63:
            return "indices", np.array(value, np.int64)
        return type(value).__name__, [_plain(item) for item in value]
    elif isinstance(value, dict) and all(isinstance(key, (str, *_NUMBERS)) for key in value):
        return "dict", {key: _plain(item) for key, item in value.items()}
    elif type(value) in _GENERATORS:
        return type(value).__name__, _generator_state(value)
    raise TypeError


def _generator_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    is_old = isinstance(generator, np.random.RandomState)
    state = generator.get_state(legacy=False) if is_old else generator.bit_generator.state

    def listed(part: Any) -> Any:
        return {key: listed(each) for key, each in part.items()} if isinstance(part, dict) else np.array(part).tolist()

    return listed(state)


def _set_generator(generator: Any, state: Any) -> Any:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state
    return generator


def _revived(saved: Any) -> Any:
    match saved:
        case ("array", values):
            return np.array(values)
        case ("indices", values):
            return values.tolist()
        case ("list" | "tuple" as kind, items):
            return (list if kind == "list" else tuple)(map(_revived, items))
        case ("dict", items):
            return {key: _revived(item) for key, item in items.items()}
        case ("Random", state):
            return _set_generator(random.Random(), state)
        case ("RandomState" | "Generator" as kind, state):
            check_numpy_state(state)
            bits = {each.__name__: each for each in np.random.BitGenerator.__subclasses__()}[state["bit_generator"]]
            return _set_generator(getattr(np.random, kind)(bits()), state)
    return saved


def _set(attributes: dict[str, Any], name: str, value: Any) -> None:
    """Generators and dicts are changed in place: others may share the one, and the other may be a defaultdict."""
    present = attributes.get(name)
    if type(present) is type(value) and type(value) in _GENERATORS:
        _set_generator(present, _generator_state(value))
    elif isinstance(present, dict) and isinstance(value, dict):
        present.clear()
        present.update(value)
    else:
        attributes[name] = value
