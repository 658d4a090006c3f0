"""Fitted models in other libraries' formats."""

from hgbt.export.common import encode
from hgbt.export.lightgbm_text import to_lightgbm
from hgbt.export.onnx_graph import to_onnx

__all__ = ["encode", "to_lightgbm", "to_onnx"]
