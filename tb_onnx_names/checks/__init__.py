"""What checking an export and an import share: inputs, ONNX Runtime and comparing tensors. No TensorFlow."""
