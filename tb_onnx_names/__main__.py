"""`python -m tb_onnx_names` is the command `tb-onnx-names`."""

import sys

from tb_onnx_names.cli import start

sys.exit(start())
