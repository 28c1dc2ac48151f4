import hashlib
import zipfile

import pytest

from gluonx import nd
from gluonx.model_zoo import model_store, vision
from tests.common import close


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A small SqueezeNet's parameters, and the archive of them that a stand-in for ``download`` hands out."""
    net = vision.squeezenet1_1(classes=2)
    net.initialize()
    net.infer_shape(nd.zeros((1, 3, 224, 224)))
    net.collect_params().save(tmp_path / "saved", strip_prefix=net.prefix)
    digest = hashlib.sha1((tmp_path / "saved").read_bytes()).hexdigest()
    with zipfile.ZipFile(tmp_path / "archive", "w") as archive:
        archive.write(tmp_path / "saved", f"squeezenet1.1-{digest[:8]}.params")
    monkeypatch.setitem(model_store._model_sha1, "squeezenet1.1", digest)
    monkeypatch.setattr(model_store.utils, "download", lambda url, path: tmp_path / "archive")
    return net, tmp_path / "archive"


def test_pretrained_parameters_are_fetched_once(published, tmp_path):
    net, archive = published
    for _ in range(2):
        loaded = vision.get_model("SqueezeNet1.1", classes=2, pretrained=True, root=tmp_path / "models")
        close(loaded.output[0].weight.data(), net.output[0].weight.data(), 0)
        archive.unlink(missing_ok=True)
    model_store.purge(tmp_path / "models")
    assert not list((tmp_path / "models").iterdir())


def test_a_bad_archive_leaves_nothing(published, tmp_path):
    published[1].write_text("<html>")
    with pytest.raises(ValueError, match="is not an archive"):
        model_store.get_model_file("squeezenet1.1", tmp_path / "models")
    assert not list((tmp_path / "models").iterdir())


def test_unknown_models_list_the_known():
    with pytest.raises(ValueError, match="resnet18_v1"):
        vision.get_model("resnet19")
    with pytest.raises(ValueError, match="one of 18, 34"):
        vision.get_resnet(1, 19)
