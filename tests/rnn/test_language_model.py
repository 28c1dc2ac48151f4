import re
import runpy

import pytest

from tests.common import ROOT, python

EXAMPLE = ROOT / "examples" / "language_model.py"


def test_it_learns_a_windows_text_file(tmp_path):
    path = tmp_path / "café.txt"
    path.write_bytes("naïve fox\r\n".encode("utf-8-sig") + "naïve fox\r\n".encode() * 199)
    options = "--epochs 2 --batch-size 4 --steps 8 --hidden 16 --layers 1 --lr 0.05 --write 30"
    said = python(EXAMPLE, "--text", path, *options.split()).stdout
    assert "2000 characters, 10 distinct" in said
    assert float(re.findall(r"([\d.]+) held out", said)[-1]) < 1.1
    assert "naïve fox\nnaïve fox\n" in said


def test_it_has_a_default_text_and_explains_a_bad_file(tmp_path):
    read_text = runpy.run_path(str(EXAMPLE))["read_text"]
    assert len(read_text(None)) > 100_000
    with pytest.raises(SystemExit, match=r"Cannot read .*absent"):
        read_text(tmp_path / "absent")
    (tmp_path / "latin").write_bytes("naïve".encode("latin-1"))
    with pytest.raises(SystemExit, match="not UTF-8"):
        read_text(tmp_path / "latin")
