"""Makes the tab's worker store the weights of any model as it does those over 2 GB."""

from tb_onnx_names.to_onnx import write

assert write.MOST_BYTES
write.MOST_BYTES = 0
