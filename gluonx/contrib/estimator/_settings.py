"""Telling what a script has set on its parameters from what a fit has, so that resuming undoes only the latter."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

_NAMES = ("grad_req", "lr_mult", "wd_mult")
# For a parameter that has been through a fit in this process: by name, the script's value and the one that was left.
_LEFT: weakref.WeakKeyDictionary[Any, dict[str, tuple[Any, Any]]] = weakref.WeakKeyDictionary()


class Settings:
    """The script's own ``grad_req``, ``lr_mult`` and ``wd_mult``, taken before a fit's handlers run."""

    def __init__(self, estimator: Any) -> None:
        self._parameters = estimator.net._all_params()
        known = set(map(id, self._parameters.values()))
        others = [each for each in estimator.trainer._params if id(each) not in known]
        self._parameters |= {f"trainer#{number}": each for number, each in enumerate(others)}
        self.values: dict[str, dict[str, Any]] = {key: {} for key in self._parameters}
        for key, parameter, name in self._each():
            now = getattr(parameter, name)
            own, left = _LEFT.get(parameter, {}).get(name, (now, now))
            self.values[key][name] = own if now == left else now

    def _each(self) -> Iterator[tuple[str, Any, str]]:
        return ((key, parameter, name) for key, parameter in self._parameters.items() for name in _NAMES)

    def reapply(self, earlier: dict[str, dict[str, Any]]) -> None:
        """After a checkpoint has been loaded, put back those that are not as the script had them for that."""
        for key, parameter, name in self._each():
            value = self.values[key][name]
            if value != earlier.get(key, {}).get(name) and value != getattr(parameter, name):
                setattr(parameter, name, value)

    def remember(self) -> None:
        """Note how the fit leaves them."""
        for key, parameter, name in self._each():
            _LEFT.setdefault(parameter, {})[name] = self.values[key][name], getattr(parameter, name)
