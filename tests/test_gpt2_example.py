import importlib
import json
import os
import re
import subprocess

import numpy as np
import pytest
from safetensors.numpy import save_file

from gluonx import nd
from tests.common import ROOT, close, python, rand

CONFIG = {"n_embd": 8, "n_head": 2, "n_layer": 1, "n_positions": 12, "vocab_size": 6, "layer_norm_epsilon": 1e-5}
CONFIG |= {"embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0}
LAYERS = {"ln_f": (8,), "h.0.ln_1": (8,), "h.0.ln_2": (8,), "h.0.attn.c_attn": (8, 24), "h.0.attn.c_proj": (8, 8)}
LAYERS |= {"h.0.mlp.c_fc": (8, 32), "h.0.mlp.c_proj": (32, 8)}
SHAPES = {"wte.weight": (6, 8), "wpe.weight": (12, 8)} | {f"{name}.weight": shape for name, shape in LAYERS.items()}
SHAPES |= {f"{name}.bias": shape[-1:] for name, shape in LAYERS.items()}
SAVED = {name: rand(seed, *shape) / 2 for seed, (name, shape) in enumerate(SHAPES.items())}
FETCH = """
import sys, huggingface_hub

for file in "config.json", "model.safetensors":
    print(huggingface_hub.hf_hub_download(sys.argv[1], file))
"""


@pytest.fixture
def gpt2(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module("gpt2")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    save_file({f"transformer.{name}": x for name, x in SAVED.items()}, tmp_path / "model.safetensors")
    return tmp_path


def numpy_logits(tokens):
    def dense(name, x):
        return x @ SAVED[f"h.0.{name}.weight"] + SAVED[f"h.0.{name}.bias"]

    def norm(name, x):
        standard = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return standard * SAVED[f"{name}.weight"] + SAVED[f"{name}.bias"]

    x = SAVED["wte.weight"][tokens] + SAVED["wpe.weight"][: len(tokens)].astype(float)
    q, k, v = dense("attn.c_attn", norm("h.0.ln_1", x)).reshape(-1, 3, 2, 4).transpose(1, 2, 0, 3)
    weights = np.tril(np.exp(q @ k.mT / 2))
    x += dense("attn.c_proj", np.hstack(weights @ v / weights.sum(2, keepdims=True)))
    h = dense("mlp.c_fc", norm("h.0.ln_2", x))
    x += dense("mlp.c_proj", h / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h**3))))
    return norm("ln_f", x) @ SAVED["wte.weight"].T


def test_published_weights_give_the_logits_of_transformers(gpt2):
    if not os.getenv("GLUONX_LARGE_DOWNLOADS"):
        pytest.skip("set GLUONX_LARGE_DOWNLOADS=1, as `make interop` does, to download 550 MB")
    recorded = json.loads((ROOT / "tests/gpt2_logits.json").read_text())  # by scripts/record_gpt2.py
    # In a process of its own, which can be stopped whatever the network and the library's timeouts do.
    try:
        done = python("-c", FETCH, recorded["model"], check=False, timeout=200)
    except subprocess.TimeoutExpired:
        pytest.skip("the Hugging Face Hub did not answer in time")
    if done.returncode:
        pytest.skip(f"the Hugging Face Hub cannot be reached: {done.stderr.splitlines()[-1]}")
    net = gpt2.load(os.path.dirname(done.stdout.splitlines()[0]))
    net.hybridize()
    tokens, want = nd.array([recorded["tokens"]], dtype="int32"), np.array(recorded["logits"])
    assert np.abs(net(tokens).asnumpy()[0][:, recorded["columns"]] - want).max() < 1e-3
    cache = net.init_cache(1, 64)
    for position, row in enumerate(want):
        scores, cache = net(tokens[:, position : position + 1], cache)
        assert np.abs(scores.asnumpy()[0, recorded["columns"]] - row).max() < 1e-3


def test_a_checkpoint_gives_numpys_logits_with_and_without_a_cache(gpt2, folder):
    net, tokens = gpt2.load(folder), [3, 1, 4]
    net.hybridize()
    close(net(nd.array([tokens], dtype="int32"))[0], numpy_logits(tokens), 1e-4)
    cache = net.init_cache(1, 3)
    for token, row in zip(tokens, numpy_logits(tokens), strict=True):
        scores, cache = net(nd.array([[token]], dtype="int32"), cache)
        close(scores[0], row, 1e-4)
    with pytest.raises(ValueError, match="at most 12 tokens, not 13"):
        gpt2.generate(net, nd.array([tokens], dtype="int32"), 10)
    with pytest.raises(ValueError, match="activation_function='gelu_new', not 'relu'"):
        gpt2.load(folder, activation_function="relu")


def test_it_learns_a_text_and_continues_it(gpt2, folder, capsys):
    tokenizers = pytest.importorskip("tokenizers")
    words = {word: code for code, word in enumerate("abcdef")}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "text").write_text("a b c d e f " * 30)
    options = "--budget 1MiB --steps 80 --batch-size 8 --context 8 --lr 0.03 --prompt c --write 7 --temperature 0.1"
    gpt2.main(["--model", str(folder), "--text", str(folder / "text"), *options.split()])
    output = capsys.readouterr().out
    before, after = map(float, re.findall(r"fine-tuning: ([\d.]+)", output))
    assert before > 4 and after < 1.1
    assert output.endswith("c d e f a b c d\n")
    with pytest.raises(SystemExit, match="plenty"):
        gpt2.main(["--model", str(folder), "--text", str(folder / "text"), *options.split(), "--budget", "plenty"])
