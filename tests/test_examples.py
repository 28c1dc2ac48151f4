import gzip
import re

import numpy as np
import pytest
from PIL import Image

from gluonx import recordio
from tests.common import ROOT, python
from tests.parity.graphs import RECORDED


def percentages(text):
    return [float(found) for found in re.findall(r"([\d.]+)%", text)]


def test_every_example_has_help():
    # In one process, as starting each takes longer than the test.
    code = """
import contextlib, runpy, sys
sys.path.insert(0, "examples")
for name in sys.argv[1:]:
    sys.argv = [name, "--help"]
    with contextlib.suppress(SystemExit):
        runpy.run_path(f"examples/{name}", run_name="__main__")
"""
    examples = sorted(path.name for path in (ROOT / "examples").glob("*.py"))
    assert re.findall(r"usage: (\S+)", python("-c", code, *examples).stdout) == examples


def test_the_demo_learns_the_digits_and_reloads():
    trained, reloaded = percentages(python("examples/train_classifier.py").stdout)
    assert trained == reloaded >= 97


def test_the_demo_reads_a_folder_of_idx_files(tmp_path):
    labels = np.arange(128, dtype="uint8") % 2
    images = np.broadcast_to(255 * labels[:, None, None], (128, 8, 8))
    for part in ("train", "t10k"):
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    assert percentages(python("examples/train_classifier.py", "--data", tmp_path, "--epochs", 20).stdout) == [100, 100]


@pytest.mark.parametrize(
    "command",
    ["parallel_loop.py", "parallel_loop.py --compile", "parallel_pmap.py", "parallel_processes.py --launch 2"],
)
def test_the_data_parallel_examples_learn(command):
    [accuracy] = percentages(python(*f"examples/{command} --epochs 4".split()).stdout)
    assert accuracy >= 85


def test_the_face_embedding_learns_under_a_budget():
    command = "examples/face_embedding.py --epochs 2 --units 1 --width 8 --budget 1MiB"
    assert percentages(python(*command.split()).stdout)[0] >= 90


def test_the_face_module_learns_with_its_classes_split():
    assert percentages(python(*"examples/face_module.py --epochs 2 --units 1 --width 8".split()).stdout)[0] >= 90


def test_the_face_embedding_fine_tunes_a_checkpoint_from_recordio_and_reads_folders(tmp_path):
    rng = np.random.default_rng(0)
    people = rng.uniform(100, 150, (4, 16, 16, 3))
    with recordio.MXIndexedRecordIO(tmp_path / "train.idx", tmp_path / "train.rec", "w") as writer:
        writer.write_idx(0, recordio.pack(recordio.IRHeader(0, [201, 205], 0, 0), b""))
        for key in range(1, 201):
            pixels = (people[key % 4] + rng.uniform(-40, 40, (16, 16, 3))).astype("uint8")
            writer.write_idx(key, recordio.pack_img(recordio.IRHeader(0, [key % 4, 1], key, 0), pixels, 3, ".png"))
            (tmp_path / f"faces/{key % 4}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / f"faces/{key % 4}/{key}.png")
    command = f"examples/face_embedding.py --checkpoint {RECORDED}/face,0 --size 16 --batch-size 32 --budget 1MiB"
    options = f"--data {tmp_path}/train.rec --lr 0.02 --save {tmp_path}/tuned"
    assert percentages(python(*command.split(), *options.split()).stdout)[0] >= 90
    assert (tmp_path / "tuned-symbol.json").exists()
    assert python("examples/face_data.py", tmp_path / "faces").stdout == "200 images of 4 identities\n"
