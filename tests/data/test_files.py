"""The data sets that are read from files. Downloads come from a folder."""

import gzip
import hashlib
import io
import struct
import tarfile
import zipfile
from collections import Counter

import numpy as np
import pytest
from gluonx.gluon.contrib.data.text import WikiText2, WikiText103
from gluonx.gluon.data import DataLoader, vision
from PIL import Image

from gluonx.contrib.text.utils import count_tokens_from_str
from gluonx.contrib.text.vocab import Vocabulary

pytestmark = pytest.mark.filterwarnings("ignore:.*is not the published")
DIGITS = np.random.default_rng(0).integers(0, 256, (3, 28, 28), "uint8")
IMAGES = struct.pack(">4I", 0x803, 3, 28, 28) + DIGITS.tobytes()
LABELS = struct.pack(">2I", 0x801, 3) + bytes([7, 0, 9])


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("MXNET_GLUON_REPO", (tmp_path / "mirror").as_uri())
    return tmp_path / "mirror" / "gluon" / "dataset"


def publish(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path.name, hashlib.sha1(content).hexdigest()


def test_mnist_from_local_files(tmp_path):
    publish(tmp_path / "t10k-images-idx3-ubyte.gz", gzip.compress(IMAGES))
    publish(tmp_path / "t10k-labels-idx1-ubyte", LABELS)
    with pytest.warns(UserWarning, match="not the published mnist"):
        dataset = vision.MNIST(tmp_path, train=False)
    [(images, labels)] = DataLoader(dataset, 3)
    np.testing.assert_array_equal(images.asnumpy(), DIGITS[..., None], strict=True)
    np.testing.assert_array_equal(labels.asnumpy(), np.array([7, 0, 9], "int32"), strict=True)
    assert vision.FashionMNIST(tmp_path, False, lambda x, y: (x.shape, y + 1))[2] == ((28, 28, 1), 10)


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", gzip.compress(IMAGES)[:99], IMAGES[:-1]], ids=len)
def test_a_damaged_mnist_file_is_named(tmp_path, content):
    publish(tmp_path / "train-images-idx3-ubyte.gz", content)
    publish(tmp_path / "train-labels-idx1-ubyte", LABELS)
    with pytest.raises(ValueError, match=r"train-images.*Delete it"):
        vision.MNIST(tmp_path)


def test_fashion_mnist_downloads_and_does_not_mistake_mnists_files_for_its_own(tmp_path, mirror, monkeypatch):
    for kind, labels in [(vision.MNIST, LABELS), (vision.FashionMNIST, LABELS[:-1] + b"\1")]:
        folder = mirror / kind._namespace
        monkeypatch.setattr(kind, "_train_data", publish(folder / "images.gz", gzip.compress(IMAGES)))
        monkeypatch.setattr(kind, "_train_label", publish(folder / "labels.gz", gzip.compress(labels)))
    assert [kind(tmp_path / "new" / "root")[2][1] for kind in (vision.MNIST, vision.FashionMNIST)] == [9, 1]


def test_cifar_takes_only_its_own_files_from_the_archive(tmp_path, mirror, monkeypatch):
    planes = np.random.default_rng(0).integers(0, 256, (3, 32, 32), "uint8")
    record, archive = bytes([4, 77]) + planes.tobytes(), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name in ("../escaped", "cifar-100-binary/test.bin"):
            member = tarfile.TarInfo(name)
            member.size = len(record)
            tar.addfile(member, io.BytesIO(record))
    monkeypatch.setattr(vision.CIFAR100, "_archive_file", publish(mirror / "cifar100/c.tar.gz", archive.getvalue()))
    root = tmp_path / "root"
    image, label = vision.CIFAR100(root, train=False)[0]
    np.testing.assert_array_equal(image.asnumpy(), planes.transpose(1, 2, 0))
    assert (label, vision.CIFAR100(root, fine_label=True, train=False)[0][1]) == (4, 77)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mirror", "root"]
    with pytest.raises(ValueError, match=r"lacks train\.bin"):
        vision.CIFAR100(root)
    publish(root / "test.bin", bytes([5]) + record[1:])
    with pytest.raises(ValueError, match=r"test\.bin.*its original in"):
        vision.CIFAR100(root, train=False)
    for number in range(1, 6):
        publish(root / f"data_batch_{number}.bin", bytes([number]) + planes.tobytes())
    assert [label for _, label in vision.CIFAR10(root)] == [1, 2, 3, 4, 5]
    first = publish(root / "data_batch_1.bin", bytes(3073))
    monkeypatch.setattr(vision.CIFAR10, "_train_data", (first, *vision.CIFAR10._train_data[1:]))
    with pytest.raises(ValueError, match=r"data_batch_2\.bin.*cut short"):
        vision.CIFAR10(root)


def test_an_image_folder_as_people_keep_it(tmp_path):
    for name in ("猫/._a.jpg", "猫/.DS_Store", ".DS_Store", ".ipynb_checkpoints/a.png", "dog/notes.txt", "dog/z.jpg"):
        publish(tmp_path / name, b"not an image")
    Image.new("CMYK", (4, 2), (0, 255, 255, 0)).save(tmp_path / "dog/A.JPG")
    Image.new("L", (4, 2), 9).save(tmp_path / "dog/grey.png")
    (tmp_path / "猫/more").mkdir()
    Image.new("RGBA", (4, 2), (1, 2, 3, 4)).save(tmp_path / "猫/more/alpha.PNG")
    Image.new("RGB", (4, 2), (0, 0, 255)).save(tmp_path / "猫/more/é.bmp")
    dataset = vision.ImageFolderDataset(tmp_path)
    assert dataset.synsets == ["dog", "猫"] and len(dataset) == 5
    [(images, labels)] = DataLoader(dataset, batch_sampler=[[0, 1, 3, 4]])
    assert images.shape == (4, 2, 4, 3) and labels.asnumpy().tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(images.asnumpy()[:, 0, 0], [[255, 0, 0], [9, 9, 9], [1, 2, 3], [0, 0, 255]], atol=2)
    with pytest.raises(ValueError, match=r"z\.jpg.*sample 2"):
        list(DataLoader(dataset, 5))
    for name in ("stray.png", "dog/phone.heic", "dog/download"):
        Image.new("L", (4, 2)).save(tmp_path / name, "PNG")
        with pytest.raises(ValueError, match=name):
            vision.ImageFolderDataset(tmp_path)
        (tmp_path / name).unlink()
    Image.new("L", (4, 2)).save(tmp_path / "猫/photo.png")
    with pytest.raises(ValueError, match=r"more', which may hold masks"):
        vision.ImageFolderDataset(tmp_path)
    (tmp_path / "empty").mkdir()
    with pytest.raises(ValueError, match="no images"):
        vision.ImageFolderDataset(tmp_path / "empty")


def test_wikitext(tmp_path):
    with zipfile.ZipFile(tmp_path / "wikitext-2-v1.zip", "w") as archive:
        archive.writestr("wikitext-2/wiki.train.tokens", " b a <unk> b \n \n c b é a\n")
        archive.writestr("wikitext-2/wiki.valid.tokens", "a new b\n")
    train = WikiText2(tmp_path, seq_len=4)
    assert train.vocabulary.idx_to_token == ["<unk>", "<eos>", "b", "a", "c", "é"] and train.frequencies["b"] == 3
    [(tokens, following)] = DataLoader(train, 2)
    assert tokens.asnumpy().tolist() == [[2, 3, 0, 2], [1, 4, 2, 5]] and tokens.dtype == np.int32
    assert following.asnumpy().tolist() == [[3, 0, 2, 1], [4, 2, 5, 3]]
    assert WikiText2(tmp_path, "validation", train.vocabulary, 3)[0][1].asnumpy().tolist() == [0, 2, 1]
    with pytest.raises(ValueError, match="segment"):
        WikiText103(tmp_path, "val")


def test_vocabulary():
    counter = count_tokens_from_str("C b\nc a  b c", to_lower=True)
    assert counter == Counter(a=1, b=2, c=3)
    assert Vocabulary(counter, min_freq=2).idx_to_token == ["<unk>", "c", "b"]
    vocabulary = Vocabulary(counter, most_freq_count=1, unknown_token="?", reserved_tokens=["c"])
    assert vocabulary.to_indices(["b", "a"]) == [2, 0] and vocabulary.to_tokens([0, 1]) == ["?", "c"]
    with pytest.raises(ValueError, match="3 is not an index"):
        vocabulary.to_tokens(3)
