"""An optimizer's hyperparameters, counts and schedule as plain data, and back."""

from __future__ import annotations

import contextlib
import inspect
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from .. import lr_scheduler
from .._core import OnHost
from .._errors import OperatorError
from ..context import Context
from ..formats import DeviceArray
from ..nd import NDArray
from ._base import Optimizer

# What ties an optimizer to one run's objects and names, and what is saved by itself.
_NOT_HYPERPARAMETERS = frozenset(
    {"param_dict", "idx2name", "sym_info", "lr_scheduler", "_index_update_count", "_all_index_update_counts"}
    | {"_is_clipped"}
)


class MismatchError(ValueError):
    """Saved states do not fit what they are being loaded into."""


@contextlib.contextmanager
def checking(source: str) -> Iterator[None]:
    """The scope in which saved states are examined, and whatever is wrong with them is blamed on ``source``."""
    try:
        yield
    except MismatchError as error:
        raise OperatorError(f"Cannot load {source}: {error}.") from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise OperatorError(f"Cannot load {source}: it is damaged, or holds other states ({error!r}).") from error


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """``tree`` with ``function`` applied to whatever is not a plain list, a plain tuple or a dict."""
    if type(tree) in (list, tuple):
        return type(tree)(map_leaves(function, item) for item in tree)
    if isinstance(tree, dict):
        return {key: map_leaves(function, item) for key, item in tree.items()}
    return function(tree)


def to_plain(tree: Any, what: str = "An optimizer's state") -> Any:
    """``tree`` as ``write_states`` takes it. Raises ``TypeError`` if it holds anything else."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, NDArray):
            return DeviceArray(np.asarray(leaf))
        if isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biuf":
            return leaf
        if isinstance(leaf, int | float | str | None):
            return leaf
        raise TypeError(
            f"{what} cannot be saved if it holds a {type(leaf).__name__}. "
            "Build it from arrays, numbers and strings, in tuples, lists and dicts."
        )

    return map_leaves(convert, tree)


def from_plain(tree: Any, ctx: Context) -> Any:
    """The reverse of ``to_plain``, with the arrays on ``ctx``."""
    return map_leaves(lambda x: NDArray._wrap(OnHost(x.values), ctx) if isinstance(x, DeviceArray) else x, tree)


def plain_attributes(owner: Any, skipped: Collection[str] = ()) -> dict[str, Any]:
    attributes = {}
    for name, value in getattr(owner, "__dict__", {}).items():
        if name not in skipped:
            # Functions and other objects are the program's to make again.
            with contextlib.suppress(TypeError):
                attributes[name] = to_plain(value)
    return attributes


def set_attributes(owner: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        current = vars(owner).get(name)
        if isinstance(current, dict) and isinstance(value, dict):
            # In place, so that a defaultdict stays one.
            current.clear()
            current.update(value)
        else:
            vars(owner)[name] = value


def _class_name(scheduler: Any) -> str | None:
    return None if scheduler is None else type(scheduler).__name__


def snapshot(optimizer: Optimizer) -> dict[str, Any]:
    """All of ``optimizer`` that is plain data."""
    return {
        "hyperparameters": plain_attributes(optimizer, _NOT_HYPERPARAMETERS),
        "counts": dict(optimizer._index_update_count),
        "scheduler": _class_name(optimizer.lr_scheduler),
        "schedule": plain_attributes(optimizer.lr_scheduler),
    }


def _changed_settings(scheduler: Any, saved: dict[str, Any]) -> list[str]:
    """What a scheduler was made with and the saved one was not. ``base_lr`` moves as a schedule runs."""
    own = plain_attributes(scheduler)
    settings = {"warmup_final_lr", "power", *inspect.signature(type(scheduler).__init__).parameters} - {"base_lr"}
    return [
        f"{name}={own[name]!r} by {saved[name]!r}"
        for name in sorted(settings & own.keys() & saved.keys())
        if isinstance(own[name], int | float | str | list | tuple) and repr(own[name]) != repr(saved[name])
        if not (isinstance(own[name], int | float) and own[name] == saved[name])
    ]


def restorer(optimizer: Optimizer, saved: dict[str, Any], ctx: Context) -> Callable[[], None]:
    """Check a snapshot against ``optimizer``, and give the function that puts it in place."""
    hyperparameters, counts, schedule = (
        dict(from_plain(saved[part], ctx)) for part in ("hyperparameters", "counts", "schedule")
    )
    scheduler, name = optimizer.lr_scheduler, saved["scheduler"]
    if name != _class_name(scheduler):
        if name is not None and name not in lr_scheduler.__all__:
            raise MismatchError(f"it was saved with an lr_scheduler of class {name}. Give the optimizer one too")
        if scheduler is not None:
            warnings.warn(
                f"The saved states replace the optimizer's {_class_name(scheduler)} with {name or 'a fixed rate'}.",
                stacklevel=6,
            )
        scheduler = None if name is None else object.__new__(getattr(lr_scheduler, name))
    elif changes := _changed_settings(scheduler, schedule):
        warnings.warn(
            f"The saved states replace the settings of the optimizer's {name}: {', '.join(changes)}. To use your own, "
            "assign trainer.optimizer.lr_scheduler after loading.",
            stacklevel=6,
        )

    def restore() -> None:
        set_attributes(optimizer, {**hyperparameters, "_index_update_count": counts})
        set_attributes(scheduler, schedule)
        optimizer.lr_scheduler = scheduler

    return restore
