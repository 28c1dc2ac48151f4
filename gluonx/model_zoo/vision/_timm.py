"""Loading timm's ResNet checkpoints."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ... import initializer
from ..._defaults import takes_device
from ..._errors import UsageError
from ...formats import read_arrays
from ...ops import whole
from ...parameter import as_contexts
from .._hub import Source
from ._common import CPU, ROOT
from ._preprocessing import Preprocessing
from ._timm_design import BY_DEPTH, design_of, section
from ._timm_resnet import TimmResNet


def _some(items: list[str]) -> str:
    return ", ".join(items[:3]) + (f" and {len(items) - 3} more" if len(items) > 3 else "")


class _Checkpoint:
    """What a checkpoint's config says. Its weights are fetched only by ``finish``."""

    def __init__(self, name: Any, root: Any) -> None:
        self.source = Source(name, None if root is ROOT else root)
        config = self.source.config()
        try:
            # Older files have no sections.
            self.settings = section(config, "pretrained_cfg") or config
            self.settings |= {key: config[key] for key in ("num_classes", "label_names") if key in config}
            self.preprocessing = Preprocessing._from(self.settings)
            self.design = design_of(config, self.preprocessing.input_size[0])
            classes = (self.settings | section(config, "model_args")).get("num_classes", 1000)
            self.classes = whole("num_classes", classes, 0)
        except ValueError as error:
            raise self.source.refusal(str(error)) from None
        self.architecture = config["architecture"]

    def classes_for(self, classes: int | None) -> int:
        """The size of the head to build."""
        if classes is None and not self.classes:
            raise self.source.refusal("it has no classifier. Pass classes= for a new one.")
        try:
            return whole("classes", self.classes if classes is None else classes)
        except ValueError as error:
            raise UsageError(str(error)) from None

    def _values(self) -> dict[str, Any]:
        """The file's arrays under the keys here, if they are exactly those of the architecture."""
        path = self.source.weights()
        arrays, names = read_arrays(path)
        found = {key: x for key, x in zip(names, arrays, strict=False) if not key.endswith(".num_batches_tracked")}
        wanted = TimmResNet(self.design, self.classes, prefix="")._by_timm_name()
        if not self.classes:
            del wanted["fc.weight"], wanted["fc.bias"]
        problems = {
            "missing": [key for key in wanted if key not in found],
            "extra": [key for key in found if key not in wanted],
            "of another shape": [
                f"{key} is {found[key].shape} and not {parameter.shape}"
                for key, (_, parameter) in wanted.items()
                if key in found and found[key].shape != parameter.shape
            ],
            "not floating point": [key for key, x in found.items() if x.dtype.kind in "iub"],
        }
        if any(problems.values()):
            lines = "".join(f"\n  {kind}: {_some(keys)}" for kind, keys in problems.items() if keys)
            raise self.source.refusal(
                f"the arrays in {path.name} differ from the architecture in its config.json, {self.architecture} with "
                f"{self.classes} classes:{lines}"
            )
        return {key: found[name] for name, (key, _) in wanted.items()}

    def finish(self, net: Any, pretrained: bool, ctx: Any) -> Any:
        """``net`` with the preprocessing, and the weights if ``pretrained``. A head of another size starts afresh."""
        net.preprocessing, net.pretrained_cfg = self.preprocessing, self.settings
        if pretrained:
            contexts, values = as_contexts(ctx), self._values()
            fresh = net.output.weight.shape[0] != self.classes
            if fresh:
                values = {key: x for key, x in values.items() if not key.startswith("output.")}
                net.output.initialize(initializer.Xavier(), contexts)
            net.load_dict(values, contexts, allow_missing=fresh, cast_dtype=True)
        return net


@takes_device
def get_timm_model(
    name: Any, pretrained: bool = True, ctx: Any = CPU, root: Any = ROOT, classes: int | None = None, **kwargs: Any
) -> Any:
    """The network of the checkpoint ``name``."""
    if unknown := sorted(kwargs.keys() - {"prefix", "params"}):
        raise TypeError(f"A timm checkpoint takes pretrained, ctx, root, classes, prefix and params, not {unknown[0]}.")
    if not isinstance(pretrained, (bool, int)):
        raise UsageError(
            f"'{name}' names the weights already, so pretrained must be True or False, not {pretrained!r}."
        )
    checkpoint = _Checkpoint(name, root)
    return checkpoint.finish(TimmResNet(checkpoint.design, checkpoint.classes_for(classes), **kwargs), pretrained, ctx)


def load_resnet(
    build: Callable[..., Any], version: int, depth: int, name: Any, ctx: Any, root: Any, **kwargs: Any
) -> Any:
    """Gluon's ResNet, from ``build(**kwargs)``, with the checkpoint ``name`` if that is the very same network."""
    checkpoint = _Checkpoint(name, root)
    own, other = BY_DEPTH[depth]._asdict(), checkpoint.design._asdict()
    differences = [f"it has {key}={other[key]!r} and not {own[key]!r}" for key in own if own[key] != other[key]]
    if version == 2:
        differences.append("Gluon's V2 normalizes before each convolution, and timm after")
    elif own["bottleneck"] and other["bottleneck"]:
        differences.append("its bottlenecks stride in the 3x3 convolution, and Gluon's in the first 1x1, with biases")
    if kwargs.get("thumbnail"):
        differences.append("thumbnail=True changes the stem")
    if differences:
        raise checkpoint.source.refusal(
            f"its architecture, timm's {checkpoint.architecture}, differs from resnet{depth}_v{version}: "
            f"{'; '.join(differences)}. get_model({checkpoint.source.name!r}) builds the right network."
        )
    return checkpoint.finish(build(**kwargs | {"classes": checkpoint.classes_for(kwargs.get("classes"))}), True, ctx)
