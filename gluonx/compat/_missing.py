"""Errors for the names that MXNet has and gluonx lacks."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterable, Mapping
from importlib.machinery import ModuleSpec
from importlib.resources import files
from types import FrameType, ModuleType
from typing import Any, NoReturn

from .._errors import UnsupportedError, UnsupportedMember, unsupported_message
from ._habits import cure_in_module

_BOXES = "Use image.ImageDetIter, which reads the same files."
_DENSE = "Sparse arrays have dense storage: use nd.sparse, tostype() and the ordinary operators."
# From Python 3.12 on, a star import is an intrinsic.
_IMPORTING = ("IMPORT_FROM", "IMPORT_STAR", "CALL_INTRINSIC_1")
_OPERATOR = r"(?:ndarray|symbol)\.(?:\w+\.)?"
# The first pattern that matches the start of a path gives its advice, which may use the pattern's groups.
_ADVICE = {
    r"executor_manager|model\.FeedForward": "Use mx.mod.Module.",
    r"util\.(np_ufunc|wrap_np)|numpy\w*\.|numpy_(dispatch|op)": "Use the functions of mx.np, or NumPy's on asnumpy().",
    # Operators
    _OPERATOR + r"(\w+)_v1": r"Use \1.",
    _OPERATOR + "BatchNormWithReLU": "Use BatchNorm and then relu, or nn.BatchNormReLU.",
    _OPERATOR + "RROIAlign": "Sample the rotated regions with GridGenerator and BilinearSampler.",
    _OPERATOR + "IdentityAttachKLSparseReg": "Add the KL penalty on the mean activation to your loss.",
    _OPERATOR + "(count_sketch|hawkesll)": "Write it with jax.numpy inside a hybridized block.",
    _OPERATOR + "backward_": "Call the forward operator under autograd.record(), and then backward().",
    _OPERATOR + "(dgl_|edge_id|getnnz)": _DENSE,
    _OPERATOR + "group_adagrad_update": "Use optimizer.contrib.GroupAdaGrad.",
    _OPERATOR + "imdecode": "Use image.imdecode.",
    _OPERATOR + "CachedOp": "Use gluon.SymbolBlock, which compiles a graph.",
    r"symbol\.(\w*all_finite|histogram|\w+_update|reset_arrays)": r"A graph cannot hold it. Use nd.\1 on arrays.",
    r".*(quantiz|calibrate_)": "There is no int8 inference. For 16 bits, use cast() or contrib.amp.",
    r".*(to_dlpack_for_write|\.DL[A-Z])": "Values are read-only outside. Use to_dlpack_for_read or from_dlpack.",
    # Blocks and graphs
    r"contrib\.autograd": "Use mx.autograd.",
    r"contrib\.amp\..*convert_": "Make a gluon.SymbolBlock, and give it to amp.convert_hybrid_block.",
    r"contrib\.amp\..*list": "Use amp.list_lp16_ops and amp.list_fp32_ops.",
    r"onnx\..*get_operator_support": "Call onnx.export_model, which names any operator that it cannot export.",
    r"contrib\.onnx\..*get_model_metadata": "Use onnx.get_model_metadata.",
    r"contrib\.onnx": "ONNX files are written and not read. Run one with onnxruntime, or convert it with MXNet itself.",
    r"(operator\.\w+Op$|rtc|library|tvmop|torch)": "Use operator.CustomOp, or JAX code inside a hybridized block.",
    r"operator\.\w*[aA]rguments": "Use inspect.signature on the function in nd.",
    r"gluon\.model_zoo\.vision\.alexnet": "Import AlexNet and alexnet from gluon.model_zoo.vision.",
    r"rnn\..*Conv": "Use the convolutional cells of gluon.contrib.rnn.",
    r"rnn\..*unroll": "Call the cell's unroll().",
    "rnn": "gluonx.rnn is gluon.rnn. Use gluonx.contrib.symbolic_rnn, which is also what mxnet.rnn gives.",
    # Data
    r"io\.(io\.)?ImageDetRecordIter": _BOXES,
    r"contrib\.text\.embedding": "Read the vectors with NumPy, and give them to an Embedding's weight.set_data().",
    r"gluon\.data\.dataloader": "It served MXNet's workers. Give DataLoader num_workers and a batchify_fn.",
    r"test_utils\.get_(mnist|cifar)": "Use the data sets of gluon.data.vision.",
    r"test_utils\.(download_model|get_\w+_data)": "Use gluon.utils.download or gluon.model_zoo.",
    r"test_utils\.\w*numeric_grad": "Use jax.test_util.check_grads on gluonx.functional(net).",
    r"test_utils\.\w*(sparse|csr)": _DENSE,
    "test_utils": "Use test_utils.assert_almost_equal, numpy.testing and numpy.random.",
    # Training, and the library itself
    r"kvstore\.(?:kvstore|base)\.(KVStore|create)$": r"Use mx.kvstore.\1.",
    r"(kvstore|KVStore)": "There are no servers or other kinds of store. Use mx.kv.create('device') or 'dist_sync'.",
    r"optimizer\..*NDabs": "Use nd.abs.",
    r"contrib\.tensorboard": "Write the metrics with tensorboardX's SummaryWriter.",
    "notebook": "Plot the metrics with Matplotlib.",
    "profiler": "There are no servers to profile. Leave it out.",
    r"log\b": "Use Python's logging module.",
    r"error|base\.(Not|register_error)": "Catch mx.MXNetError.",
    r"runtime|libinfo|util\.get_cuda": "Use mx.num_gpus(), jax.devices() or jax.print_environment_info().",
    r"util\.[gs]etenv": "Use os.environ.",
    r"base\.py_str": "Use bytes.decode().",
    r"base\.(with_metaclass|classproperty)|util\.set_module": "It is plain Python: write it out in your own code.",
    r"base|api|(ndarray|symbol)(_doc|\.register|\..*(index|shape_of|_dimension))|io\.utils": (
        "It served MXNet's C library and its wrappers. Use the functions of nd, and asjax() for the array inside."
    ),
}


def mxnet_names() -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """The public names of MXNet 1.9.1's modules, parents first, and of its main classes, by path."""
    found: dict[str, dict[str, list[str]]] = {"module": {}, "class": {}}
    for line in files(__package__).joinpath("mxnet_names.txt").read_text(encoding="utf-8").splitlines():
        kind, path, *names = line.split()
        found[kind][path] = names
    return found["module"], found["class"]


def advice_for(path: str) -> str:
    """What to use in place of one of MXNet's names, such as ``ndarray.contrib.RROIAlign`` or ``rnn.ConvLSTMCell``."""
    return next((found.expand(text) for start, text in _ADVICE.items() if (found := re.match(start, path))), "")


def _message(path: str) -> str:
    return unsupported_message(path, advice_for(path))


def _refuse(path: str) -> NoReturn:
    raise UnsupportedError(_message(path))


class _AbsentClass(type):
    """A class or function that can be imported, subclassed and tested for, but has no calls or members."""

    _path: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse(cls._path)

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}", name=name)
        _refuse(f"{cls._path}.{name}")


@functools.cache
def _stand_in(path: str) -> type:
    return _AbsentClass(path.rpartition(".")[2], (), {"_path": path, "__doc__": _message(path)})


def _look_up(path: str, caller: FrameType) -> type:
    """Programs import much that they never use, so an import gets a stand-in. Any other look-up is refused."""
    if dis.opname[caller.f_code.co_code[caller.f_lasti]] in _IMPORTING:
        return _stand_in(path)
    _refuse(path)


class _Absent:
    """A module's ``__getattr__``. ``paths`` gives MXNet's path for each name, and ``sources`` where one really is."""

    def __init__(self, module: str) -> None:
        self.module = module
        self.paths: dict[str, str] = {}
        self.sources: dict[str, str] = {}
        self.whole: str | None = None

    def __call__(self, name: str) -> Any:
        if name in self.sources:
            with contextlib.suppress(ImportError, AttributeError):
                return pkgutil.resolve_name(self.sources[name])
        if name in self.paths:
            return _look_up(self.paths[name], sys._getframe(1))
        if self.whole is not None and not name.startswith("__"):
            return _look_up(f"{self.whole}.{name}", sys._getframe(1))
        cure = cure_in_module(self.module, name)
        raise AttributeError(f"module {self.module!r} has no attribute {name!r}{cure}", name=name)


def placeholder(name: str, path: str) -> ModuleType:
    """A stand-in for a module that is absent. Scripts often import more than they use, so only using it fails."""
    module = ModuleType(name, f"MXNet's {path}, which gluonx does not support.")
    absent = _Absent(name)
    absent.whole = path
    vars(module).update(__getattr__=absent, __path__=[], __spec__=ModuleSpec(name, None, is_package=True))
    return module


def explain_module(module: ModuleType, path: str, names: Iterable[str]) -> None:
    """Have ``module`` explain each of ``names`` that it lacks."""
    absent = vars(module).setdefault("__getattr__", _Absent(module.__name__))
    for name in names:
        absent.paths.setdefault(name, f"{path}.{name}".lstrip("."))


def offer(module: ModuleType, path: str, sources: Mapping[str, str]) -> None:
    """Let each of these names be imported from ``module``: from its source if it has one, or else as a stand-in."""
    explain_module(module, path, sources.keys() - vars(module).keys())
    vars(module)["__getattr__"].sources.update({name: source for name, source in sources.items() if source})


def absent_module(module: ModuleType) -> str | None:
    """MXNet's path for a module, if it is only a placeholder."""
    return getattr(vars(module).get("__getattr__"), "whole", None)


def absent_name(module: ModuleType, name: str) -> str | None:
    """MXNet's path for a name that ``module`` lacks, if MXNet has it."""
    return getattr(vars(module).get("__getattr__"), "paths", {}).get(name)


def absent_member(cls: type, name: str) -> str | None:
    """The advice for a method that MXNet's class has and ``cls`` lacks, or has only to refuse it."""
    member = inspect.getattr_static(cls, name, None)
    if isinstance(member, UnsupportedMember):
        return member.advice
    if inspect.isfunction(member) and member.__annotations__.get("return") == "NoReturn":
        try:
            member(None)
        except NotImplementedError as error:
            return str(error) if isinstance(error, UnsupportedError) else None
    return None


def is_supported(home: Any, name: str) -> bool:
    """Whether a module or class really has ``name``."""
    return name in vars(home) if isinstance(home, ModuleType) else absent_member(home, name) is None
