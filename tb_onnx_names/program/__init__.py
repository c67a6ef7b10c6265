"""The one form that every source becomes, and what can be done with it before ONNX comes in."""
