"""GluonCV models trained on two contexts, as its scripts train them. MXNet goes first, and saves the first weights."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gluoncv
import mxnet as mx
import numpy as np
from gluoncv.model_zoo.yolo.yolo_target import YOLOV3PrefetchTargetGenerator
from mxnet import autograd, gluon

from . import weights

STEPS = 6
BATCH = 4
SIZE = 96
# Fast-SCNN does not pass `norm_kwargs` to every layer, and without a count MXNet would not synchronize.
SYNCED = functools.partial(gluon.contrib.nn.SyncBatchNorm, num_devices=2)


def _segmentation(rng: np.random.Generator, images: Any) -> tuple[list[Any], Callable[..., Any]]:
    # Patches of 16 pixels, of which those labelled -1 are ignored.
    labels = rng.integers(-1, 19, (BATCH, SIZE // 16, SIZE // 16)).repeat(16, 1).repeat(16, 2)
    criterion = gluoncv.loss.MixSoftmaxCrossEntropyLoss(aux=True)
    return [images, mx.nd.array(labels)], lambda net, x, y: [criterion(*net(x), y)]


def _detection(rng: np.random.Generator, images: Any, net: Any) -> tuple[list[Any], Callable[..., Any]]:
    corners = rng.uniform(0, SIZE / 2, (BATCH, 3, 2))
    boxes = mx.nd.array(np.concatenate([corners, corners + rng.uniform(8, SIZE / 2, corners.shape)], axis=2))
    classes = mx.nd.array(rng.integers(0, 20, (BATCH, 3, 1)))
    with autograd.train_mode():
        _, anchors, offsets, features, *_ = net(images)
    targets = YOLOV3PrefetchTargetGenerator(20)(images, features, anchors, offsets, boxes, classes, None)
    return [images, boxes, *targets], lambda net, *batch: list(net(*batch))


def _without_dropout(block: Any) -> None:
    # The two libraries draw different masks.
    if isinstance(block, gluon.nn.Dropout):
        block._rate = 0


def losses(task: str, folder: str) -> dict[str, Any]:
    """Each step's losses, a mean over the batch for each of their terms."""
    rng = np.random.default_rng(0)
    images = mx.nd.array(rng.normal(size=(BATCH, 3, SIZE, SIZE)))
    if task == "segmentation":
        model, options, rate = "fastscnn_citys", {"crop_size": SIZE, "norm_layer": SYNCED}, 0.01
    else:
        model, options, rate = "yolo3_mobilenet0.25_voc", {"pretrained_base": False}, 1e-4
    net = gluoncv.model_zoo.get_model(model, **options)
    net.apply(_without_dropout)
    file = Path(folder, "weights.params")
    if not file.exists():
        weights.randomize(net, [images])
        net.save_parameters(str(file))
    net.load_parameters(str(file))
    net.hybridize()
    batch, forward = _segmentation(rng, images) if task == "segmentation" else _detection(rng, images, net)
    net.hybridize()  # MXNet keeps one graph, which making the targets has fixed.
    contexts = [mx.cpu(0), mx.cpu(1)]
    net.collect_params().reset_ctx(contexts)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": rate, "momentum": 0.9, "wd": 1e-4})
    shards = list(zip(*(gluon.utils.split_and_load(array, contexts) for array in batch), strict=True))
    history = []
    for _ in range(STEPS):
        with autograd.record():
            terms = [forward(net, *shard) for shard in shards]
            autograd.backward([sum(shard) for shard in terms])
        trainer.step(BATCH)
        history.append(np.mean([[term.asnumpy().mean() for term in shard] for shard in terms], axis=0).tolist())
    return {"model": model, "losses": history}
