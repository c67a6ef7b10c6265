"""From a Program to a verified ONNX file: lowering, passes, naming, writing and verification."""
