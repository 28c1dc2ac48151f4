import json
import os
import subprocess
import sys

import pytest

import gluonx as mx
from tests.common import ROOT

from . import exchange
from .harness import cases_of

MXNET = os.environ.get("GLUONX_MXNET_PYTHON")
needs_mxnet = pytest.mark.skipif(not MXNET, reason="needs MXNet: run `make parity`")
# What export refuses by name.
INEXPRESSIBLE = ("all_finite", "histogram", "onehot_encode", "slice_assign", "array-keys", "SDMLLoss")


def run(module, library, action, folder):
    command = [MXNET if library == "mxnet" else sys.executable, "-m", f"tests.parity.{module}", library, action, folder]
    settings = {"MXNET_MKLDNN_ENABLED": "0", "MXNET_USE_MKLDNN_RNN": "0"}
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=os.environ | settings)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("family", ["activation", "indexing", "recurrent", "control_flow"])
def test_cases_survive_export_and_import(family, tmp_path):
    cases = [case for case in cases_of(family) if case.prepare and True in case.modes][::4]
    assert cases
    for number, case in enumerate(cases):
        exchange.export(mx, case, f"{tmp_path}/{number}")
        exchange.check(mx, case, f"{tmp_path}/{number}")


@needs_mxnet
def test_mxnet_runs_our_export_of_each_case(tmp_path):
    refused = run("exchange", "gluonx", "export", tmp_path)["failed"]
    assert all("Cannot export" in error and any(map(name.count, INEXPRESSIBLE)) for name, error in refused.items())
    result = run("exchange", "mxnet", "check", tmp_path)
    # MXNet's SymbolBlock cannot hold an operator that has no gradient, even to predict.
    assert not {name: error for name, error in result["failed"].items() if "is non-differentiable" not in error}
    assert result["done"] > 750


@needs_mxnet
def test_we_run_mxnets_export_of_each_case(tmp_path):
    run("exchange", "mxnet", "export", tmp_path)
    result = run("exchange", "gluonx", "check", tmp_path)
    assert list(result["failed"]) == ["activation/rrelu-predict"]  # whose graph also outputs the random slopes
    assert result["done"] > 650


@needs_mxnet
@pytest.mark.parametrize(("writer", "reader"), [("mxnet", "gluonx"), ("gluonx", "mxnet")])
def test_whole_models_pass_between_the_libraries(writer, reader, tmp_path):
    run("exchange_models", writer, "export", tmp_path)
    errors = run("exchange_models", reader, "check", tmp_path)
    print(errors)
    assert all(error < 1e-3 for error in errors.values()), errors
