"""Runs TensorFlow and ONNX Runtime on the same inputs, and compares. Only `export` here imports TensorFlow."""
