"""What a run holds, and which graph and weights an export takes from it. Local folders need no TensorFlow."""

from tb_onnx_names.runs.lookup import describe, select
from tb_onnx_names.runs.run import CheckpointInfo, Run
from tb_onnx_names.runs.snapshot import unchanged
from tb_onnx_names.runs.stored import Stored

__all__ = ["CheckpointInfo", "Run", "Stored", "describe", "select", "unchanged"]
