"""Fine-tune one of timm's pretrained ResNets on a folder of images, and save it.

By default it learns from 500 of scikit-learn's digits. The weights come from the Hugging Face Hub or from a folder.
"""

import argparse
import dataclasses
import tempfile
from pathlib import Path

import numpy as np
from language_model import positive
from PIL import Image
from tqdm import tqdm

import gluonx as mx
from gluonx import autograd, gluon
from gluonx.model_zoo import vision


def write_digits(folder):
    from sklearn.datasets import load_digits

    digits = load_digits()
    for number, (image, label) in enumerate(zip(digits.images[:500], digits.target, strict=False)):
        (folder / str(label)).mkdir(exist_ok=True)
        Image.fromarray((image * 255 / 16).astype("uint8")).save(folder / f"{label}/{number}.png")
    return folder


def split(images, share):
    """The positions of the images to train on, and of those to hold out: that share of each class."""
    labels = np.array([label for _, label in images.items])
    training, held_out, shuffler = [], [], np.random.default_rng(0)
    for label in np.unique(labels):
        positions = shuffler.permutation(np.flatnonzero(labels == label)).tolist()
        count = min(max(round(share * len(positions)), 1), len(positions) - 1)
        held_out += positions[:count]
        training += positions[count:]
    if len(set(labels)) < 2 or not held_out:
        raise SystemExit(
            "--data needs a folder of JPEG or PNG files for each of two or more classes, with a few in each."
        )
    return training, held_out


def accuracy(net, batches, ctx):
    metric = mx.metric.Accuracy()
    for x, y in batches:
        metric.update(y, net(x.as_in_context(ctx)))
    return metric.get()[1]


def finetune(folder, size, options):
    images = gluon.data.vision.ImageFolderDataset(folder)
    training, held_out = split(images, options.held_out)
    print(f"{len(images.synsets)} classes, {len(training)} images to train on and {len(held_out)} held out")

    mx.random.seed(0)
    np.random.seed(0)
    ctx = mx.gpu() if mx.num_gpus() else mx.cpu()
    net = vision.get_model(options.model, classes=len(images.synsets), ctx=ctx)
    net.output.collect_params().setattr("lr_mult", 10)  # the head starts from nothing
    net.hybridize()
    prepare = dataclasses.replace(net.preprocessing, input_size=(3, size, size)) if size else net.preprocessing
    samples = images.transform_first(prepare)
    training, held_out = (
        gluon.data.SimpleDataset(part).transform(samples.__getitem__) for part in (training, held_out)
    )
    batch_size = min(options.batch_size, len(training))
    training = gluon.data.DataLoader(training, batch_size, shuffle=True, last_batch="discard")
    held_out = gluon.data.DataLoader(held_out, batch_size)

    schedule = mx.lr_scheduler.CosineScheduler(options.epochs * len(training), base_lr=options.lr)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": options.lr, "lr_scheduler": schedule})
    loss_fn = gluon.loss.SoftmaxCrossEntropyLoss()
    for epoch in range(1, options.epochs + 1):
        total = 0
        for x, y in tqdm(training, leave=False, disable=None):
            with autograd.record():
                loss = loss_fn(net(x.as_in_context(ctx)), y.as_in_context(ctx))
            loss.backward()
            trainer.step(batch_size)
            total += loss.mean().asscalar()
        print(f"epoch {epoch}: loss {total / len(training):.3f}, held-out accuracy {accuracy(net, held_out, ctx):.2%}")

    names = options.save.with_suffix(".classes.txt")
    net.save_parameters(options.save)
    names.write_text("".join(f"{name}\n" for name in images.synsets), "utf-8", errors="replace")
    reloaded = vision.get_model(options.model, classes=len(images.synsets), pretrained=False)
    reloaded.load_parameters(options.save, ctx)
    reloaded.hybridize()
    print(f"wrote {options.save} and {names}; after reloading: {accuracy(reloaded, held_out, ctx):.2%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with a folder of images for each class")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a name on the Hub, or a folder")
    parser.add_argument("--size", type=positive, help="the images' side; default: the model's, or 64 for the digits")
    parser.add_argument("--held-out", type=float, default=0.2, help="the share of each class that is not trained on")
    parser.add_argument("--epochs", type=positive, default=5)
    parser.add_argument("--batch-size", type=positive, default=32)
    parser.add_argument("--lr", type=float, default=0.001)
    parser.add_argument("--save", type=Path, default=Path("finetuned.safetensors"), help="default: %(default)s")
    options = parser.parse_args()
    if not 0 < options.held_out < 1:
        parser.error(f"--held-out must be between 0 and 1, not {options.held_out}")
    if options.save.is_dir() or not options.save.parent.is_dir():
        parser.error(f"--save must name a file in a folder that exists, not {options.save}")
    try:
        if options.data:
            finetune(options.data, options.size, options)
        else:
            with tempfile.TemporaryDirectory() as scratch:
                finetune(write_digits(Path(scratch)), options.size or 64, options)
    except (ImportError, OSError, ValueError) as error:  # these name the library, folder, image or checkpoint
        raise SystemExit(error) from None


if __name__ == "__main__":
    main()
