"""Run the calls that arrive on stdin, one JSON line each, under whichever library ``import mxnet`` gives."""

from __future__ import annotations

import importlib.util
import json
import os
import socket
import sys
import traceback
from typing import Any, NoReturn


def _offline(*args: Any, **kwargs: Any) -> NoReturn:
    raise OSError("The comparison runs without a network.")


def main() -> None:
    # Some constructors download weights whatever their flags say.
    socket.getaddrinfo = socket.socket.connect = socket.socket.connect_ex = _offline
    # GluonCV refuses to load beside PyTorch 2.
    if importlib.util.find_spec("torch"):
        sys.modules["torch"] = None
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        path, arguments = json.loads(line)
        module, name = path.split(".")
        try:
            reply = getattr(importlib.import_module(f"scripts.zoo.{module}"), name)(*arguments)
        except Exception as error:
            print(path, arguments, traceback.format_exc(), flush=True)
            reply = {"error": f"{type(error).__name__}: {str(error).strip()[-300:]}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
