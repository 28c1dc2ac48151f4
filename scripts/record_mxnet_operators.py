"""List the operators that MXNet's graphs may hold in ``gluonx/symbol/mxnet_operators.txt``. Run it with MXNet 1.9.1.

A line has an operator's names, the one that files use first, and then its options. A required one ends in ``!``.
"""

import ctypes
from pathlib import Path

from mxnet import base

TARGET = Path(__file__).parent.parent / "gluonx" / "symbol" / "mxnet_operators.txt"
SKIPPED = ("_backward", "_np", "_sparse", "_sg_", "_contrib_backward", "_broadcast_backward")


def describe(name):
    """The operator's own name and its options."""
    handle, count = ctypes.c_void_p(), ctypes.c_uint()
    own, summary, counted, result = (ctypes.c_char_p() for _ in range(4))
    names, types, texts = (ctypes.POINTER(ctypes.c_char_p)() for _ in range(3))
    base.check_call(base._LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)))
    outputs = map(ctypes.byref, (own, summary, count, names, types, texts, counted, result))
    base.check_call(base._LIB.MXSymbolGetAtomicSymbolInfo(handle, *outputs))
    arguments = [(names[i].decode(), types[i].decode()) for i in range(count.value)]
    options = {name + "!" * kind.endswith("required") for name, kind in arguments if "Symbol" not in kind}
    if own.value == b"_linspace":  # which describes itself with the options of _arange
        options |= {"num!", "endpoint"}
    if counted.value:
        options = options - {counted.value.decode()} | {counted.value.decode() + "!"}
    return own.value.decode(), sorted(options)


def main():
    found = {}
    for name in sorted(all_names()):
        if not name.startswith(SKIPPED) or name == "_sparse_retain":  # the others are second names
            own, options = describe(name)
            found.setdefault(own, ({own: None}, options))[0][name] = None
    lines = [" ".join([",".join(names), *options]) for _, (names, options) in sorted(found.items())]
    TARGET.write_text("\n".join(lines) + "\n")


def all_names():
    count, names = ctypes.c_uint(), ctypes.POINTER(ctypes.c_char_p)()
    base.check_call(base._LIB.MXListAllOpNames(ctypes.byref(count), ctypes.byref(names)))
    return [names[i].decode() for i in range(count.value)]


if __name__ == "__main__":
    main()
