"""Record what timm computes, for tests/model_zoo/test_timm.py: ``python -m scripts.record_timm``.

It needs torch and timm, and downloads two checkpoints. It does not use gluonx.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from tests.model_zoo import checkpoints


def shapes_of(model):
    return {key: tuple(value.shape) for key, value in model.state_dict().items()}


def logits(source, size):
    with torch.no_grad():
        return timm.create_model(source, pretrained=True).eval()(torch.from_numpy(checkpoints.batch(size))).numpy()


def main():
    recorded = {"versions": f"torch {torch.__version__}, timm {timm.__version__}"}
    for name in checkpoints.PUBLISHED:
        recorded[name] = logits(f"hf-hub:{name}", 224)
    for case, (architecture, model_args) in checkpoints.SMALL.items():
        shapes = shapes_of(timm.create_model(architecture, num_classes=5, **model_args))
        with tempfile.TemporaryDirectory() as folder:
            recorded[case] = logits(f"local-dir:{checkpoints.write(Path(folder), case, shapes)}", 35)
        recorded[f"{case} shapes"] = json.dumps(shapes)
    for architecture in checkpoints.NAMED:
        with torch.device("meta"):
            recorded[architecture] = checkpoints.checksum(shapes_of(timm.create_model(architecture)))
    for number, settings in enumerate(checkpoints.PREPROCESSING):
        recorded[f"photo {number}"] = timm.data.create_transform(**settings)(Image.fromarray(checkpoints.photo()))
    np.savez_compressed(checkpoints.RECORDED, **recorded)


if __name__ == "__main__":
    main()
