"""What the search needs to know of a precision."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.draft import Node, Value
from tb_onnx_names.to_onnx.precision.choices import Choices, Plan
from tb_onnx_names.to_onnx.precision.rewriting import Rewriter


class Scheme(Protocol):
    choices: Choices

    def rounded_tensor(self, tensor: Value, array: np.ndarray) -> np.ndarray:
        """The values that a unit would see in the place of these, in float32."""

    def rounded_weight(self, weight: Constant) -> np.ndarray:
        """The values that the stored weight stands for, in the weight's own type."""

    def rewriter(self, plan: Plan) -> Rewriter: ...

    def reasons(self, plan: Plan) -> Mapping[Node, str]:
        """Why a plan that pays no heed to error leaves out these nodes, in a sentence each."""
