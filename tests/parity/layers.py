"""Parity cases for the layers of ``gluon.nn``, named by their arguments."""

from .harness import layer


def nn(name, *args, x, train=True, grad=True, tolerance=3e-5, **kwargs):
    """A case for ``gluon.nn.<name>(*args, **kwargs)`` called on ``x``."""
    words = [f"nn.{name}", *map(str, args), *(f"{key}={value}" for key, value in kwargs.items())]
    label = "-".join(words if train else [*words, "predict"]).replace(" ", "")

    def build(mx):
        return getattr(mx.gluon.nn, name)(*args, **kwargs)

    return layer(label, build, x, train=train, grad=grad, tolerance=tolerance)
