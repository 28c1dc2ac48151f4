"""Which key each parameter of a block has in a file."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..memory._scopes import descendants
from ..parameter import Parameter
from ..parameter._loading import write_named

if TYPE_CHECKING:
    from ._block import Block


def deduplicated(parameters: Mapping[str, Parameter]) -> dict[str, Parameter]:
    """Each parameter once, under the last of its keys."""
    keys = {id(parameter): key for key, parameter in parameters.items()}
    return {key: parameters[key] for key in keys.values()}


def unattached(block: Block) -> dict[str, Parameter]:
    """The parameters, by name, that are no attribute of any block, and so have no path."""
    attached = {id(parameter) for parameter in block._collect_params_with_prefix().values()}
    return {key: parameter for key, parameter in block.collect_params().items() if id(parameter) not in attached}


def save(block: Block, filename: Any, deduplicate: bool) -> None:
    """Write the parameters under their attribute paths."""
    parameters = block._collect_params_with_prefix()
    if deduplicate:
        parameters = deduplicated(parameters)
    if left_out := unattached(block):
        warnings.warn(
            f"{', '.join(left_out)} will not be in {filename}, as save_parameters writes only parameters that are "
            "attributes of a block. Assign them with setattr(), or save with collect_params().save().",
            stacklevel=3,
        )
    write_named(filename, parameters)


@contextlib.contextmanager
def expecting(block: Block, values: Mapping[str, Any]) -> Iterator[None]:
    """For the length of a load, show each block that can learn its parameters from them the values under its path."""
    with contextlib.ExitStack() as stack:
        for path, inner in [("", block), *((f"{path}.", inner) for path, inner in descendants(block))]:
            if expect := getattr(type(inner), "_expecting", None):
                stack.enter_context(expect(inner, {k[len(path) :]: v for k, v in values.items() if k.startswith(path)}))
        yield


def keyed_like(block: Block, values: Mapping[str, Any]) -> Mapping[str, Parameter]:
    """The parameters under the scheme that fits most keys: paths, full names, or names less the block's prefix."""
    paths = block._collect_params_with_prefix() | {key: p for key, p in unattached(block).items() if key in values}
    names = dict(block.collect_params().items())
    short_names = {key.removeprefix(block.prefix): parameter for key, parameter in names.items()}
    return max(paths, names, short_names, key=lambda scheme: len(scheme.keys() & values.keys()))
