"""The mapping between TensorFlow's scopes and ops and ONNX's nodes. Importing it needs neither library."""
