"""What a release stored opens, and training goes on to the numbers that the release reached without stopping."""

import json
import shutil
from pathlib import Path

import pytest

from tests.common import close

from .programs import PROGRAMS

RELEASES = {
    file.parent: json.loads(file.read_text()) for file in sorted(Path(__file__).parent.glob("*/continued.json"))
}


@pytest.mark.parametrize(
    ("release", "name"),
    [pytest.param(folder, name, id=f"{folder.name}-{name}") for folder, ends in RELEASES.items() for name in ends],
)
def test_training_goes_on(release, name, tmp_path):
    folder = shutil.copytree(release, tmp_path / "stored")
    close(PROGRAMS[name](folder, False), RELEASES[release][name], 2e-3 if "float16" in name else 2e-5)


def test_the_first_release_is_there():
    assert "826e4cf" in [folder.name for folder in RELEASES]
