"""ONNX's back-end interface."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import helper
from onnx.backend.base import Backend

from tb_onnx_names.backend.conversion import convert
from tb_onnx_names.backend.limits import NEWEST_OPSETS
from tb_onnx_names.backend.reading import ModelSource, read_model
from tb_onnx_names.backend.registry import canonical
from tb_onnx_names.backend.representation import TensorflowRep
from tb_onnx_names.errors import ExportError, listed

logger = logging.getLogger(__package__)


class TensorflowBackend(Backend):
    @classmethod
    def prepare(
        cls,
        model: ModelSource,
        device: str = "CPU",
        strict: bool = True,
        logging_level: str | int = "INFO",
        **kwargs: Any,
    ) -> TensorflowRep:
        """Converts a model, or the ONNX file at a path, to a TensorFlow graph. See docs/onnx-tf.md.

        ONNX's interface lets callers pass options of other back ends, so `kwargs` is accepted, and has no effect.
        """
        if not cls.supports_device(device):
            raise ExportError(f"TensorFlow has no device '{device}' here. Use 'CPU', or 'CUDA' where it sees a GPU.")
        try:
            logger.setLevel(logging_level.upper() if isinstance(logging_level, str) else logging_level)
        except (ValueError, TypeError) as error:
            raise ExportError(f"'{logging_level}' is no logging level. Give one such as 'INFO' or 'DEBUG'.") from error
        converted = convert(read_model(model), strict)
        for scope, path in converted.paths.items():
            if path != scope:
                logger.info("The scope %r is named %r in TensorFlow.", scope, path)
        return TensorflowRep(converted, on_gpu=device.upper().startswith("CUDA"))

    @classmethod
    def run_model(cls, model: ModelSource, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node on a list or dict of arrays, in the opset `opset_version` or else the newest."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = names if len(given) == len(names) else list(dict.fromkeys(names))
            inputs = dict(zip(names, given, strict=True)) if len(given) == len(names) else {}
        if set(inputs) != set(names):
            raise ExportError(f"The node takes {listed(names) or 'no input'}. Give one array for each.")
        arrays = {name: np.asarray(array) for name, array in inputs.items()}
        graph = helper.make_graph(
            [node],
            node.op_type,
            [helper.make_tensor_value_info(name, _element_type(array), array.shape) for name, array in arrays.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        domain = canonical(node.domain)
        opsets = NEWEST_OPSETS | {domain: kwargs.pop("opset_version", NEWEST_OPSETS.get(domain, 1))}
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()])
        return cls.run_model(model, arrays, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind, _, index = str(device).upper().partition(":")
        exists = kind == "CPU" or (kind == "CUDA" and bool(tf.config.list_physical_devices("GPU")))
        return exists and index in ("", "0")

    @classmethod
    def is_compatible(cls, model: ModelSource, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except ExportError:
            return False
        return True


def _element_type(array: np.ndarray) -> int:
    return onnx.TensorProto.STRING if array.dtype.kind in "OSU" else helper.np_dtype_to_tensor_dtype(array.dtype)
