"""Initializers that choose by the parameter's name."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._errors import UsageError
from ..formats import read_arrays
from ._base import InitDesc, create, fill, to_numpy

if TYPE_CHECKING:
    from ..nd import NDArray


def _hand_over(chooser: Any, chosen: Any, name: str, arr: NDArray) -> None:
    """Let ``chosen`` fill the array, taking the chooser's place if that was the parameter's own initializer."""
    if isinstance(name, InitDesc) and name.attrs.get("__init__") is chooser:
        name = InitDesc(name, {**name.attrs, "__init__": chosen}, name.global_init)
    create(chosen)(name, arr)


class Load:
    """Fills each array with the saved one of the same name.

    Args:
        param: A dict of arrays, or the path of a file of them. ``arg:`` and ``aux:`` are dropped from the names.
        default_init: The initializer for names that are not there. Without one, they are an error.
        verbose: Whether to log where each array came from.
    """

    def __init__(
        self, param: Mapping[str, Any] | str | os.PathLike[str], default_init: Any = None, verbose: bool = False
    ) -> None:
        if isinstance(param, (str, os.PathLike)):
            arrays, names = read_arrays(param)
            if arrays and not names:
                raise UsageError(f"Load needs named arrays, but '{param}' holds a list.")
            param = dict(zip(names, arrays, strict=True))
        if not isinstance(param, Mapping):
            raise UsageError(f"Load takes a dict of arrays or a file name, not a {type(param).__name__}.")
        self.param = {re.sub("^(arg|aux):", "", name): array for name, array in param.items()}
        self.default_init = default_init
        self.verbose = verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        if name in self.param:
            saved = to_numpy(self.param[name])
            if saved.shape != arr.shape:
                raise UsageError(f"Load cannot fill '{name}' of shape {arr.shape}: the saved shape is {saved.shape}.")
            fill(arr, saved)
        elif self.default_init is None:
            raise UsageError(f"Load has no array named '{name}'. Pass default_init for the parameters that it lacks.")
        else:
            _hand_over(self, self.default_init, name, arr)
        if self.verbose:
            logging.getLogger(__package__).info(
                "Initialized %s by %s", name, "loading" if name in self.param else "default"
            )


class Mixed:
    """Fills each array with the first of ``initializers`` whose regular expression matches the start of its name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Any]) -> None:
        if len(patterns) != len(initializers):
            raise UsageError(f"Mixed got {len(patterns)} patterns for {len(initializers)} initializers.")
        self.map = list(zip(map(re.compile, patterns), initializers, strict=True))

    def __call__(self, name: str, arr: NDArray) -> None:
        for pattern, initializer in self.map:
            if pattern.match(name):
                _hand_over(self, initializer, name, arr)
                return
        raise ValueError(f"No pattern of Mixed matches '{name}'. End the patterns with '.*' to catch the rest.")
