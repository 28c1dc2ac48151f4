"""Run the cases under whichever library ``import mxnet`` gives, and write a JSON line for each."""

from __future__ import annotations

import fnmatch
import importlib
import inspect
import json
import socket
import sys
import time
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy
from mxnet import np, npx

CHAPTERS = ("basics", "vision", "text", "others")


def _go_offline() -> None:
    connect = socket.socket.connect

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise OSError("The comparison runs without a network.")

    # MXNet's loader gets its workers' memory through a Unix socket.
    socket.socket.connect = lambda self, to: connect(self, to) if self.family == socket.AF_UNIX else refuse()
    socket.getaddrinfo = socket.socket.connect_ex = refuse


def described(result: Any) -> Iterator[tuple[str, Any]]:
    """Each array, number and string in nested lists, with its class, shape and dtype."""
    if isinstance(result, list | tuple):
        for item in result:
            yield from described(item)
    elif isinstance(result, str):
        yield "text", result
    elif hasattr(result, "asnumpy"):
        kind = f"{'np' if isinstance(result, np.ndarray) else 'nd'} {result.shape} {numpy.dtype(result.dtype)}"
        yield kind, result.asnumpy().astype(float).ravel().tolist()
    else:
        yield f"host {numpy.shape(result)}", numpy.asarray(result, float).ravel().tolist()


def main() -> None:
    _go_offline()
    npx.set_np()
    from .rig import repeatable

    journal, *patterns = sys.argv[1:]
    for chapter in CHAPTERS:
        module = importlib.import_module(f"{__package__}.{chapter}")
        for name, case in vars(module).items():
            title = f"{chapter}.{name}"
            is_case = inspect.isgeneratorfunction(case) and case.__module__ == module.__name__
            if not is_case or not any(fnmatch.fnmatch(title, pattern) for pattern in patterns):
                continue
            start = time.process_time()
            try:
                with repeatable():
                    result = {"values": [each for given in case() for each in described(given)]}
            except Exception as error:
                traceback.print_exc()
                result = {"error": f"{type(error).__name__}: {str(error).strip()[-200:]}"}
            print(f"{title} took {time.process_time() - start:.1f} CPU seconds", flush=True)
            with open(journal, "a") as file:
                print(json.dumps([title, result]), file=file)


if __name__ == "__main__":
    main()
