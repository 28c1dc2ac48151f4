"""Write ``docs/coverage.md``: which of MXNet's public names gluonx has."""

import functools
import sys
from pathlib import Path

import gluonx
from gluonx.compat._missing import is_supported, mxnet_names

TARGET = Path(__file__).parent.parent / "docs" / "coverage.md"
TOPS = "gluon autograd ndarray initializer optimizer lr_scheduler metric image io recordio model symbol".split()


def page():
    modules, classes = mxnet_names()
    lines = ["# MXNet's names\n"]
    lines += ["Every public name of these parts of MXNet 1.9.1. `python -m scripts.write_coverage` writes this page.\n"]
    lines += ["| Module or class | Supported | Not supported |", "|---|---|---|"]
    for path, names in sorted((modules | classes).items()):
        parts = path.split(".")
        outer = {name for end in range(1, len(parts)) for name in modules.get(".".join(parts[:end]), ())}
        if path in modules and outer.issuperset(names):
            continue  # only the file in which MXNet defined them
        if parts[0] in TOPS and names:
            home = functools.reduce(getattr, parts, gluonx) if path in classes else sys.modules[f"gluonx.{path}"]
            cells = (
                " ".join(f"`{name}`" for name in names if is_supported(home, name) == kind) for kind in (True, False)
            )
            lines.append(f"| `{path}` | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TARGET.write_text(page())
