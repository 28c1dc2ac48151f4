import contextlib
import dataclasses
import hashlib
import http.server
import json
import os
import pickle
import subprocess
import threading

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import gluonx as mx
from gluonx import nd
from gluonx.model_zoo import vision
from gluonx.model_zoo.vision._drop_block import DropBlock
from tests.common import close, python, rand
from tests.model_zoo import checkpoints
from tests.model_zoo.checkpoints import write

TIMM = np.load(checkpoints.RECORDED)
FETCH = """
import sys, huggingface_hub

for file in "config.json", "model.safetensors":
    print(huggingface_hub.hf_hub_download(sys.argv[1], file))
"""


def logits(net, size=35, ctx=None):
    net.hybridize()
    return net(nd.array(checkpoints.batch(size), ctx))


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "checkpoint", "basic")


@pytest.fixture(scope="module")
def resnet18(tmp_path_factory):
    return write(tmp_path_factory.mktemp("resnet18"), "full")


@pytest.mark.parametrize("name", checkpoints.PUBLISHED)
def test_published_weights_give_pytorchs_logits(name):
    if "resnet50" in name and not os.getenv("GLUONX_LARGE_DOWNLOADS"):
        pytest.skip("set GLUONX_LARGE_DOWNLOADS=1 to download 100 MB")
    # In a process of its own, which can be stopped whatever the network and the library's timeouts do.
    try:
        done = python("-c", FETCH, name, check=False, timeout=90)
    except subprocess.TimeoutExpired:
        pytest.skip("the Hugging Face Hub did not answer in time")
    if done.returncode:
        pytest.skip(f"the Hugging Face Hub cannot be reached: {done.stderr.splitlines()[-1]}")
    # A commit that is in the cache needs no further request.
    net = vision.get_model(f"{name}@{os.path.basename(os.path.dirname(done.stdout.splitlines()[0]))}")
    assert np.abs(logits(net, 224).asnumpy() - TIMM[name]).max() < 1e-3
    assert net.preprocessing == vision.Preprocessing(crop_pct=0.95)


@pytest.mark.parametrize("case", ["basic", "bottleneck", "tiered", "grouped"])
def test_a_folder_gives_timms_logits(case, tmp_path):
    close(logits(vision.get_model(write(tmp_path, case))), TIMM[case], 1e-4)


@pytest.mark.parametrize("architecture", checkpoints.NAMED)
def test_each_name_has_timms_arrays(architecture, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"architecture": architecture}))
    net = vision.get_model(tmp_path, pretrained=False)
    assert checkpoints.checksum({key: p.shape for key, (_, p) in net._by_timm_name().items()}) == TIMM[architecture]


def test_gluons_resnet18_takes_the_checkpoint_and_the_files_saved_from_it(resnet18, tmp_path):
    net = vision.resnet18_v1(pretrained=str(resnet18), ctx=mx.cpu(1))
    assert type(net) is vision.ResNetV1 and net.preprocessing.input_size == (3, 32, 32)
    close(logits(net, ctx=mx.cpu(1)), TIMM["full"], 1e-4)
    vision.get_model(resnet18).save_parameters(tmp_path / "saved.params")
    net.load_parameters(tmp_path / "saved.params")
    close(logits(net, ctx=mx.cpu(1)), TIMM["full"], 1e-4)


def test_other_classes_give_a_fresh_head_on_every_context(folder):
    contexts, saved = [mx.cpu(0), mx.cpu(1)], load_file(folder / "model.safetensors")
    net = vision.get_model(str(folder), pretrained=True, classes=3, ctx=contexts)
    assert all(parameter.list_ctx() == contexts for parameter in net.collect_params().values())
    close(net.features[0].weight.data(contexts[1]), saved["conv1.weight"], 0)
    assert net.output.weight.shape == (3, 16) and net.output.weight.data(contexts[0]).asnumpy().all()
    close(vision.get_model(folder, classes=5).output.weight.data(), saved["fc.weight"], 0)


def test_a_half_precision_file_without_a_head(folder):
    saved = {key: x.astype("float16") for key, x in load_file(folder / "model.safetensors").items() if key[:2] != "fc"}
    save_file(saved, write(folder, "basic", num_classes=0) / "backbone.safetensors")
    weight = vision.get_model(folder / "backbone.safetensors", classes=2).features[0].weight.data()
    assert weight.dtype == np.float32
    close(weight, saved["conv1.weight"], 0)
    with pytest.raises(ValueError, match=r"no classifier\. Pass classes="):
        vision.get_model(folder)


@pytest.mark.parametrize("number", range(len(checkpoints.PREPROCESSING)))
def test_preprocessing_is_timms(number):
    prepare = pickle.loads(pickle.dumps(vision.Preprocessing(**checkpoints.PREPROCESSING[number])))
    for image in (nd.array(checkpoints.photo(), dtype="uint8"), Image.fromarray(checkpoints.photo())):
        close(prepare(image), TIMM[f"photo {number}"])
    with pytest.raises(ValueError, match="one uint8 image"):
        prepare(nd.ones((3, 8, 8)))


def test_preprocessing_comes_from_the_config(folder):
    expected = (3, 32, 32), (0.5, 0.4, 0.3), (0.2, 0.3, 0.4), 0.95, "center", "bicubic"
    assert dataclasses.astuple(vision.get_model(folder, pretrained=False).preprocessing) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architecture": "seresnet18"}, "'seresnet18', which has squeeze-and-excitation"),
        ({"architecture": "resnet50_gn"}, "group normalization"),
        ({"architecture": "resnetaa50"}, "antialiased"),
        ({"architecture": "resnetblur18"}, "antialiased"),
        ({"architecture": "vit_base_patch16_224"}, "the zoo lacks"),
        ({"architecture": "resnet18d"}, r"resnet18d with 5 classes:\n  missing: conv1\.0\.weight"),
        (
            {"architecture": None, "architectures": ["ResNetForImageClassification"]},
            "not a timm checkpoint.*transformers",
        ),
        ({"num_classes": 7}, r"fc\.weight is \(5, 16\) and not \(7, 16\)"),
        ({"global_pool": "max"}, "global_pool='max'"),
        ({"model_args": {"output_stride": 8}}, "output_stride=8.*only output_stride=32"),
        ({"model_args": {"act_layer": "silu"}}, "act_layer='silu'"),
        ({"model_args": {"unheard_of": 1}}, "unheard_of=1.*no such option"),
        ({"model_args": {"layers": [1, 1, 1, 1], "channels": [8, 8, 16, 16]}}, r"extra: layer2\.1\."),
        ({"model_args": {"layers": [10**9] * 4}}, "the most is"),
        ({"model_args": {"layers": 4}}, "layers must be four numbers"),
        ({"model_args": [1]}, "model_args must be a JSON object"),
        ({"pretrained_cfg": {"input_size": 224}}, "input_size must be"),
    ],
)
def test_another_architecture_is_refused(changes, message, tmp_path):
    with pytest.raises(ValueError, match=f"(?s)Cannot load '{tmp_path}': .*{message}"):
        vision.get_model(write(tmp_path, "basic", **changes))


@pytest.mark.parametrize("rate", ["drop_rate", "drop_path_rate", "drop_block_rate"])
def test_a_drop_rate_acts_in_training_only(rate, tmp_path):
    net = vision.get_model(write(tmp_path, "basic", model_args=checkpoints.SMALL["basic"][1] | {rate: 0.5}))
    close(logits(net), logits(vision.get_model(write(tmp_path / "plain", "basic"))))
    x = nd.array(checkpoints.batch(35)).tile((4, 1, 1, 1))
    mx.random.seed(0)
    with mx.autograd.train_mode():
        assert not np.allclose(net(x), net(x))


def test_stochastic_depth_grows_to_its_rate_and_drops_whole_samples(tmp_path):
    model_args = checkpoints.SMALL["basic"][1] | {"drop_path_rate": 0.8}
    net = vision.get_model(write(tmp_path, "basic", model_args=model_args))
    x = nd.array(np.abs(rand(0, 2000, 8, 2, 2)))
    mx.random.seed(0)
    unit, rate = net.features[5][1], 0.4  # the third of five
    with mx.autograd.train_mode():
        y, change = unit(x).asnumpy(), unit.body(x).asnumpy()
    skipped = (y == x.asnumpy()).all((1, 2, 3))
    assert abs(skipped.mean() - rate) < 0.04
    close(y[~skipped], np.maximum(x.asnumpy() + change / (1 - rate), 0)[~skipped])


@pytest.mark.parametrize(("side", "chance"), [(9, 0.1 * 81 / (9 * 49)), (2, 0.1)])
def test_drop_block_zeroes_squares_in_all_channels_and_keeps_the_mean(side, chance):
    mx.random.seed(0)
    with mx.autograd.train_mode():
        y = DropBlock(0.1, 3)(nd.ones((4000, 2, side, side))).asnumpy()
    close(y[:, 0], y[:, 1])
    close(y.mean(dtype="float64"), 1)
    middle = (side - 1) // 2
    assert abs((y[:, 0, middle, middle] > 0).mean() - (1 - chance) ** min(side, 3) ** 2) < 0.03


@pytest.mark.parametrize(
    ("name", "architecture", "keywords", "message"),
    [
        ("resnet50_v1", "resnet50", {}, r"stride in the 3x3.*get_model\("),
        ("resnet34_v1", "resnet18", {}, r"layers=\(2, 2, 2, 2\) and not \(3, 4, 6, 3\)"),
        ("resnet18_v1", "resnet18d", {}, "stem_type='deep'"),
        ("resnet18_v2", "resnet18", {}, "normalizes before"),
        ("resnet18_v1", "resnet18", {"thumbnail": True}, "thumbnail"),
        ("vgg11", "resnet18", {}, "into vgg11"),
    ],
)
def test_a_constructor_refuses_another_network(name, architecture, keywords, message, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"architecture": architecture}))
    with pytest.raises(ValueError, match=message):
        vision.get_model(name, pretrained=tmp_path, **keywords)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.safetensors", lambda content: content[:-100], "model.safetensors.*truncated"),
        ("model.safetensors", lambda _: b"", "model.safetensors.*empty"),
        ("model.safetensors", lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("model.safetensors", lambda _: pickle.dumps(list(range(20))), "a pickle"),
        ("config.json", lambda content: content[:-10], "config.json is truncated"),
        ("config.json", lambda _: b"<html>", "config.json is a web page"),
    ],
)
def test_a_damaged_file_is_named(file, change, message, folder):
    (folder / file).write_bytes(change((folder / file).read_bytes()))
    with pytest.raises(ValueError, match=message):
        vision.get_model(folder)


def test_what_is_missing_is_named(folder):
    with pytest.raises(FileNotFoundError, match="no such folder"):
        vision.get_model(str(folder / "absent"))
    with pytest.raises(FileNotFoundError, match=r"like 'timm/resnet18\.a1_in1k'"):
        vision.resnet18_v1(pretrained="resnet18.a1_in1k")
    pickled = (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match=r"no model\.safetensors.*never pickles"):
        vision.get_model(folder)
    with pytest.raises(ValueError, match="never pickles"):
        vision.get_model(pickled)
    (folder / "config.json").unlink()
    with pytest.raises(FileNotFoundError, match=r"no config\.json"):
        vision.get_model(folder)


@contextlib.contextmanager
def hub_serving(root):
    """The address of a Hub on this machine, whose repositories are the folders ``root/owner/name``."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            repository, _, rest = self.path[1:].partition("/resolve/")
            file = root / repository / rest.partition("/")[2]
            content = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if content else 404)
            if not content:
                self.send_header("X-Error-Code", "EntryNotFound" if file.parent.is_dir() else "RepoNotFound")
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


ASK_THE_HUB = """
import sys
from gluonx.model_zoo import vision

for name in sys.argv[2:]:
    try:
        print(vision.get_model(name, root=sys.argv[1]).output.bias.data().asnumpy().tolist())
    except OSError as error:
        print(type(error).__name__, error)
"""


def test_the_hub_its_cache_and_its_failures(tmp_path):
    write(tmp_path / "hub/me/whole", "basic")
    (write(tmp_path / "hub/me/pickled", "basic") / "model.safetensors").unlink()
    with hub_serving(tmp_path / "hub") as address:
        own = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "home"), "no_proxy": "127.0.0.1"}
        env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | own

        def ask(*names, **more):
            return python(
                "-c", ASK_THE_HUB, tmp_path / "cache", *names, env=env | more, timeout=120
            ).stdout.splitlines()

        downloaded, pickled, absent = ask("me/whole", "me/pickled", "me/absent")
        cached, offline = ask("hf-hub:me/whole", "me/other", HF_HUB_OFFLINE="1")
    close(json.loads(downloaded), checkpoints.seeded("fc.bias", (5,)), 0)
    assert cached == downloaded and (tmp_path / "cache/models--me--whole").is_dir()
    assert "the repository has no model.safetensors" in pickled
    assert "'me/absent': there is no such folder, and the Hub has no such repository" in absent
    assert offline.startswith("ConnectionError") and "HF_HUB_OFFLINE" in offline
