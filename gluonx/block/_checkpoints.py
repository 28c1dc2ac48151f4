"""MXNet's pair of files, a graph and the parameters of an epoch, which must never be paired wrongly."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path
from typing import Any

from .. import nd, symbol
from .._errors import OperatorError
from ..formats import atomic_write, name_of, replacing_pair
from ..symbol import with_subgraphs
from ._free_sizes import wiring


def write_checkpoint(
    prefix: Any, epoch: int, graph: symbol.Symbol | None, arrays: dict[str, Any], remove_amp_cast: bool
) -> tuple[str, str]:
    """Write ``prefix-symbol.json`` and the parameters of ``epoch``. If either fails, both stay as they were."""
    files = f"{os.fspath(prefix)}-symbol.json", f"{os.fspath(prefix)}-{epoch:04d}.params"
    if graph is None:
        nd.save(files[1], arrays)
    else:
        with replacing_pair(files[1], files[0]) as (weights, text):
            graph.save(text, remove_amp_cast)
            nd.save(weights, arrays)
            _keep_for_other_epochs(files[0], text, files[1])
    if own := own_graph(files[1]):
        own.unlink(missing_ok=True)
    return files


def _keep_for_other_epochs(old: str, new: str, written: str) -> None:
    """Give the epochs that were saved with another graph a copy of it, before it is replaced."""
    if not os.path.isfile(old) or (text := Path(old).read_bytes()) == Path(new).read_bytes():
        return
    pattern = re.escape(Path(old).name.removesuffix("symbol.json")) + r"\d{4,}\.params"
    others = [path for path in Path(old).parent.iterdir() if re.fullmatch(pattern, path.name) and path != Path(written)]
    with contextlib.suppress(OperatorError):  # it is no graph
        if others and _computation(symbol.load(old)) != _computation(symbol.load(new)):
            for path in (path for path in others if own_graph(path) is None):
                with atomic_write(_beside(path)) as file:
                    file.write(text)


def _computation(graph: symbol.Symbol) -> list[Any]:
    nodes = with_subgraphs(graph._heads)
    return [wiring(nodes), [node.options for node in nodes], graph.list_inputs(), len(graph)]


def _beside(param_file: Any) -> Path:
    return Path(f"{os.fspath(param_file).removesuffix('.params')}-symbol.json")


def own_graph(param_file: Any) -> Path | None:
    """The graph that was kept for an epoch's parameters when its prefix got another."""
    is_epoch = isinstance(param_file, str | os.PathLike) and re.search(r"-\d{4,}\.params$", os.fspath(param_file))
    return path if is_epoch and (path := _beside(param_file)).exists() else None


def check_pair(graph: symbol.Symbol, symbol_file: Any, param_file: Any) -> None:
    """Refuse parameters that are known to have been saved with another graph."""
    if (own := own_graph(param_file)) and _computation(symbol.load(own)) != _computation(graph):
        raise OperatorError(
            f"{name_of(param_file)} was saved with another graph than {name_of(symbol_file)}. Load it with '{own}'."
        )
