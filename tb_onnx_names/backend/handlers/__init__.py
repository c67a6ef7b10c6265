"""The built-in handlers, one family of ops to a file. Importing a file lists its handlers.

An op that ONNX defines by a function body has none, unless TensorFlow has it as one op, older opsets lack the body,
or the body loses precision.
"""

from tb_onnx_names.backend.handlers import (  # noqa: F401
    arithmetic,
    casting,
    control_flow,
    convolution,
    detection,
    elementwise,
    generators,
    images,
    indexing,
    linear_algebra,
    machine_learning,
    normalization,
    packed,
    pooling,
    quantization,
    recurrent,
    reductions,
    resize,
    sampling,
    sequences,
    shapes,
    signals,
    slicing,
    softmax,
    sorting,
    text,
)
