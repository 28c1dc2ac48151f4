import json
import subprocess

import numpy as np
import pytest

import gluonx as mx
from tests.common import ROOT

from . import modules
from .test_exchange import MXNET, needs_mxnet

RECORDED = json.loads((modules.RECORDED / "modules.json").read_text())


def check(got, want):
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("program", modules.PROGRAMS, ids=lambda program: program.__name__)
def test_a_program_gives_mxnets_results(program):
    check(modules.results(mx, program), RECORDED[program.__name__])


@pytest.mark.parametrize("name", modules.OPTIMIZERS)
def test_training_goes_on_from_mxnets_checkpoint_and_from_our_own(name, tmp_path):
    check(modules.resumable(mx, name, str(modules.RECORDED / f"module-{name}"), True), RECORDED[name])
    for resume in (False, True):
        check(modules.resumable(mx, name, str(tmp_path / "net"), resume), RECORDED[name])


@needs_mxnet
@pytest.mark.parametrize("name", modules.OPTIMIZERS)
def test_mxnet_goes_on_from_our_checkpoint(name, tmp_path):
    modules.resumable(mx, name, prefix := str(tmp_path / "net"), False)
    code = f"import mxnet, tests.parity.modules as m; print(m.resumable(mxnet, {name!r}, {prefix!r}, True))"
    check(json.loads(subprocess.check_output([MXNET, "-c", code], cwd=ROOT)), RECORDED[name])
