"""A function's arguments as words, for MXNet and gluonx alike."""

import inspect
import os


def arguments_of(function):
    def word(argument):
        default = argument.default
        if default is argument.empty:
            return str(argument.replace(annotation=argument.empty))
        if isinstance(default, str):
            default = default.replace(os.path.expanduser("~"), "~")
        plain = isinstance(default, (str, int, float, tuple, list, type, type(None)))
        text = repr(default) if plain else getattr(default, "__name__", type(default).__name__)
        return f"{argument.name}={text}".replace(" ", "")

    return [word(argument) for argument in inspect.signature(function).parameters.values()]
