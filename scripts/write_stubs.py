"""Write the ``.pyi`` files that let editors complete the operators: ``python -m scripts.write_stubs``."""

import inspect
from pathlib import Path

import numpy as np

from gluonx import nd

MODULES = (nd._operators, nd.contrib, nd.image, nd.linalg, nd.random)
HEADER = "# Written by scripts/write_stubs.py.\nfrom typing import Any\n\n__all__ = {}\n\n"


def declaration(name, function):
    def shown(parameter):
        default = parameter.default
        if default is not parameter.empty and isinstance(default, (np.dtype, type)):
            default = np.dtype(default).name
        return parameter.replace(annotation=Text("Any"), default=default)

    parameters = [shown(parameter) for parameter in inspect.signature(function).parameters.values()]
    summary = (inspect.getdoc(function) or "").split("\n\n")[0].replace("\n", " ")
    return f'def {name}{inspect.Signature(parameters)} -> Any:\n    """{summary}"""\n\n'


class Text(str):
    def __repr__(self):
        return str(self)


def stubs():
    """The path and the text of each file."""
    for module in MODULES:
        body = "".join(declaration(name, getattr(module, name)) for name in module.__all__)
        yield Path(module.__file__).with_suffix(".pyi"), (HEADER.format(module.__all__) + body).rstrip() + "\n"


if __name__ == "__main__":
    for path, text in stubs():
        path.write_text(text)
