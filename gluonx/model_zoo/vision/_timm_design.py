"""Which ResNet a timm ``config.json`` describes. Whatever is not understood is refused, with a ``ValueError``."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...ops import one_of, whole
from ...ops.attention import probability


class Design(NamedTuple):
    """The settings of a ResNet that can be built, under timm's names."""

    bottleneck: bool
    layers: tuple[int, ...]
    channels: tuple[int, ...] = (64, 128, 256, 512)
    cardinality: int = 1
    base_width: int = 64
    stem_type: str = ""
    stem_width: int = 64
    avg_down: bool = False
    in_chans: int = 3
    drop_rate: float = 0
    drop_path_rate: float = 0
    drop_block_rate: float = 0


BY_DEPTH = {
    10: Design(False, (1, 1, 1, 1)),
    14: Design(True, (1, 1, 1, 1)),
    18: Design(False, (2, 2, 2, 2)),
    26: Design(True, (2, 2, 2, 2)),
    34: Design(False, (3, 4, 6, 3)),
    50: Design(True, (3, 4, 6, 3)),
    101: Design(True, (3, 4, 23, 3)),
    152: Design(True, (3, 8, 36, 3)),
    200: Design(True, (3, 24, 36, 3)),
}
_BY_LETTER: dict[str, dict[str, Any]] = {
    "": {},
    "c": {"stem_type": "deep", "stem_width": 32},
    "d": {"stem_type": "deep", "stem_width": 32, "avg_down": True},
    "s": {"stem_type": "deep"},
    "t": {"stem_type": "deep_tiered", "stem_width": 32, "avg_down": True},
}
_SIZE = r"(?P<depth>\d+)(?P<letter>[cdst]?)"
_NAMES = (f"resnet{_SIZE}", f"(?P<wide>wide_)resnet{_SIZE}_2", rf"resnext{_SIZE}_(?P<groups>\d+)x(?P<width>\d+)d")
_FOREIGN = {
    r"^(legacy_)?se(res)?ne|^resnetrs": "squeeze-and-excitation",
    r"^eca": "channel attention",
    r"resne.*_gn": "group normalization",
    r"resne(t|xt)(blur|aa)": "antialiased downsampling",
    r"^resnetv2": "pre-activation units",
}
# The only values of timm's other arguments that give the network that is built here.
_FIXED: dict[str, tuple[Any, ...]] = {
    "output_stride": (32,),
    "global_pool": ("avg",),
    "replace_stem_pool": (False,),
    "block_reduce_first": (1,),
    "down_kernel_size": (1,),
    "act_layer": ("relu",),
    "norm_layer": ("batchnorm", "batchnorm2d"),
    "aa_layer": (None,),
    "block_args": (None, {}),
    "features_only": (False,),
    "zero_init_last": (True, False),
}
_MOST_UNITS = 1000


def _named(architecture: str) -> Design:
    found = next(filter(None, (re.fullmatch(pattern, architecture) for pattern in _NAMES)), None)
    if found is None or int(found["depth"]) not in BY_DEPTH:
        features = [feature for pattern, feature in _FOREIGN.items() if re.search(pattern, architecture)]
        cause = f"has {' and '.join(features)}" if features else "the zoo lacks"
        raise ValueError(
            f"its architecture is {architecture!r}, which {cause}. The zoo builds timm's resnet, wide_resnet and "
            f"resnext, plain or in the forms c, d, s and t, at depths {', '.join(map(str, BY_DEPTH))}."
        )
    parts = found.groupdict()
    design = BY_DEPTH[int(parts["depth"])]._replace(**_BY_LETTER[parts["letter"]])
    if "groups" in parts:
        return design._replace(cardinality=int(parts["groups"]), base_width=int(parts["width"]))
    return design._replace(base_width=128) if "wide" in parts else design


def _setting(name: str, value: Any) -> Any:
    if name in ("layers", "channels"):
        if not isinstance(value, list) or len(value) != 4:
            raise ValueError(f"{name} must be four numbers, not {value!r}.")
        return tuple(whole(f"each of {name}", each) for each in value)
    if name in ("stem_type", "avg_down"):
        one_of(name, value, ("", "deep", "deep_tiered") if name == "stem_type" else (False, True))
        return value
    return probability(name, value or 0) if name.startswith("drop_") else whole(name, value)


def section(config: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The object under ``name``, which may be absent."""
    if not isinstance(found := config.get(name) or {}, dict):
        raise ValueError(f"{name} must be a JSON object, not {found!r}.")
    return found


def design_of(config: Mapping[str, Any], in_chans: int) -> Design:
    """The network of a config whose images have ``in_chans`` channels."""
    if not isinstance(config.get("architecture"), str):
        other = f" It is for transformers' {config['architectures']}." if "architectures" in config else ""
        raise ValueError(
            f"it is not a timm checkpoint, as its config.json names no 'architecture'.{other} "
            "The zoo loads timm's ResNets, such as 'timm/resnet50.a1_in1k'."
        )
    design = _named(config["architecture"].partition(".")[0])._replace(in_chans=in_chans)
    for name, value in ({"global_pool": config.get("global_pool", "avg")} | section(config, "model_args")).items():
        if name in Design._fields[1:]:
            design = design._replace(**{name: _setting(name, value)})
        elif name != "num_classes" and value not in _FIXED.get(name, ()):
            built = f"only {name}={_FIXED[name][0]!r}" if name in _FIXED else "no such option"
            raise ValueError(f"its config.json sets {name}={value!r}, and the zoo's ResNet has {built}.")
    if not design.bottleneck and (design.cardinality, design.base_width) != (1, 64):
        raise ValueError("its config.json sets cardinality or base_width, which only bottleneck units have.")
    if sum(design.layers) > _MOST_UNITS:
        raise ValueError(f"its config.json sets layers={design.layers}, and the most is {_MOST_UNITS} in all.")
    return design
