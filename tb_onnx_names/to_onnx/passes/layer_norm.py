"""Finds layer normalization over the last axis in a stored graph, which holds only its arithmetic."""

from collections.abc import Callable
from typing import Any

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import SINGLE_OR_HALF, Draft, Node, Value, reduced_axes
from tb_onnx_names.to_onnx.ir.edit import fuse
from tb_onnx_names.to_onnx.passes.patterns import Match, match

_FIRST_OPSET = 17


def mean(of: Any, axes: Callable[[int], list[int]] = lambda rank: [rank - 1]) -> Any:
    """The pattern of a mean that keeps its axes. `axes` gives them for a rank."""

    def test(node: Node) -> bool:
        return bool(node.attr("keepdims", 1)) and reduced_axes(node) == axes(node.inputs[0].rank)

    return ("ReduceMean", test), of


def _forms(variance: Any) -> list[Any]:
    deviation = ("Sqrt", ("Add", variance, "epsilon"))
    factor = ("Mul", ("Reciprocal", deviation), "scale")
    return [
        ("Add", ("Mul", _CENTRED, factor), "shift"),
        ("Add", ("Mul", "x", factor), ("Sub", "shift", ("Mul", mean("x"), factor))),
        ("Add", ("Mul", "x", factor), ("Add", ("Mul", ("Neg", mean("x")), factor), "shift")),
        ("Add", ("Mul", ("Mul", _CENTRED, ("Reciprocal", deviation)), "scale"), "shift"),
        ("Add", ("Mul", ("Div", _CENTRED, deviation), "scale"), "shift"),
    ]


def _filled_with(number: int) -> Callable[[Value], bool]:
    def test(value: Value) -> bool:
        spread = value.made_by("Unsqueeze")
        fill = spread and spread.inputs[0].made_by("ConstantOfShape")
        array = fill.attr("value").numpy() if fill else value.array
        return array is not None and bool((array == number).all())

    return test


def _through_batch_norm() -> Any:
    """Keras 2 reshapes to [1, rows, size, 1] and runs a batch norm in training mode over the rows."""
    rows = ("Reshape", "x", "rows")
    centred = ("Sub", rows, mean(rows, lambda rank: [0, 2, 3]))
    deviation = ("Sqrt", ("Add", mean(("Mul", centred, centred), lambda rank: [0, 2, 3]), "epsilon"))
    normal = ("Add", ("Mul", ("Div", centred, deviation), _filled_with(1)), _filled_with(0))
    return "Add", ("Mul", ("Reshape", normal, "shape"), "scale"), "shift"


_CENTRED = ("Sub", "x", mean("x"))
_VARIANCE = mean(("Mul", _CENTRED, _CENTRED))
_CORRECTED_VARIANCE = ("Max", ("Sub", _VARIANCE, ("Mul", mean(_CENTRED), mean(_CENTRED))), 0)
_PATTERNS = [*_forms(_VARIANCE), *_forms(_CORRECTED_VARIANCE), _through_batch_norm()]


def fuse_layer_norm(draft: Draft, node: Node) -> None:
    if node.op_type != "Add" or draft.opset < _FIRST_OPSET or node.output.elem not in SINGLE_OR_HALF:
        return
    product = next(filter(None, (value.made_by("Mul") for value in node.inputs)), None)
    if product is None or all(value.constant or value.made_by("Transpose") for value in product.inputs):
        return  # A batch norm after a convolution, which is by far the most common Add.
    for pattern in _PATTERNS:
        found = match(draft, pattern, node)
        if found and _fits(found, node):
            x, scale, shift, epsilon = (found.values[name] for name in ("x", "scale", "shift", "epsilon"))
            b = Builder.beside(draft, node)
            scale, shift = (b.reshape(each, x.known_dims[-1:]) for each in (scale, shift))
            fuse(b.LayerNormalization(x, scale, shift, epsilon=epsilon.scalar), node, *found.nodes)
            return


def has_plain_settings(found: Match, last: Node, *weights: str) -> bool:
    """Whether a normalization's node can take what was found: one epsilon, and weights along the last axis of `x`."""
    x = found.values["x"]
    size = x.known_dims[-1]
    if found.values["epsilon"].scalar is None or x.dims != last.output.dims or size is None:
        return False
    values = [found.values[name] for name in weights]
    return all(value.constant and value.dims == (1,) * (value.rank - 1) + (size,) for value in values)


def _fits(found: Match, last: Node) -> bool:
    if not has_plain_settings(found, last, "scale", "shift"):
        return False
    values = found.values
    return "rows" not in values or _reshapes_to_rows(values["x"], values["rows"], values["shape"])


def _reshapes_to_rows(x: Value, rows: Value, back: Value) -> bool:
    """Whether the shape `rows` ends in the last size of `x` and a 1, and the shape `back` is that of `x` again."""
    cast = rows.made_by("Cast")
    joined = (cast.inputs[0] if cast else rows).made_by("Concat")
    parts = joined.inputs[-2:] if joined else [rows]
    tail = [size for part in parts if part.array is not None for size in part.array.tolist()][-2:]
    source = back.made_by("Shape")
    restored = x.known_dims.count(None) <= 1 or (source is not None and source.inputs[0] is x)
    return restored and tail == [x.known_dims[-1], 1]
