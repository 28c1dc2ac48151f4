import importlib.util

import pytest

import gluonx as mx
from tests.common import python


def test_an_absent_class_can_be_imported_and_subclassed_but_not_used():
    from gluonx.module import BucketingModule

    class Mine(BucketingModule):
        def __init__(self, size):
            self.size = size

    assert not isinstance(mx.nn.Dense(1), BucketingModule)
    for use in (BucketingModule, lambda: Mine(3), lambda: BucketingModule.load):
        with pytest.raises(NotImplementedError, match=r"module\.BucketingModule.* does not support.*gluon\.Trainer"):
            use()
    assert not hasattr(mx.mod, "BucketingModule")


def test_an_absent_iterator_names_the_way_to_do_its_job():
    with pytest.raises(NotImplementedError, match=r"io\.ImageDetRecordIter.*ImageDetIter"):
        mx.io.ImageDetRecordIter()


@pytest.mark.skipif(not all(map(importlib.util.find_spec, ["gluoncv", "gluoncv2"])), reason="needs the zoo extra")
def test_gluoncv_and_gluoncv2_import(tmp_path):
    script = tmp_path / "script.py"
    # GluonCV refuses to load beside PyTorch 2.
    script.write_text(
        "import sys\nsys.modules['torch'] = None\nimport gluoncv, gluoncv2.model_provider\nprint(gluoncv._found_mxnet)"
    )
    assert python("-m", "gluonx", script).stdout.strip() == "True"
