"""Giving a block a parameter: a new one, or one that it then shares with another block."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING

from .._errors import UsageError
from ..parameter import Parameter, ParameterDict, merge_shapes

if TYPE_CHECKING:
    from ._block import Block


def register(block: Block, name: str, parameter: Parameter) -> None:
    """Note that ``parameter`` is being assigned to an attribute. Only another block's may replace one."""
    present = block._reg_params.setdefault(name, parameter)
    if present is not parameter:
        if not parameter._has_home or parameter in block._params.values():
            raise UsageError(
                f"{type(block).__name__}.{name} is already a parameter. Change its value with set_data(), "
                "or assign another block's parameter to share it."
            )
        _replace(block, {name: (present, parameter)})
    elif not parameter._has_home:
        parameter._has_home = True
        if parameter._is_unnamed:
            parameter.name = block._prefix + name
        if parameter not in block._params.values():
            block._params.update({parameter.name: parameter})


def share(block: Block, shared: ParameterDict | Mapping[str, Parameter]) -> None:
    """Put each of ``shared`` in the place that has its path."""
    given = shared.by_path() if isinstance(shared, ParameterDict) else shared
    if not isinstance(given, Mapping) or not all(isinstance(each, Parameter) for each in given.values()):
        raise UsageError(
            "share_parameters takes Parameters by path, such as other.collect_params(). To copy values, use load_dict."
        )
    own = block._all_params()
    for path, inner in block._reachable():  # a recurrent layer's paths are not its attributes' names
        own = {path + key: parameter for key, parameter in inner._reg_params.items()} | own
    if lacking := [path for path in given if path not in own]:
        warnings.warn(
            f"{type(block).__name__} has no parameter at {', '.join(map(str, lacking))}, so nothing is shared there.",
            stacklevel=3,
        )
    _replace(block, {path: (own[path], new) for path, new in given.items() if path in own})


def _replace(block: Block, pairs: Mapping[str, tuple[Parameter, Parameter]]) -> None:
    """Replace the first of each pair by the second throughout the tree, or do nothing if any cannot be."""
    tree = [inner for _, inner in block._reachable()]
    held = {id(each) for inner in tree for each in (*inner._reg_params.values(), *inner._params.values())}
    new_for: dict[int, Parameter] = {}
    for path, (old, new) in pairs.items():
        if new._shape is not None and merge_shapes(old._shape, new._shape) is None:
            raise UsageError(f"Cannot share '{path}': it has shape {old.shape} here, and the other has {new.shape}.")
        if new_for.setdefault(id(old), new) is not new:
            raise UsageError(f"Cannot share '{path}': it is tied to another path here. Give both the same Parameter.")
        if id(old) not in held:
            raise UsageError(f"Cannot share '{path}', which is kept in a list or a dict. Assign it to an attribute.")
    for old, new in pairs.values():
        if old._shape is not None:
            new.shape = old._shape
    for inner in tree:
        for table in (inner._reg_params, inner._params._params, vars(inner)):
            table.update({key: new_for[id(each)] for key, each in table.items() if id(each) in new_for})
        inner._outdate()
