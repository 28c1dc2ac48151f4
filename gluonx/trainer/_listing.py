"""Which parameters a Trainer has, and where they are."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .._errors import UsageError
from ..context import Context
from ..parameter import Forthcoming, Parameter, ParameterDict


def distinct_parameters(params: Any) -> dict[str, Parameter]:
    """Each Parameter object once, in the order given, under a name of its own."""
    if isinstance(params, (ParameterDict, Mapping)):
        pairs = list(params.items())
    elif isinstance(params, Iterable) and not isinstance(params, (str, set, frozenset)):
        pairs = [(getattr(param, "name", ""), param) for param in params]
    else:
        raise ValueError(
            f"A Trainer takes a list or dict of Parameters, such as net.collect_params(), not {type(params).__name__}."
        )
    named: dict[str, Parameter] = {}
    seen = set()
    for key, param in (member for pair in pairs for member in _members(*pair)):
        if not isinstance(param, Parameter):
            raise ValueError(f"A Trainer takes a list or dict of Parameters, but one is a {type(param).__name__}.")
        if id(param) not in seen:
            seen.add(id(param))
            name, repeats = str(key), 0
            while name in named:
                repeats += 1
                name = f"{key}_{repeats}"
            named[name] = param
    return named


def _members(key: Any, param: Any) -> list[tuple[Any, Any]]:
    if isinstance(param, Forthcoming) and param.members is not None:
        return [(member.name, member) for member in param.members]
    return [(key, param)]


def _held_by_collector(params: Any) -> tuple[Any, dict[str, Parameter]]:
    block = params._block if isinstance(params, ParameterDict) else None
    return block, {} if block is None else block._all_params()


def paths_of(params: Any, listed: list[Parameter]) -> list[str] | None:
    """The path of each of ``listed`` in the block that collected it, if all have one of their own."""
    if paths := paths_in(_held_by_collector(params)[1], listed):
        return paths
    blocks = [known and known() for known, _ in (param._collector for param in listed)]
    if any(block is None for block in blocks):
        return None
    held: dict[str, Parameter] = {}
    for block in {id(block): block for block in blocks}.values():
        held |= block._all_params()
    return paths_in(held, listed)


def paths_in(known: Mapping[str, Parameter], listed: list[Parameter]) -> list[str] | None:
    """The key of each of ``listed``, if all are ``known``."""
    paths = {id(param): path for path, param in known.items()}
    return [paths[id(param)] for param in listed] if all(id(param) in paths for param in listed) else None


def passed_over(params: Any) -> list[tuple[str, Parameter]]:
    """The parameters, with their paths, that the block which collected ``params`` holds but can never collect."""
    block, held = _held_by_collector(params)
    collected: set[int] = set()
    if block is not None:
        block.apply(lambda each: collected.update(map(id, (*each.params.values(), *each._reg_params.values()))))
    return [(path, param) for path, param in held.items() if id(param) not in collected]


def common_contexts(params: Iterable[Parameter]) -> list[Context]:
    """The contexts of the parameters, which must be the same for all."""
    contexts: list[Context] = []
    for param in params:
        own = param.list_ctx()
        if contexts and own != contexts:
            raise UsageError(
                f"A Trainer's parameters must share their contexts, but '{param.name}' is on {own} and those before "
                f"it are on {contexts}. Move them with reset_ctx, or give each group its own Trainer."
            )
        contexts = own
    return contexts
