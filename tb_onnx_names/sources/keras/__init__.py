"""Keras 2 and 3 models, live or stored. Either is traced once, with placeholders where its weights would be."""

from typing import Any

from tb_onnx_names.options import Options
from tb_onnx_names.program.program import Loaded
from tb_onnx_names.runs.stored import Stored
from tb_onnx_names.sources.keras import live, stored


def load(model: Any, options: Options, weights: bool = True) -> Loaded:
    return (stored if isinstance(model, Stored) else live).load(model, options, weights)
