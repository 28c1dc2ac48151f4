import json
import os
import random
import re
import sys
import textwrap

import pytest

import gluonx as mx
from gluonx.compat import _missing
from gluonx.compat._check import Kind, _differences, _values, check, show
from gluonx.ops import _registry
from tests.common import ROOT, python

MIGRATING = (ROOT / "docs" / "migrating.md").read_text().partition("## Where gluonx differs")[2]

# Each line is to give exactly the findings that its comment names.
PROGRAMS = {
    "imports": """
        import mxnet as mx, numpy as np, os.path
        import mxnet.gluon.nn, gluonx as gx
        import mxnet.rtc  # lacking mxnet.rtc
        from mxnet import (gluon,
            nd as G,
            tvmop)  # lacking mxnet.tvmop
        sym = mx.sym
        a, b = G.contrib, np
        sym.Pooling_v1(), b.Pooling_v1, "mx.model.FeedForward"  # lacking mxnet.sym.Pooling_v1
        a.RROIAlign  # lacking mxnet.nd.contrib.RROIAlign
        sym.contrib.hawkesll  # lacking mxnet.sym.contrib.hawkesll
        gx.model.FeedForward(sym.var("x")).fit()  # lacking mxnet.model.FeedForward
        mxnet.nd.sparse.csr_matrix  # different mxnet.nd.sparse.csr_matrix
        tvmop.load()  # lacking mxnet.tvmop.load
        f"{mx.nd.relo}", mx.__version__, mx.nd._internal._plus  # lacking mxnet.nd.relo
        getattr(mx, "runtime"), getattr(mx, "runtime", None)  # lacking mxnet.runtime
        from gluonx.contrib.flax import from_flax
        mx.nd.mine = 1
        mx.nd.mine
    """,
    "stars": """
        from mxnet.gluon.nn import *
        from mxnet.image import *
        Embedding(3, 4, sparse_grad=True), SELU()  # different mxnet.gluon.nn.SELU
        from mxnet.io import *
        ImageDetIter(), ImageDetRecordIter()  # lacking mxnet.io.ImageDetRecordIter
    """,
    "scopes": """
        def early():
            return late.Pooling_v1  # lacking mxnet.nd.Pooling_v1
        from mxnet import nd, nd as late
        def shadows(nd):
            return nd.Pooling_v1
        def local():
            from mxnet import sym as s
            nd = other()
            return nd.Pooling_v1, lambda: s.Pooling_v1  # lacking mxnet.sym.Pooling_v1
        s.Pooling_v1, [nd.Pooling_v1 for nd in x], lambda nd: nd.Pooling_v1
        class A:
            nd = None
            def method(self):
                nd.Pooling_v1  # lacking mxnet.nd.Pooling_v1
        def uses():
            lazy.notebook  # lacking mxnet.notebook
        def loads():
            global lazy
            import mxnet as lazy
        with open(x) as nd:
            nd.Pooling_v1
        from mxnet import nd
    """,
    "branches": """
        try:
            import mxnet as mx
        except ImportError:
            mx = None
        mx.rtc  # lacking mxnet.rtc
        try:
            from mxnet.metric import F1
        except ImportError:
            from mxnet.gluon.metric import F1
        F1()
        if x:
            from mxnet import rtc as np  # lacking mxnet.rtc
        else:
            import numpy as np
            np.ones(3)
        F = mx.nd if x else mx.sym
        F.histogram  # lacking mxnet.sym.histogram
    """,
    "blocks": """
        import mxnet as mx, torch, torch.nn.functional as F, zoo
        class Net(mx.gluon.HybridBlock):
            def hybrid_forward(self, G, x):
                self.body.optimize_for("x")  # lacking Dense.optimize_for
                G.np.ones(x), G.np.onse(x)  # lacking F.np.onse
                G.BatchNorm(x, cudnn_off=True)  # without effect F.BatchNorm(cudnn_off=True)
                return G.Pooling_v1(x), G.relu(x), F.Pooling_v1(x), self.optimize_for()  # lacking F.Pooling_v1
            def __init__(self):
                self.body = mx.gluon.nn.Dense(3)
                self.params.get("w", stype="csr")  # different ParameterDict.get(stype='csr')
            def optimize_for(self):
                super().optimize_for("x")  # lacking HybridBlock.optimize_for
        def helper(F, x):
            return F.shape, F.np.ones(x), F.Pooling_v1(x)  # lacking F.Pooling_v1
        Net().optimize_for(), anything.gradient(), torch.nn.Linear().optimize_for()
        net = torch.nn.Linear() if x else None
        anything.get_backend_symbol()  # lacking Symbol.get_backend_symbol
        mx.sym.relu(x).gradient()  # lacking Symbol.gradient
        zoo.get().to_dlpack_for_write()  # lacking NDArray.to_dlpack_for_write
        x.tostype("csr"), x.tostype("default")  # different NDArray.tostype(stype='csr')
        net.hybridize(static_alloc=True)  # without effect HybridBlock.hybridize(static_alloc=True)
    """,
    "arguments": """
        from mxnet import gluon, kv, nd, rnn
        kind = "dist_async"
        gluon.Trainer(p, "sgd", {}, kind)  # lacking mxnet.gluon.Trainer(kvstore='dist_async')
        gluon.Trainer(p, "sgd", kvstore="device", compression_params={"type": "none"})
        gluon.Trainer(p, "sgd", {"aggregate_num": 4})  # without effect mxnet.gluon.Trainer(aggregate_num=4)
        store = kv.create("dist_sync")  # different mxnet.kv.create(name='dist_sync')
        store.rank, store.push(1, x, priority=-1)  # without effect KVStore.push(priority=...)
        nd.zeros(3, stype="row_sparse"), nd.zeros(3, stype="default")  # different mxnet.nd.zeros(stype='row_sparse')
        nd.relu(x, name="a", out=x, fast=True)  # lacking mxnet.nd.relu(fast=...)
        gluon.rnn.LSTMCell(num_hidden=3)  # lacking mxnet.gluon.rnn.LSTMCell(num_hidden=3)
        rnn.LSTMCell(num_hidden=3), rnn.FusedRNNCell(3), rnn.ConvGRUCell  # lacking mxnet.rnn.ConvGRUCell
        import gluonx
        gluonx.rnn.LSTM(3), gluonx.rnn.encode_sentences, gluonx.rnn.RNNParams  # lacking mxnet.rnn.RNNParams
        gluon.nn.Embedding(3, 4, sparse_grad=False), gluon.data.DataLoader(x, num_workers=0)
    """,
}
BAD = "import mxnet as mx\nmx.model.FeedForward('é')\n"


def found(*paths):
    return [(os.path.basename(x.file), x.cell, x.line, x.name or x.kind.value) for x in check(paths).findings]


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_line_gives_what_its_comment_says(name, tmp_path):
    source = textwrap.dedent(PROGRAMS[name])
    (tmp_path / "a.py").write_text(source)
    wanted = [(n, line.partition("  # ")[2]) for n, line in enumerate(source.splitlines(), 1) if "  # " in line]
    assert [(x.line, f"{x.kind.value} {x.name}") for x in check([tmp_path]).findings] == wanted


def test_a_name_is_reported_with_advice_exactly_if_it_is_absent(tmp_path):
    modules, classes = _missing.mxnet_names()
    names = [(path, name) for path, each in (modules | classes).items() for name in each if path != "."]
    lines = [
        f"import mxnet.{path} as m; m.{name}" if path in modules else f"import mxnet; mxnet.{path}.{name}"
        for path, name in names
    ]
    (tmp_path / "all.py").write_text("\n".join(lines))
    lacking = [x for x in check([tmp_path]).findings if x.kind is Kind.LACKING]
    homes = {path: sys.modules.get(f"gluonx.{path}") or eval(f"mx.{path}") for path, _ in names}
    homes["rnn"] = mx.contrib.symbolic_rnn  # as the alias has it
    absent = {n for n, (path, name) in enumerate(names, 1) if not _missing.is_supported(homes[path], name)}
    assert {x.line for x in lacking} == absent
    assert [x.name for x in lacking if not x.text] == []
    wholly = filter(None, (_missing.absent_module(sys.modules[f"gluonx.{path}"]) for path in modules if path != "."))
    assert [path for path in wholly if not _missing.advice_for(path)] == []


def test_a_name_that_is_added_is_no_longer_reported(tmp_path, monkeypatch):
    (tmp_path / "a.py").write_text("from mxnet.nd import Pooling_v1")
    assert found(tmp_path)
    monkeypatch.setitem(vars(mx.nd), "Pooling_v1", mx.nd.relu)
    assert not found(tmp_path)


def test_every_rule_is_about_real_names_and_is_in_the_docs():
    for rule in _differences.RULES:
        things = [value for path in _differences.paths_of(rule) for value in _values.named(path)]
        assert things and all(isinstance(value, _values.Live) for value in things), rule.names
        words = set(rule.arguments.split()) - {"name", "rate"} or [x.rpartition(".")[2] for x in rule.names.split()]
        assert all(re.search(rf"\b{word}\b", MIGRATING) for word in words), rule.names


def test_every_hint_and_operator_in_the_docs_has_a_rule():
    ruled = {word for rule in _differences.RULES for word in re.findall(r"\w+", f"{rule.names} {rule.arguments}")}
    arguments = (each for op in _registry.OPERATORS.values() for each in op.arguments.values())
    hints = {each.name for each in arguments if each.kind is _registry.Kind.HINT}
    table = MIGRATING.partition("## Hints without effect")[2].partition("\n## ")[0]
    listed = {name.rpartition(".")[2] for name in re.findall(r"`([\w.]+)", table)}
    assert hints <= listed
    assert listed - ruled - hints <= {path.rpartition(".")[2] for path in _registry.OPERATORS}
    # These rows differ only for bad or rare values, which the source does not show.
    rare = "a[array] a[mask] bool add mean argmax sort x**0 Deconvolution BatchNorm box_nms ROIAlign Proposal make_loss"
    rows = re.findall(r"^\| [^|`]*`([^`(]+)", MIGRATING.partition("### Operators")[2].partition("###")[0], re.MULTILINE)
    assert {row.rpartition(".")[2] for row in rows} - ruled == {
        *("norm", "split_and_load", "zeros_like"),
        *rare.split(),
        "potrf",
        "SequenceLast",
        "clip_global_norm",
    }


def test_names_are_followed_from_file_to_file(tmp_path):
    files = {
        "a.py": "from pkg import *\nimport pkg.base\nmx.rtc\npkg.base.Base().optimize_for()\nimport os\nos.mx.rtc",
        "pkg/__init__.py": "from .base import mx",
        "pkg/base.py": "import mxnet as mx\nfrom . import user\nclass Base(mx.gluon.HybridBlock): pass",
        "pkg/user.py": "from .base import *",
    }
    (tmp_path / "pkg").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert found(tmp_path) == [("a.py", 0, 3, "mxnet.rtc"), ("a.py", 0, 4, "HybridBlock.optimize_for")]


@pytest.mark.parametrize(
    "data",
    [
        f"\n{BAD}".encode("utf-8-sig"),
        f"# coding: latin-1\n{BAD}".encode("latin-1"),
        f"\n{BAD}".replace("\n", "\r\n").encode(),
        f"'\\d\f'\n{BAD}".replace("\n", "\r").encode(),
    ],
)
def test_encodings_and_line_ends(data, tmp_path):
    (tmp_path / "a.py").write_bytes(data)
    assert found(tmp_path) == [("a.py", 0, 3, "mxnet.model.FeedForward")]


def test_notebooks(tmp_path):
    sources = [
        "%matplotlib inline\n!echo don't \\\n  (stop\nimport mxnet as mx\nfiles = !ls\nmx.nd?\npip install x",
        "%%bash\nmx.rtc",
        "%%time\nif x:\n    !ls\n    y = (3\n% mx.rtc)",
        "%timeit -n 3 mx.log\nawait mx.notebook",
        "print 'old'",
    ]
    cells = [{"cell_type": "code", "source": source.splitlines(keepends=True)} for source in sources]
    (tmp_path / "a.ipynb").write_text(json.dumps({"cells": [{"cell_type": "markdown", "source": "mx.rtc"}, *cells]}))
    wanted = [(4, 5, "mxnet.rtc"), (5, 1, "mxnet.log"), (5, 2, "mxnet.notebook"), (6, 1, "not checked")]
    assert [each[1:] for each in found(tmp_path)] == wanted
    assert "a.ipynb:cell 4:5: mxnet.rtc: lacking. Use" in str(check([tmp_path]).findings[0])


def test_folders_links_and_files_that_cannot_be_read(tmp_path):
    for name in ("src/good.py", ".git/a.py", "env/a.py", "env/pyvenv.cfg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(BAD, encoding="utf-8")
    (tmp_path / "src" / "loop").symlink_to(tmp_path)
    (tmp_path / "self.py").symlink_to(tmp_path / "self.py")
    os.mkfifo(tmp_path / "pipe.py")
    broken = {"old.py": b"print 'a'", "bytes.py": b"'\xff'", "null.py": b"\0", "a.ipynb": b"[]", "b.ipynb": b"{"}
    for name, data in broken.items():
        (tmp_path / name).write_bytes(data)
    unread = [(name, 0, 1, "not checked") for name in sorted([*broken, "pipe.py", "self.py"])]
    assert found(tmp_path, tmp_path / "src") == [*unread, ("good.py", 0, 2, "mxnet.model.FeedForward")]
    assert show(check([tmp_path / "old.py"])) == 1


def test_damaged_source_never_stops_the_check(tmp_path):
    chance, lines = random.Random(0), textwrap.dedent("".join(PROGRAMS.values())).splitlines()
    for number in range(60):
        text = "\n".join(line for line in lines if chance.random() > (0.02 if line[-1:] in ":," else 0.2))
        (tmp_path / f"{number}.ipynb").write_text(json.dumps({"cells": [{"cell_type": "code", "source": text}]}))
    (tmp_path / "long.py").write_text("import mxnet\n" + " + ".join(["mxnet.rtc"] * 1500))
    findings = check([tmp_path]).findings
    assert len({x.file for x in findings}) == 61 and findings[-1].name == "mxnet.rtc"


def test_the_command_runs_nothing_and_gives_a_status(tmp_path):
    (tmp_path / "a.py").write_text("import mxnet as mx\nprint('ran')\nmx.log.get_logger()")
    (tmp_path / "b.py").write_text("import mxnet as mx\nmx.random.seed(1)")
    done = python("-m", "gluonx", "--check", tmp_path / "a.py", tmp_path / "b.py", check=False)
    lines = done.stdout.splitlines()
    assert lines[0] == f"{tmp_path / 'a.py'}:3: mxnet.log.get_logger: lacking. Use Python's logging module."
    assert lines[2:] == ["2 files: 1 lacking, 1 different."] and done.returncode == 1
    assert show(check([tmp_path / "b.py"])) == 0
    done = python("-m", "gluonx", "--check", tmp_path / "absent", check=False)
    assert done.returncode == 2 and "no file or folder" in done.stderr
