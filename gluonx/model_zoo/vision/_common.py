"""What the families share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ... import nn
from ..._errors import UsageError
from ...context import cpu
from .. import model_store
from .._hub import looks_like_source

CPU = cpu()
ROOT = model_store._ROOT


class Classifier(nn.HybridBlock):
    """``output(features(x))``: from images ``(batch, 3, height, width)`` to scores ``(batch, classes)``."""

    features: Any
    output: Any

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.output(self.features(x))


def filled(container: Any, layers: Iterable[Any]) -> Any:
    """``container`` with ``layers`` added. A generator's layers are made, and so named, in the container's scope."""
    with container.name_scope():
        container.add(*layers)
    return container


def sequence(*layers: Any) -> Any:
    """The layers in a container that adds nothing to their names."""
    return filled(nn.HybridSequential(prefix=""), layers)


def relu() -> Any:
    """A ReLU layer."""
    return nn.Activation("relu")


def spec_of(specs: Any, key: Any, argument: str) -> Any:
    """``specs[key]``, or an error that lists the keys."""
    if key not in specs:
        raise UsageError(f"{argument} must be one of {', '.join(map(repr, specs))}, not {key!r}.")
    return specs[key]


def names_checkpoint(pretrained: Any) -> bool:
    """Whether ``pretrained`` says which weights to load. A mere word, as from a command line, only says yes."""
    return looks_like_source(pretrained) or (isinstance(pretrained, str) and "." in pretrained)


def finished(net: Any, name: str, pretrained: Any, ctx: Any, root: Any) -> Any:
    """``net``, with the stored parameters of ``name`` if they were asked for."""
    if names_checkpoint(pretrained):
        raise UsageError(
            f"Cannot load '{pretrained}' into {name}: pretrained= takes timm's checkpoints only for the ResNet "
            "architecture. Pass True for MXNet's weights, or read a file with load_parameters()."
        )
    if pretrained:
        net.load_parameters(model_store.get_model_file(name, root), ctx=ctx)
    return net


def variant(name: str, getter: Callable[..., Any], *args: Any, **fixed: Any) -> Callable[..., Any]:
    """The public function ``name``, which is ``getter`` with its first arguments given."""

    def build(**kwargs: Any) -> Any:
        return getter(*args, **kwargs | fixed)

    build.__name__ = build.__qualname__ = name
    build.__module__ = getter.__module__
    call = f"{getter.__name__}({', '.join(map(repr, args))}, ...)"
    build.__doc__ = f"``{call}``. It takes ``pretrained``, ``ctx``, ``root`` and ``classes``."
    return build
