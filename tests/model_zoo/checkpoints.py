"""Seeded inputs and checkpoints, made alike for timm by ``scripts/record_timm.py`` and for the tests."""

import json
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

RECORDED = Path(__file__).with_name("timm.npz")
PUBLISHED = ("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k")
_THIN = {"layers": [1, 2, 1, 1], "channels": [8, 8, 16, 16]}
# The architecture and the model_args of each small checkpoint.
SMALL = {
    "basic": ("resnet18", _THIN),
    "bottleneck": ("resnet50", _THIN),
    "tiered": ("resnet26t", _THIN),
    "grouped": ("resnext50d_32x4d", _THIN | {"cardinality": 2, "base_width": 16}),
    "full": ("resnet18", {}),
}
# Only their arrays' names and shapes are recorded, as a checksum.
NAMED = "resnet10t resnet14t resnet34 resnet34d resnet50c resnet50s resnet101 resnet152 resnet200d".split()
NAMED += ["wide_resnet50_2", "resnext101_32x8d"]
PREPROCESSING = [
    {"input_size": (3, 12, 12), "crop_pct": 0.95, "interpolation": "bicubic", "crop_mode": "center"},
    {"input_size": (3, 8, 14), "crop_pct": 0.875, "interpolation": "bilinear", "crop_mode": "center"},
    {"input_size": (3, 12, 12), "crop_pct": 0.8, "interpolation": "bicubic", "crop_mode": "squash"},
]


def batch(size):
    return np.random.RandomState(0).standard_normal((2, 3, size, size)).astype("float32")


def photo():
    return np.random.RandomState(0).randint(0, 256, (37, 53, 3)).astype("uint8")


def checksum(shapes):
    kept = sorted((key, tuple(shape)) for key, shape in shapes.items() if "num_batches" not in key)
    return zlib.crc32(repr(kept).encode())


def seeded(key, shape):
    rng = np.random.RandomState(zlib.crc32(key.encode()))
    if key.endswith("num_batches_tracked"):
        return np.array(7)
    if len(shape) > 1:
        return (rng.uniform(-2, 2, shape) / np.sqrt(np.prod(shape[1:]))).astype("float32")
    return (rng.uniform(-0.3, 0.3, shape) + key.endswith(("weight", "running_var"))).astype("float32")


def write(folder, case, shapes=None, **changes):
    """Save a case of ``SMALL`` with five classes. Its arrays have ``shapes``, or those recorded from timm."""
    if shapes is None:
        shapes = json.loads(np.load(RECORDED)[f"{case} shapes"].item())
    architecture, model_args = SMALL[case]
    settings = {"input_size": [3, 32, 32], "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4], "crop_pct": 0.95}
    config = {"architecture": architecture, "num_classes": 5, "model_args": model_args, "pretrained_cfg": settings}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config | changes))
    save_file({key: seeded(key, shape) for key, shape in shapes.items()}, folder / "model.safetensors")
    return folder
