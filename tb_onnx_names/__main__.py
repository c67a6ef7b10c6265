"""`python -m tb_onnx_names` is the command `tb-onnx-names`."""

import sys

from tb_onnx_names.cli import main

sys.exit(main())
