"""Explains a difference that follows a cast of floats to an integer type too small for them.

TensorFlow leaves the result undefined. It gives the type's limit for most elements, but wraps the last few around.
"""

import tensorflow as tf

from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.program import execute
from tb_onnx_names.program.edit import producers, upstream
from tb_onnx_names.program.program import Program
from tb_onnx_names.to_onnx.verify.comparison import Comparison


def overflow_before(tensor: str, program: Program, comparison: Comparison, feeds: Feeds) -> str:
    """The cause and the remedy, if these inputs overflow a cast on the way to `tensor`. Else an empty text."""
    on_the_way = upstream(producers(program.ops), [tensor])
    casts = [op for op in program.ops if op in on_the_way and op.type == "Cast" and op.outputs[0].dtype.is_integer]
    if not casts:
        return ""
    overflowed: list[tf.DType] = []

    def observer(name: str, value: tf.Tensor) -> tf.Tensor:
        for dtype in (op.outputs[0].dtype for op in casts if op.inputs[0] == name and value.dtype.is_floating):
            floats = execute.as_array(value).astype(float)
            if ((floats <= dtype.min - 1.0) | (floats >= dtype.max + 1.0)).any():
                overflowed.append(dtype)
        return value

    comparison.observe(feeds, observer)
    if not overflowed:
        return ""
    return (
        f"On these inputs the model casts floats to {overflowed[0].name} that lie outside its range, which TensorFlow "
        "leaves undefined. Use tf.saturate_cast, or clip the floats first. If real inputs stay in range, give some "
        "with --sample."
    )
