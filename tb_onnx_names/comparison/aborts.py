"""Finds out whether ONNX Runtime would end the process that loads a file, without losing this process.

Its optimizer moves quantization past nodes such as Transpose. Some releases abort where that reaches a tensor that a
subgraph reads. No exception is raised, so a file of that kind is first loaded by a process of its own.
"""

import subprocess
import sys
from pathlib import Path

import onnx

from tb_onnx_names.checks import runtime
from tb_onnx_names.onnx_walk import all_nodes, subgraphs_of

ABORT_MESSAGE = (
    "It aborts the whole process when it loads the file with its optimizations. That happens where a loop or a branch "
    "reads a quantized tensor from outside. Leave that tensor in float."
)

_LOAD = """
import sys
import onnxruntime

options = onnxruntime.SessionOptions()
for library in sys.argv[2:]:
    options.register_custom_ops_library(library)
onnxruntime.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])
"""
_ORDINARY_EXITS = (0, 1)
"""Python exits with 1 after an exception, which this process can catch as well."""


def aborts_when_optimized(model: onnx.ModelProto, path: Path) -> bool:
    """`path` holds `model`. Only a file with both quantization and a subgraph costs a process."""
    nodes = list(all_nodes(model.graph.node))
    for function in model.functions:
        nodes += all_nodes(function.node)
    is_quantized = any(node.op_type in ("QuantizeLinear", "DequantizeLinear") for node in nodes)
    if not is_quantized or not any(subgraphs_of(node) for node in nodes):
        return False

    # Without -P, a `numpy.py` in the current folder would run.
    command = [sys.executable, "-P", "-c", _LOAD, str(path)]
    if any(node.domain == runtime.EXTENSIONS_DOMAIN for node in nodes):
        command.append(runtime.extensions_library())
    child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return child.returncode not in _ORDINARY_EXITS
