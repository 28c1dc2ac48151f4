import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.common import ROOT

MXNET = os.environ.get("GLUONX_MXNET_PYTHON")


@pytest.mark.skipif(not MXNET, reason="needs MXNet: run `make parity`")
def test_each_reads_the_others_record_files_alike(tmp_path):
    commands = {"theirs": [MXNET], "ours": [sys.executable, "-m", "gluonx"]}
    script = Path(__file__).with_name("records_script.py")
    for writer, command in commands.items():
        (tmp_path / writer).mkdir()
        subprocess.run([*command, script, "write", tmp_path / writer], check=True, cwd=ROOT)
        for reader, command in commands.items():
            subprocess.run([*command, script, "read", tmp_path / writer, tmp_path / reader], check=True, cwd=ROOT)
        with np.load(tmp_path / "theirs.npz") as theirs, np.load(tmp_path / "ours.npz") as ours:
            assert len(theirs) == 216 and ours.files == theirs.files
            for name in theirs:
                np.testing.assert_array_equal(ours[name], theirs[name], name, strict=True)
    for name in ("raw.rec", "raw.idx"):
        assert (tmp_path / "ours" / name).read_bytes() == (tmp_path / "theirs" / name).read_bytes()
