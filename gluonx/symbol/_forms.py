"""What each operator of a graph takes and gives, and how it runs on the one definition in ``ops``."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from .. import nd
from .._core import call
from ..formats import Node, Numbered
from ..nd import REGISTERED, NDArray
from ..ops import OPERATORS, Kind, Operator
from ._catalogue import catalogue, graph_name
from ._text import options_of

Options: TypeAlias = Mapping[str, Any]

BATCH_NORMS = ("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm", "_contrib_BatchNormWithReLU")
# Their last input is a label, which only backward reads.
LOSS_HEADS = ("SoftmaxOutput", "SVMOutput", "LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput")

# The option, and its value, that each optional input comes with.
_PRESENT_IF: dict[str, tuple[str, Any]] = {
    "bias": ("no_bias", False),
    "trans": ("no_trans", False),
    "gamma": ("act_type", "prelu"),
    "state_cell": ("mode", "lstm"),
    "like": ("mode", "like"),
    "length": ("use_length", True),
    "sequence_length": ("use_sequence_length", True),
    "data_lengths": ("use_data_lengths", True),
    "label_lengths": ("use_label_lengths", True),
}


def _if(option: str, *names: str) -> Callable[[Options], Sequence[str]]:
    return lambda options: ("output", *names) if options.get(option) else ("output",)


def _recurrent_outputs(options: Options) -> Sequence[str]:
    return _if("state_outputs", "state_output", "statecell_output")(options)[
        : 3 if options.get("mode") == "lstm" else 2
    ]


def _split_v2_options(options: Options) -> Options:
    rest = {key: value for key, value in options.items() if key not in ("indices", "sections")}
    return {"axis": 1, **rest, "indices_or_sections": options.get("sections") or tuple(options["indices"][1:])}


_PAIRS = "moments _contrib_bipartite_matching _contrib_box_encode _linalg_gelqf _linalg_syevd _linalg_slogdet"
_OUTPUTS: dict[str, Callable[[Options], Sequence[str]]] = {
    **dict.fromkeys(BATCH_NORMS, _if("output_mean_var", "mean", "var")),
    **dict.fromkeys(("LayerNorm", "GroupNorm"), _if("output_mean_var", "mean", "std")),
    **dict.fromkeys(("_contrib_Proposal", "_contrib_MultiProposal"), _if("output_score", "score")),
    **dict.fromkeys(_PAIRS.split(), lambda _: Numbered(2)),
    **dict.fromkeys(("SliceChannel", "amp_multicast"), lambda options: Numbered(options["num_outputs"])),
    **dict.fromkeys(("_contrib_box_nms", "CTCLoss"), lambda _: Numbered(1)),
    "RNN": _recurrent_outputs,
    "_contrib_MultiBoxTarget": lambda _: ("loc_target", "loc_mask", "cls_target"),
    "_sample_multinomial": lambda options: Numbered(2) if options.get("get_prob") else ("output",),
    "_split_v2": lambda options: Numbered(options.get("sections") or len(options["indices"])),
    "topk": lambda options: Numbered(2) if options.get("ret_typ") == "both" else ("output",),
}
_ADAPTED: dict[str, Callable[[Options], Options]] = {
    "_full": lambda options: {"val" if key == "value" else key: value for key, value in options.items()},
    "_split_v2": _split_v2_options,
    "_zeros_without_dtype": lambda options: {key: value for key, value in options.items() if value != -1},
}
_ALSO = {
    "BatchNorm_v1": "BatchNorm",
    "Convolution_v1": "Convolution",
    "Pooling_v1": "Pooling",
    "_CrossDeviceCopy": "identity",
    "_contrib_BatchNormWithReLU": "BatchNorm",
    "_contrib_SparseEmbedding": "Embedding",
    "_grad_add": "elemwise_add",
    "_zeros_without_dtype": "zeros",
}


class Form:
    """One operator of graphs."""

    compiles = True
    subgraphs = 0

    def inputs(self, options: Options) -> Sequence[str] | None:
        """The names of its inputs, or None if it takes any number."""
        return None

    def outputs(self, options: Options) -> Sequence[str]:
        """The names of its outputs."""
        return ("output",)

    def states(self, node: Node) -> Sequence[int]:
        """The positions of the inputs that it updates."""
        return ()

    def lacks(self, node: Node) -> list[str]:
        """What keeps this node from running."""
        return []

    def run(self, node: Node, arrays: list[Any]) -> Any:
        """Its output, or a list of them."""
        raise NotImplementedError


class Declared(Form):
    """An operator of ``ops``."""

    def __init__(self, name: str, op: Operator) -> None:
        self.name, self.op = name, op

    def keywords(self, options: Options) -> dict[str, Any]:
        """The options as the operator's arguments. A graph runs wherever its inputs are."""
        adapted = _ADAPTED[self.name](options) if self.name in _ADAPTED else options
        return {key: value for key, value in adapted.items() if key not in ("ctx", "num_args")}

    def inputs(self, options: Options) -> Sequence[str] | None:
        if self.op.variadic is not None:
            return ("data", "weight") if options.get("sample_type") == "bilinear" else None
        keywords, names = self.keywords(options), []
        for name, argument in self.op.arguments.items():
            if argument.kind is Kind.ARRAY and argument.default is None and name in _PRESENT_IF:
                option, value = _PRESENT_IF[name]
                if keywords.get(option, self.op.arguments[option].default) == value:
                    names.append(name)
            elif argument.kind in (Kind.ARRAY, Kind.OPERAND) and name not in keywords:
                defaulted = argument.default is not inspect.Parameter.empty and self.name.startswith("_random_")
                names += [] if defaulted else [name]
        return names

    def outputs(self, options: Options) -> Sequence[str]:
        return _OUTPUTS[self.name](options) if self.name in _OUTPUTS else ("output",)

    def states(self, node: Node) -> Sequence[int]:
        return (3, 4) if self.name in BATCH_NORMS else ()

    def lacks(self, node: Node) -> list[str]:
        found = []
        for key, value in self.keywords(options_of(node)).items():
            argument = self.op.arguments.get(key)
            if argument is None:
                if catalogue()[self.name].options:  # MXNet ignores attributes on operators that have no options
                    found.append(f"{self.name} with the option {key}")
            elif argument.kind is not Kind.HINT and isinstance(value, str) and not re.fullmatch(r"[\w\- ]*", value):
                found.append(f"{self.name} with the malformed {key} {value[:40]!r}")
        return found

    def run(self, node: Node, arrays: list[Any]) -> Any:
        options = options_of(node)
        keywords = {key: value for key, value in self.keywords(options).items() if key in self.op.arguments}
        names = self.inputs(options)
        if names is None:
            return call(NDArray, self.op, arrays, keywords)
        return call(NDArray, self.op, (), keywords | dict(zip(names, arrays, strict=True)))


class _Custom(Form):
    @staticmethod
    def _prop(options: Options) -> Any:
        given = {key: str(value) for key, value in options.items() if key != "op_type"}
        return REGISTERED[options["op_type"]](**given)

    def inputs(self, options: Options) -> Sequence[str] | None:
        if options["op_type"] not in REGISTERED:
            return None
        prop = self._prop(options)
        return [*prop.list_arguments(), *prop.list_auxiliary_states()]

    def outputs(self, options: Options) -> Sequence[str]:
        return self._prop(options).list_outputs() if options["op_type"] in REGISTERED else ()

    def states(self, node: Node) -> Sequence[int]:
        return () if self.lacks(node) else range(len(self._prop(node.options).list_arguments()), len(node.inputs))

    def lacks(self, node: Node) -> list[str]:
        name = node.options["op_type"]
        return [] if name in REGISTERED else [f"the custom operator {name!r}, until you import what registers it"]

    def run(self, node: Node, arrays: list[Any]) -> Any:
        return nd.Custom(*arrays, **node.options)


class _BooleanMask(Form):
    compiles = False

    def inputs(self, options: Options) -> Sequence[str] | None:
        return "data", "index"

    def run(self, node: Node, arrays: list[Any]) -> Any:
        return nd.contrib.boolean_mask(arrays[0], arrays[1], options_of(node).get("axis", 0))


# The module on control flow adds its own.
SPECIAL: dict[str, Form] = {"Custom": _Custom(), "_contrib_boolean_mask": _BooleanMask()}


@functools.cache
def _declared() -> dict[str, Form]:
    # `random.uniform` also takes arrays; the graph's `_random_uniform` is the flat `random_uniform`.
    paths = sorted(OPERATORS, key=lambda path: "." not in path)
    named = {graph_name(path): path for path in paths} | _ALSO
    return {name: Declared(name, OPERATORS[path]) for name, path in named.items() if name in catalogue()}


def form_of(name: str) -> Form | None:
    """The form of the operator that files call ``name``, if it is supported."""
    return SPECIAL.get(name) or _declared().get(name)


def options_for(form: Form, node: Node) -> Options:
    """The node's options as its form takes them. A custom operator's stay strings."""
    return node.options if isinstance(form, _Custom) else options_of(node)
