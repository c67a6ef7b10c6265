"""The limits of an import. docs/onnx-tf.md states them."""

MOST_BYTES = 2_000_000_000
"""Weights become constants of one GraphDef, and a protocol buffer ends at 2 GiB."""
MOST_NODES = 500_000
"""Counted with every call of a function expanded."""
DEEPEST_NESTING = 24
"""Of subgraphs and calls of functions, together."""
MOST_VERIFIED_BYTES = 8_000_000_000
"""Of all the tensors that the model computes from one set of inputs."""
NEWEST_OPSETS = {"": 29, "ai.onnx.ml": 5}
"""A later opset may change what an op means, so a built-in handler is not trusted with it."""
