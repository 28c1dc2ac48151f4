"""The names and arguments that gluonx has but treats differently. ``docs/migrating.md`` describes each."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ...block import HINTS
from ...kvstore import _DISTRIBUTED, KVStore
from ._findings import Kind
from ._values import Live, named

# The value of an argument that is not a literal.
UNKNOWN = object()


class Rule(NamedTuple):
    """About any use of ``names`` or, if there are ``arguments``, a call that passes one with a value that ``fits``.

    ``F.x`` stands for ``nd.x`` and ``sym.x``. A rule about a class's arguments holds for its subclasses too.
    """

    kind: Kind
    names: str
    arguments: str
    text: str
    fits: Callable[[Any], bool] = lambda value: True


def _is_set(value: Any) -> bool:
    return value is not UNKNOWN and bool(value)


def _may_be_set(value: Any) -> bool:
    return bool(value)


def _is_sparse(value: Any) -> bool:
    return value in ("csr", "row_sparse")


def _is_refused_store(value: Any) -> bool:
    try:
        with contextlib.suppress(ValueError):
            KVStore(value)
    except NotImplementedError:
        return True
    return False


def _spans_processes(value: Any) -> bool:
    return isinstance(value, str) and value.lower() in _DISTRIBUTED


def _above_one(value: Any) -> bool:
    return isinstance(value, int) and value > 1


_refused, _differs, _hint = (functools.partial(Rule, kind) for kind in (Kind.LACKING, Kind.DIFFERENT, Kind.NO_EFFECT))
_DENSE = "A sparse array takes the memory of a dense one, and a new one above 2 GiB is refused."
_TUNING = "It only tuned MXNet's speed or storage, and can stay."
_MODULES = "mod.Module mod.BucketingModule"
_ONE_PLACE = "A graph runs on one context. If it does not fit, pass memory_budget."
_STORES = "gluon.Trainer kvstore.create"
_STORE_METHODS = " ".join(f"kvstore.KVStore.{x}" for x in ("push", "pull", "pushpull", "broadcast", "row_sparse_pull"))
_ITERATORS = "io.CSVIter io.LibSVMIter io.MNISTIter io.ImageRecordIter io.ImageRecordUInt8Iter io.ImageRecordInt8Iter"

RULES = [
    _refused("F.batch_dot", "forward_stype", "Its result is dense. Leave it out.", _is_sparse),
    _refused(_STORES, "kvstore name", "Use 'dist_sync' to span several processes.", _is_refused_store),
    _refused("gluon.Trainer", "compression_params", "Gradients are never compressed. Leave it out.", _is_set),
    _refused("gluon.HybridBlock.hybridize", "backend backend_opts", "XLA compiles every block. Leave it out.", _is_set),
    _refused(f"{_MODULES} sym.Symbol.bind sym.Symbol.simple_bind", "group2ctx group2ctxs", _ONE_PLACE, _may_be_set),
    _refused(_MODULES, "compression_params", "Gradients are never compressed. Leave it out.", _is_set),
    _refused("F.arange", "infer_range", "Use contrib.arange_like or x.shape.", _is_set),
    _refused("F.contrib.MultiBoxDetection", "background_id", "Make the background class 0.", _is_set),
    _refused("gluon.rnn.RNNCell gluon.rnn.LSTMCell gluon.rnn.GRUCell", "num_hidden", "Use gluon.rnn's hidden_size."),
    _differs(_STORES, "kvstore name", "Call distributed.initialize() first. There are no servers.", _spans_processes),
    _differs(
        "gluon.Trainer",
        "compression_params",
        "Any compression is refused, so this must be None.",
        lambda value: value is UNKNOWN,
    ),
    _differs(
        "nd.contrib.SyncBatchNorm", "ndev", "It cannot train so on arrays. Use gluon.contrib.nn's layer.", _above_one
    ),
    _differs(
        "gluon.contrib.nn.SyncBatchNorm",
        "",
        "It pools over the contexts of its parameters, whatever num_devices is, and weights shards by their size.",
    ),
    _differs(
        "nd.sparse.csr_matrix nd.sparse.row_sparse_array nd.sparse.array nd.sparse.zeros nd.sparse.empty", "", _DENSE
    ),
    _differs("nd.NDArray.tostype F.cast_storage F.zeros nd.empty", "stype", _DENSE, _is_sparse),
    _differs("gluon.Parameter gluon.ParameterDict.get sym.var", "stype", "The array is dense.", _is_sparse),
    _differs("random.seed", "", "A seed repeats a gluonx run, but gives other numbers than MXNet's."),
    _differs("gluon.Trainer.save_states", "", "The file is gluonx's own, and MXNet cannot read it."),
    _differs("F.random.multinomial", "", "It normalizes its weights."),
    _differs("gluon.nn.SELU", "", "It has the true gradient below 0, so the network trains differently."),
    _differs("F.SoftmaxActivation", "", "Beyond two axes it has the true gradient, so the network trains differently."),
    _differs("gluon.nn.PReLU", "", "After BatchNorm, hybridized, the slope has its true gradient. MXNet's is scaled."),
    _differs("F.SoftmaxOutput", "out_grad", "It multiplies by the incoming gradient.", _is_set),
    _differs("gluon.nn.Dropout F.Dropout", "rate p", "It gives zeros, not NaN.", lambda value: value == 1),
    _differs("F.contrib.BilinearResize2D", "scale_height scale_width", "Each scale applies to its own axis."),
    _differs(
        "F.contrib.MultiBoxTarget", "minimum_negative_samples", "It applies on a CPU too, unlike MXNet's.", _may_be_set
    ),
    _differs("F.Custom", "", "In a compiled block it calls back into Python, with arrays on cpu(0)."),
    _differs(
        "F.contrib.foreach F.contrib.while_loop F.contrib.cond",
        "",
        "When it is compiled, states must keep their shapes, and both branches must give the same ones.",
    ),
    _differs(
        "F.contrib.boolean_mask", "", "It reads values, so it cannot be compiled. Use where() in a hybridized block."
    ),
    _differs("nd.contrib.adamw_update", "", "It leaves the gradient as it was."),
    _differs("F.mp_lamb_update_phase2", "", "It moves the master weight too."),
    _differs("F.image.random_saturation", "", "It mixes with a pixel's true grey, where MXNet uses the blue channel."),
    _differs(
        "gluon.data.DataLoader",
        "num_workers",
        "Workers are new processes with their own random streams, and their batches are on cpu(0).",
        _may_be_set,
    ),
    _differs("gluon.data.DataLoader", "pin_memory", "It only labels batches cpu_pinned.", _may_be_set),
    _differs("gluon.loss.CTCLoss", "", "A sample that cannot be aligned has loss 0 and no gradient."),
    _differs("gluon.Trainer.step gluon.Trainer.update", "ignore_stale_grad", "It also skips unused layers.", _is_set),
    _hint("gluon.HybridBlock.hybridize gluon.Block.hybridize", " ".join(HINTS), _TUNING),
    _hint("gluon.Trainer", "update_on_kvstore", _TUNING, lambda value: value is not None),
    _hint("gluon.Trainer optimizer.Optimizer optimizer.create", "aggregate_num", _TUNING),
    _hint(_STORE_METHODS, "priority ignore_sparse", _TUNING),
    _hint("optimizer.LBSGD", "num_epochs", _TUNING),
    _hint(_ITERATORS, "verbose silent ctx device_id shuffle_chunk_size", _TUNING),
    _hint("io.CSVIter io.MNISTIter", "prefetch_buffer", _TUNING),
    _hint("engine.bulk engine.set_bulk_size Context.empty_cache", "", _TUNING),
    _hint("sym.Symbol.bind", "shared_exec", _TUNING, _may_be_set),
    _hint("nd.from_numpy", "zero_copy", "The array is always copied."),
]


def paths_of(rule: Rule) -> list[str]:
    """The paths under ``mxnet`` that a rule is about."""
    homes = ("nd.", "sym.")
    return [path for x in rule.names.split() for path in ([h + x[2:] for h in homes] if x[:2] == "F." else [x])]


@functools.cache
def _rules_by_thing() -> dict[int, list[Rule]]:
    found: dict[int, list[Rule]] = {}
    for rule in RULES:
        for thing in {id(x.thing) for path in paths_of(rule) for x in named(path) if isinstance(x, Live)}:
            found.setdefault(thing, []).append(rule)
    return found


def about_name(value: Live) -> list[Rule]:
    """The rules about any use of ``value``."""
    return [rule for rule in _rules_by_thing().get(id(value.thing), ()) if not rule.arguments]


@functools.cache
def _parameters(thing: Any) -> Mapping[str, inspect.Parameter] | None:
    try:
        return inspect.signature(thing).parameters
    except (TypeError, ValueError):
        return None


def positional_names(callee: Live) -> list[str]:
    """The names that a call's positional arguments get."""
    parameters = (_parameters(callee.thing) or {}).values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][callee.is_bound :]


def about_argument(callee: Live, name: str, value: Any) -> Iterator[tuple[Kind, str]]:
    """What there is to say about passing ``value``, a literal or ``UNKNOWN``, as the argument ``name``."""
    for owner in getattr(callee.thing, "__mro__", [callee.thing]):
        for rule in _rules_by_thing().get(id(owner), ()):
            if name in rule.arguments.split() and rule.fits(value):
                yield rule.kind, rule.text
    parameter = (_parameters(callee.thing) or {}).get(name)
    if parameter is not None and parameter.annotation == "Hint" and value is not None and value is not False:
        yield Kind.NO_EFFECT, _TUNING


def refuses_keyword(callee: Live, name: str) -> str | None:
    """The advice, if ``callee`` has no argument ``name``."""
    parameters = _parameters(callee.thing)
    if parameters is None or name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        return None
    if hasattr(callee.thing, "__signature__"):  # an operator, which also takes labels or, in a graph, any attribute
        in_graph = not callee.thing.__module__.startswith("gluonx.nd")
        if in_graph or name in ("ctx", "attr", "num_args", "__layout__"):
            return None
    return f"There is no such argument. It takes: {', '.join(list(parameters)[callee.is_bound :]) or 'none'}."
