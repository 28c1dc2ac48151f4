"""List MXNet's public names in ``gluonx/compat/mxnet_names.txt``. Run it with MXNet 1.9.1 installed."""

import contextlib
import inspect
import sys
from pathlib import Path

import mxnet
import mxnet.contrib.amp
import mxnet.gluon.contrib.estimator

from tests.compat.signatures import arguments_of

TARGET = Path(__file__).parent.parent / "gluonx" / "compat" / "mxnet_names.txt"
SIGNATURES = Path(__file__).parent.parent / "tests" / "compat" / "gluon_signatures.txt"
CLASSES = (
    "ndarray.NDArray",
    "gluon.Block",
    "gluon.HybridBlock",
    "gluon.Parameter",
    "gluon.Trainer",
    "context.Context",
    "symbol.Symbol",
    "kvstore.KVStore",
)
# Generated copies of the operator lists, which would only repeat them.
SKIPPED = ("gen_", "_")
UNLISTED = ("numpy", "symbol.", "ndarray.numpy", "ndarray.op", "contrib.symbol", "contrib.ndarray")


def names_in(module):
    declared = getattr(module, "__all__", ())
    for name, value in vars(module).items():
        home = getattr(value, "__module__", None) or ""
        if not name.startswith("_") and not inspect.ismodule(value):  # noqa: SIM102
            if name in declared or (callable(value) and home.startswith(module.__name__)):
                yield name


def signatures():
    """Gluon's functions, classes and their own methods, each under its shortest path, with their arguments."""
    seen = set()
    for path, module in sorted(sys.modules.items()):
        for name in names_in(module) if path.startswith("mxnet.gluon") else ():
            value = getattr(module, name)
            if callable(value) and value not in seen:
                seen.add(value)
                members = vars(value).items() if inspect.isclass(value) else ()
                methods = {f".{key}": each for key, each in members if inspect.isfunction(each) and key[0] != "_"}
                for suffix, function in {"": value, **methods}.items():
                    with contextlib.suppress(ValueError):  # an exception's class has none
                        yield " ".join([f"{path[6:]}.{name}{suffix}", *arguments_of(function)])


def main():
    lines = []
    for name, module in sorted(sys.modules.items()):
        top, _, path = name.partition(".")
        if top == "mxnet" and not any(part.startswith(SKIPPED) for part in path.split(".")):
            lines.append(
                " ".join(["module", path or ".", *([] if path.startswith(UNLISTED) else sorted(names_in(module)))])
            )
    for path in CLASSES:
        home, _, name = path.partition(".")
        members = vars(getattr(getattr(mxnet, home), name))
        lines.append(" ".join(["class", path, *sorted(member for member in members if not member.startswith("_"))]))
    TARGET.write_text("\n".join(lines) + "\n")
    SIGNATURES.write_text("".join(f"{line}\n" for line in sorted(set(signatures()))))


if __name__ == "__main__":
    main()
