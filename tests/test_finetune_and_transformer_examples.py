import re

import numpy as np
from PIL import Image

from gluonx import nd
from tests.common import python


def test_finetuning_learns_an_image_folder_and_saves_the_result(tmp_path):
    from tests.model_zoo.checkpoints import seeded, write

    rng = np.random.default_rng(0)
    for channel, name in enumerate(("red", "green", "blue")):
        (tmp_path / "images" / name).mkdir(parents=True)
        for number in range(20):
            pixels = rng.integers(0, 150, (20 + number, 30, 3)) + 100 * (np.arange(3) == channel)
            Image.fromarray(pixels.astype("uint8")).save(
                tmp_path / f"images/{name}/{number}.{('png', 'jpg')[number % 2]}"
            )
    options = (
        f"--data {tmp_path}/images --save {tmp_path}/tuned.params --epochs 12 --batch-size 12 --size 16 --lr 0.003"
    )
    output = python("examples/finetune.py", "--model", write(tmp_path / "model", "basic"), *options.split()).stdout
    losses = [float(found) for found in re.findall(r"loss ([\d.]+)", output)]
    trained, reloaded = map(float, re.findall(r"([\d.]+)%", output)[-2:])
    assert "48 images to train on and 12 held out" in output
    assert losses[-1] < losses[0] / 3 and trained == reloaded >= 90
    assert (tmp_path / "tuned.classes.txt").read_text().split() == ["blue", "green", "red"]
    stem = nd.load(tmp_path / "tuned.params")["features.0.weight"].asnumpy()
    assert 0.8 < np.corrcoef(stem.ravel(), seeded("conv1.weight", stem.shape).ravel())[0, 1] < 0.9999


def test_the_transformer_learns_a_text_within_its_budget(tmp_path):
    # One character does not settle the next, so it must attend to earlier ones.
    (tmp_path / "text").write_bytes(("aabbé\r\n" * 200).encode("utf-8-sig"))
    options = "--budget 180KiB --steps 150 --batch-size 8 --context 12 --units 16 --heads 2 --layers 1 --write 30"
    output = python("examples/transformer.py", "--text", tmp_path / "text", *options.split(), encoding="utf-8").stdout
    before, after = map(float, re.findall(r"training: ([\d.]+)", output))
    assert "1200 characters, 4 distinct" in output and "recompute" in output
    assert before > 3 and after < 1.15
    assert "aabbé\naabbé\naabbé" in output
