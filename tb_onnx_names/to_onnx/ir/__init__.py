"""The ONNX graph while it is being made: nodes and values that carry their lineage, and weights by reference."""
