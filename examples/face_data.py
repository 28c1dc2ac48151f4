"""The face-embedding example's own data. Run on its own, it counts the images and identities of a data set."""

import argparse
import os

import numpy as np

from gluonx import image, recordio
from gluonx.gluon import data


def read(path):
    """A RecordIO file or a folder of folders as a data set, and the label at each position that has an image."""
    if os.path.isdir(path):
        dataset = data.vision.ImageFolderDataset(path)
        return dataset, {position: label for position, (_, label) in enumerate(dataset.items)}
    # InsightFace's files also have records with no image, and may have further labels after the identity.
    records = enumerate(map(recordio.unpack, data.RecordFileDataset(path)))
    labels = {position: int(np.ravel(header.label)[0]) for position, (header, encoded) in records if len(encoded) > 8}
    return data.vision.ImageRecordDataset(path), labels


def faces(path, size):
    """Training and test sets of ``(3, size, size)`` RGB images from 0 to 255, and the number of identities."""
    dataset, labels = read(path)
    identities = {label: number for number, label in enumerate(sorted(set(labels.values())))}

    def sample(position):
        pixels = image.imresize(dataset[position][0], size, size)
        return pixels.transpose((2, 0, 1)).astype("float32"), np.int32(identities[labels[position]])

    order = np.random.default_rng(0).permutation(list(labels)).tolist()
    held_out = min(len(order) // 5, 2000)
    training, testing = (data.SimpleDataset(part).transform(sample) for part in (order[held_out:], order[:held_out]))
    return training, testing, len(identities)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="a .rec file, or a folder with a folder of images for each identity")
    _, found = read(parser.parse_args().path)
    print(f"{len(found)} images of {len(set(found.values()))} identities")
