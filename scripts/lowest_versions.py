"""Print a pip constraint for each lower bound in ``pyproject.toml``, which pins the package to that version."""

import re
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parent.parent / "pyproject.toml"


def requirements() -> list[str]:
    """The required dependencies, and those of every extra."""
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    return project["dependencies"] + [each for extra in project["optional-dependencies"].values() for each in extra]


def pins() -> list[str]:
    """``name==version`` for each ``name>=version``."""
    bounds = (re.match(r"([\w.-]+)[^;]*?>=\s*([\w.]+)", each) for each in requirements())
    return sorted({f"{bound[1]}=={bound[2]}" for bound in bounds if bound})


if __name__ == "__main__":
    print(*pins(), sep="\n")
