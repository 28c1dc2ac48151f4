"""Writing networks as ONNX files. This needs the ``onnx`` extra."""

from ._blocks import export
from ._files import get_model_metadata
from ._symbols import export_model

__all__ = ["export", "export_model", "get_model_metadata"]
