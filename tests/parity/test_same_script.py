import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from examples.train_classifier import digits
from tests.common import ROOT

MXNET = os.environ.get("GLUONX_MXNET_PYTHON")


@pytest.mark.skipif(not MXNET, reason="needs MXNet: run `make parity`")
def test_one_script_trains_alike_on_both_and_each_loads_the_others_file(tmp_path):
    (train_x, train_y), (test_x, test_y) = digits()
    np.savez(tmp_path / "data.npz", train_x=train_x, train_y=train_y, test_x=test_x, test_y=test_y)

    def run(command, *files):
        script = [Path(__file__).with_name("train_script.py"), *(tmp_path / name for name in ("data.npz", *files))]
        env = os.environ | {"MXNET_MKLDNN_ENABLED": "0", "MXNET_STORAGE_FALLBACK_LOG_VERBOSE": "0"}
        return json.loads(subprocess.check_output([*command, *script], env=env, cwd=ROOT))

    gluonx = [sys.executable, "-m", "gluonx"]
    theirs, ours = run([MXNET], "start", "theirs"), run(gluonx, "start", "ours")
    gap = np.abs(np.subtract(ours["losses"][:10], theirs["losses"][:10])).max()
    print(f"first ten losses within {gap:.1e}; accuracy {ours['end']:.2%} against MXNet's {theirs['end']:.2%}")
    assert gap < 1e-3
    assert ours["end"] == pytest.approx(theirs["end"], abs=0.015)
    assert run([MXNET], "ours", "unused")["start"] == pytest.approx(ours["end"])
    assert run(gluonx, "theirs", "unused")["start"] == pytest.approx(theirs["end"])
