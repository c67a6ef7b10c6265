"""ONNX to TensorFlow: an ONNX back end whose ops lie in the scopes that the nodes' names give."""

from tb_onnx_names.backend import handlers as handlers
from tb_onnx_names.backend.api import TensorflowBackend
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import register_handler
from tb_onnx_names.backend.representation import TensorflowRep

prepare = TensorflowBackend.prepare
run_model = TensorflowBackend.run_model
run_node = TensorflowBackend.run_node
supports_device = TensorflowBackend.supports_device

__all__ = [
    "HandlerNode",
    "TensorflowBackend",
    "TensorflowRep",
    "prepare",
    "register_handler",
    "run_model",
    "run_node",
    "supports_device",
]
