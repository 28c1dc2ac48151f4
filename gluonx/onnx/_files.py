"""ONNX's files. Only this module uses the onnx library."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from .._extras import require
from .._version import __version__
from ..formats import Path, atomic_write, replacing_pair
from ._graph import Graph, Value, is_number

OPSET, _IR_VERSION = 18, 8
# Protocol buffers end at 2 GiB.
LARGEST_FILE = 2_000_000_000
# Smaller tensors stay in the model, where shape inference can read them. The others start at a multiple of this.
_PAGE = 4096


def library() -> Any:
    """The onnx library."""
    return require("onnx", "onnx", "ONNX files")


def _described(onnx: Any, value: Value) -> Any:
    shape = [int(size) if is_number(size) else str(size) for size in value.shape]
    return onnx.helper.make_tensor_value_info(value.name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def _message(onnx: Any, graph: Graph, name: str) -> Any:
    def attribute(key: str, value: Any) -> Any:
        if isinstance(value, Graph):
            return _message(onnx, value, key)
        return onnx.helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value

    nodes = [
        onnx.helper.make_node(
            node.op,
            node.inputs,
            node.outputs,
            node.outputs[0],
            **{k: attribute(k, v) for k, v in node.attributes.items()},
        )
        for node in graph.nodes
    ]
    inputs, outputs = ([_described(onnx, x) for x in values] for values in (graph.inputs, graph.outputs))
    return onnx.helper.make_graph(nodes, name, inputs, outputs)


def write(graph: Graph, name: str, path: Path, infer_shapes: bool = False) -> None:
    """Write the model. If it is too large for one file, its weights go beside it, to ``path + ".data"``."""
    onnx, path, used = library(), os.fspath(path), graph.prune()
    model = onnx.helper.make_model(
        _message(onnx, graph, name),
        ir_version=_IR_VERSION,
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        producer_name="gluonx",
        producer_version=__version__,
    )
    tensors = {key: array for key, array in graph.shared.tensors.items() if key in used}
    is_large = model.ByteSize() + sum(array.nbytes for array in tensors.values()) > LARGEST_FILE
    outside: dict[int, np.ndarray] = {}
    offset = 0
    for key, array in tensors.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = model.graph.initializer.add(name=key, dims=array.shape, data_type=kind)
        if is_large and array.nbytes >= _PAGE:
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": f"{os.path.basename(path)}.data", "offset": offset, "length": array.nbytes}
            for field, value in place.items():
                tensor.external_data.add(key=field, value=str(value))
            outside[offset] = array
            offset += array.nbytes + -array.nbytes % _PAGE
        else:
            tensor.raw_data = array.tobytes()
    content = (onnx.shape_inference.infer_shapes(model) if infer_shapes else model).SerializeToString()
    if not outside:
        with atomic_write(path) as file:
            file.write(content)
        return
    with replacing_pair(f"{path}.data", path) as (weights, rest):
        with atomic_write(weights) as file:
            for offset, array in outside.items():
                file.seek(offset)
                file.write(array.tobytes())
        with atomic_write(rest) as file:
            file.write(content)


def get_model_metadata(model_file: Path) -> dict[str, list[tuple[str, tuple[int, ...]]]]:
    """The inputs and outputs of an ONNX file, under ``"input_tensor_data"`` and ``"output_tensor_data"``.

    Each is a list of ``(name, shape)``. As in MXNet, a shape has 0 for a free size.
    """
    graph = library().load(os.fspath(model_file), format="protobuf", load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}

    def listed(values: Any) -> list[tuple[str, tuple[int, ...]]]:
        return [(x.name, tuple(size.dim_value for size in x.type.tensor_type.shape.dim)) for x in values]

    inputs = [x for x in graph.input if x.name not in weights]
    return {"input_tensor_data": listed(inputs), "output_tensor_data": listed(graph.output)}
