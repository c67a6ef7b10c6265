"""Finds the tensors whose last bits later ops make much of, so that they can be lowered exactly and the rest fast.

ONNX Runtime's sigmoid is right to about 1e-7 of its range, which is nothing until a logarithm reads it. Its bilinear
resizing gives 0.99999994 for a region of ones, which is nothing until it is cast to integers.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

from tb_onnx_names.program.edit import arguments_of
from tb_onnx_names.program.program import Op, Program, walk
from tb_onnx_names.program.quantizers import left_to_the_runtime

_MAGNIFYING = {"Log", "Log1p", "Xlogy", "Xlog1py", "Sqrt", "Rsqrt", "Pow", "Reciprocal", "Inv"}
_MAGNIFYING |= {"Atanh", "Acos", "Asin", "Erfinv", "Ndtri", "ArgMax", "ArgMin", "TopKV2"}
"""They tell tiny values apart, or those next to 1."""
_DIVIDING = {"RealDiv", "Div", "DivNoNan", "Xdivy"}
"""So do these, in both operands, unless the divisor is a constant."""
_STEPPING = {"Floor", "Ceil", "Round", "Rint", "FloorDiv", "Equal", "NotEqual"}
_STEPPING |= {"Less", "LessEqual", "Greater", "GreaterEqual"}
_PASSING_ON = frozenset(
    """Abs Add AddN AddV2 BiasAdd BroadcastTo Cast CheckNumerics ClipByValue ConcatV2 Cumprod Cumsum Div DivNoNan
    EnsureShape ExpandDims GatherNd GatherV2 Identity IdentityN Max Maximum MaxPool Mean Min Minimum MirrorPad Mul Neg
    Pack Pad PadV2 Prod RealDiv Relu Reshape ResizeBilinear ResizeNearestNeighbor ReverseV2 Select SelectV2 Slice Split
    SplitV Square Squeeze StopGradient StridedSlice Sub Sum TensorListFromTensor TensorListGetItem TensorListSetItem
    TensorListStack Tile Transpose Unpack""".split()  # noqa: SIM905
)
"""They keep a tiny value tiny, or a round one round. A product with weights mixes it with others, and so does not."""

_Needs = Callable[[Op], Sequence[str]]
"""The inputs that an op needs exactly."""


class Exactness:
    """Sets of tensors' names. Each is found when it is first asked for, which most models never do."""

    def __init__(self, program: Program) -> None:
        self._ops = program.ops

    @cached_property
    def magnified(self) -> set[str]:
        """Those that reach a logarithm, a root, a division or a ranking."""

        def needs(op: Op) -> Sequence[str]:
            divides = op.type in _DIVIDING and op.inputs[1] not in self._constants
            return op.inputs if divides or op.type in _MAGNIFYING else ()

        return _reaching(self._ops, needs, set())

    @cached_property
    def stepped(self) -> set[str]:
        """Those that reach a cast to integers, a rounding or a comparison."""
        return _reaching(self._ops, _stepped_inputs, set())

    @cached_property
    def gates(self) -> set[str]:
        """Those that are multiplied by something other than a constant, as the erfc of a GELU is."""
        products = [op for op in walk(self._ops) if op.type == "Mul" and self._constants.isdisjoint(op.inputs)]
        return {name for op in products for name in op.inputs}

    @cached_property
    def _constants(self) -> set[str]:
        return {op.outputs[0].name for op in walk(self._ops) if op.type == "Const"}

    @cached_property
    def left_to_the_runtime(self) -> set[str]:
        """The outputs of quantizers that need not round just as TensorFlow does."""
        return left_to_the_runtime(self._ops)


def _stepped_inputs(op: Op) -> Sequence[str]:
    truncates = op.type == "Cast" and op.outputs[0].dtype.is_integer
    return op.inputs if truncates or op.type in _STEPPING else ()


def _reaching(ops: Sequence[Op], needs: _Needs, found: set[str]) -> set[str]:
    """Adds to `found`, going back from the last op, and through conditions and loops."""
    for op in reversed(ops):
        found.update(needs(op))
        if op.type in _PASSING_ON and any(tensor.name in found for tensor in op.outputs):
            found.update(op.inputs)
        for role, body in op.bodies.items():
            if role != "cond":
                found.update(name for name, made in zip(body.outputs, op.outputs, strict=False) if made.name in found)
            _reaching(body.ops, needs, found)
            found.update(name for name, inner in zip(arguments_of(op), body.inputs, strict=True) if inner.name in found)
    return found
