"""An ordered collection of parameters under one prefix."""

from __future__ import annotations

import itertools
import weakref
from collections import OrderedDict
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from types import MappingProxyType
from typing import Any

import numpy as np

from .. import initializer
from .._defaults import takes_device
from .._dtypes import as_dtype
from .._errors import UsageError
from ..context import Context
from ..formats import name_of
from ._loading import A_DICT, load_into, read_named, without_roles, write_named
from ._parameter import DEFAULT_INIT, Constant, Parameter, merge_shapes

# Arguments of `get` that a parameter keeps under another name. The first block to ask for it decides them.
_CREATION_ONLY = ("allow_deferred_init", "differentiable", "stype", "grad_stype")


class ParameterDict:
    """Parameters by full name. ``get`` looks in ``shared`` before it makes a new one.

    One that a block gave can also be indexed by path, as in ``params["features.0.weight"]``.
    """

    # The block that collected them, which knows their paths. A block's own dictionary has its attributes instead.
    _block: Any = None
    _attributes: Mapping[str, Parameter] = MappingProxyType({})
    _paths: dict[str, Parameter] | None = None
    _height = 0

    def __init__(self, prefix: str = "", shared: ParameterDict | None = None) -> None:
        self._prefix = prefix
        self._params: OrderedDict[str, Parameter] = OrderedDict()
        self._shared = shared

    @property
    def prefix(self) -> str:
        """What ``get`` puts before each name."""
        return self._prefix

    def __repr__(self) -> str:
        lines = "\n".join(f"  {parameter!r}" for parameter in self.values())
        return f"{self._prefix + ' ' if self._prefix else ''}(\n{lines}\n)"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_block": None, "_paths": None}

    def _collected_by(self, block: Any, height: int) -> None:
        """Note that they are from a block with this many levels below it. Each remembers the highest such block."""
        self._block, self._height = block, height
        for parameter in self.values():
            known, level = parameter._collector
            if level <= height or known() is None:
                parameter._collector = weakref.ref(block), height

    def by_path(self) -> dict[str, Parameter]:
        """A plain dict of the parameters under the paths that ``save_parameters`` uses. A shared one has several."""
        listed = set(map(id, self.values()))
        held = self._attributes if self._block is None else self._block._all_params()
        found = {path: parameter for path, parameter in held.items() if id(parameter) in listed}
        placed = set(map(id, found.values()))
        return {key.removeprefix(self._prefix): p for key, p in self.items() if id(p) not in placed} | found

    def _find(self, key: Any) -> Parameter | None:
        if key in self._params:
            return self._params[key]
        if self._block is None:
            return self._attributes.get(key)
        if self._paths is None:
            self._paths = self.by_path()
        return self._paths.get(key)

    def __getitem__(self, key: str) -> Parameter:
        if (parameter := self._find(key)) is None:
            raise KeyError(key)
        return parameter

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __len__(self) -> int:
        return len(self._params)

    def __bool__(self) -> bool:
        # Gluon code tests `if params:` to ask whether it was given a dictionary at all.
        return True

    def __contains__(self, key: object) -> bool:
        return self._find(key) is not None

    def items(self) -> ItemsView[str, Parameter]:
        """Pairs of key and parameter."""
        return self._params.items()

    def keys(self) -> KeysView[str]:
        """The keys, which are the parameters' names unless two share one."""
        return self._params.keys()

    def values(self) -> ValuesView[Parameter]:
        """The parameters."""
        return self._params.values()

    def _get_impl(self, name: str) -> Parameter | None:
        if name not in self._params and self._shared is not None and name in self._shared._params:
            self._params[name] = self._shared[name]
        return self._params.get(name)

    def get(self, name: str, **kwargs: Any) -> Parameter:
        """The parameter ``prefix + name``, made with ``Parameter``'s arguments if there is none.

        For an existing one, the arguments fill in what is unknown and must agree with the rest.
        """
        path, name = name, self._prefix + name
        parameter = self._get_impl(name)
        if parameter is None and not kwargs:
            parameter = self._find(path)
        if parameter is None:
            parameter = self._params[name] = Parameter(name, **kwargs)
            parameter._has_home = True
            return parameter
        for key, wanted in kwargs.items():
            if wanted is None or key in _CREATION_ONLY:
                continue
            if not hasattr(parameter, key):
                raise TypeError(f"Parameter '{name}' has no option {key!r}.")
            present = getattr(parameter, key)
            if not (present is None or _agree(key, present, wanted)):
                raise UsageError(
                    f"Parameter '{name}' exists with {key}={present!r}, but is asked for with {key}={wanted!r}. "
                    "Blocks that share a parameter must describe it alike."
                )
            if present is None or key == "shape":
                setattr(parameter, key, wanted)
        return parameter

    def get_constant(self, name: str, value: Any = None) -> Constant:
        """The constant ``prefix + name``, made from ``value`` if there is none."""
        name = self._prefix + name
        constant = self._get_impl(name)
        if constant is None:
            if value is None:
                raise KeyError(f"There is no constant '{name}'. Give a value to create it.")
            constant = self._params[name] = Constant(name, value)
            constant._has_home = True
        if not isinstance(constant, Constant):
            raise UsageError(f"'{name}' is already a Parameter, so it cannot be a constant. Choose another name.")
        if value is not None and not np.array_equal(constant.value, np.asarray(value, constant.value.dtype)):
            raise UsageError(f"Constant '{name}' already exists with another value. Choose another name.")
        return constant

    def update(self, other: ParameterDict | Mapping[str, Parameter]) -> None:
        """Add the parameters of ``other``. One whose key belongs to another parameter gets a suffix such as ``_1``."""
        self._paths = None
        for key, parameter in other.items():
            if self._params.setdefault(key, parameter) is not parameter:
                for number in itertools.count(1):
                    if self._params.setdefault(f"{parameter.name}_{number}", parameter) is parameter:
                        break

    @takes_device
    def initialize(
        self, init: Any = DEFAULT_INIT, ctx: Any = None, verbose: bool = False, force_reinit: bool = False
    ) -> None:
        """Initialize every parameter on ``ctx``. ``init``, by default ``Uniform()``, serves those without their own."""
        init = initializer.Uniform() if init is None or init is DEFAULT_INIT else initializer.create(init)
        if verbose:
            init.set_verbosity(verbose=verbose)
        for parameter in self.values():
            parameter.initialize(None, ctx, init, force_reinit=force_reinit)

    def zero_grad(self) -> None:
        """Set every gradient to 0."""
        for parameter in self.values():
            parameter.zero_grad()

    @takes_device
    def reset_ctx(self, ctx: Any) -> None:
        """Move every parameter to a context or a list of them."""
        for parameter in self.values():
            parameter.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        """Every context that one of the parameters lives on."""
        return list(dict.fromkeys(ctx for parameter in self.values() for ctx in parameter.list_ctx()))

    def reset_device(self, device: Any) -> None:
        """Gluon 2's name for ``reset_ctx``."""
        self.reset_ctx(device)

    def list_device(self) -> list[Context]:
        """Gluon 2's name for ``list_ctx``."""
        return self.list_ctx()

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute, such as ``grad_req`` or ``lr_mult``, of every parameter."""
        for parameter in self.values():
            setattr(parameter, name, value)

    def _without_prefix(self, prefix: str) -> dict[str, Parameter]:
        outside = [key for key in self if not key.startswith(prefix)]
        if outside:
            raise UsageError(
                f"Parameter '{outside[0]}' does not start with '{prefix}', as its block was made outside "
                "`with self.name_scope():`. Use save_parameters() and load_parameters(), which ignore prefixes."
            )
        return {key.removeprefix(prefix): parameter for key, parameter in self.items()}

    def save(self, filename: Any, strip_prefix: str = "") -> None:
        """Write the parameters under their full names, less ``strip_prefix``."""
        write_named(filename, self._without_prefix(strip_prefix))

    @takes_device
    def load(
        self,
        filename: Any,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read a file whose keys are full names, less ``restore_prefix``. See ``Block.load_parameters``."""
        parameters, values = self._without_prefix(restore_prefix), without_roles(read_named(filename))
        load_into(parameters, values, name_of(filename), ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)

    @takes_device
    def load_dict(
        self,
        param_dict: Mapping[str, Any],
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: Any = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """``load`` from a dict of arrays. ``filename`` is only for messages."""
        parameters, values = self._without_prefix(restore_prefix), without_roles(param_dict)
        source = str(filename or A_DICT)
        load_into(parameters, values, source, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)


def _agree(key: str, present: Any, wanted: Any) -> bool:
    if key == "shape":
        return merge_shapes(present, np.atleast_1d(wanted).tolist()) is not None
    if key == "dtype":
        return as_dtype(present) == as_dtype(wanted)
    # A shared parameter keeps the initializer of the block that made it.
    return key == "init" or bool(present == wanted)
