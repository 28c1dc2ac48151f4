"""List what ``from mxnet.x import *`` brings in ``gluonx/compat/mxnet_stars.txt``. Run it with MXNet 1.9.1.

A line has a module's path and its names. One that is defined elsewhere is ``name=module`` or ``name=module:name``.
"""

import inspect
import sys
from pathlib import Path

import mxnet
import mxnet.contrib.amp
import mxnet.gluon.contrib.estimator

FOLDER = Path(__file__).parent.parent / "gluonx" / "compat"
# Every environment that has gluonx has these.
PRESENT = {"mxnet", "numpy", *sys.stdlib_module_names} - {"__future__", "distutils", "imp"}


def entry(module, name):
    value = getattr(module, name)
    if inspect.ismodule(value):
        home, source = value.__name__, value.__name__
    else:
        home = "mxnet.base" if getattr(mxnet.base, name, None) is value else getattr(value, "__module__", None) or ""
        if not home or (f"{home}.".startswith(f"{module.__name__}.") and module is not mxnet):
            return name
        source = f"{home}:{getattr(value, '__name__', name) if home != 'mxnet.base' else name}"
    return f"{name}={source}" if home.partition(".")[0] in PRESENT else None


def main():
    paths = [line.split()[1] for line in (FOLDER / "mxnet_names.txt").read_text().splitlines() if line[:6] == "module"]
    lines = []
    for path in sorted(paths, key=lambda path: (path.count(".") * (path != "."), path)):
        module = sys.modules[f"mxnet.{path}".rstrip(".")]
        if "numpy" not in path:
            names = [
                name for name in getattr(module, "__all__", vars(module)) if name[0] != "_" and hasattr(module, name)
            ]
            lines.append(" ".join([path, *filter(None, (entry(module, name) for name in sorted(set(names))))]))
    (FOLDER / "mxnet_stars.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
