"""The one way to make a node, so that each has an origin, typed outputs, and none is spent on constants."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.shapes import common
from tb_onnx_names.to_onnx.ir import schemas
from tb_onnx_names.to_onnx.ir.constants import Constant, View
from tb_onnx_names.to_onnx.ir.draft import Dims, Draft, Node, Origin, Unsupported, Value
from tb_onnx_names.to_onnx.ir.folding import FOLDERS, inflates, recipe_key

Operand = Any
"""A `Value`; None for an input that is left out; an array; or a Python number or list, which takes the type of the
input that ONNX ties it to, and int64 where there is none."""

_RESHAPING = ("Reshape", "Squeeze", "Unsqueeze")
_DEEPEST = 30
"""Protobuf reads 100 levels of messages, and each subgraph takes three."""


class Builder:
    """Adds nodes for one op. `b.Add(x, 1)` makes an Add node and returns its output."""

    def __init__(self, draft: Draft, graph: ir.Graph, origin: Origin) -> None:
        self.draft = draft
        self.opset = draft.opset
        self.graph = graph
        self.origin = origin
        self.fused: tuple[str, ...] = ()
        """The other ops that nodes made from now on absorb."""
        self.folds = True
        """Whether a node that reads only constants becomes a constant."""
        self._place: Callable[[Node], None] = graph.append
        self._depth = 0

    @classmethod
    def beside(cls, draft: Draft, node: Node, after: bool = False) -> "Builder":
        """Adds nodes just before `node`, or a single one just after it, with its lineage."""
        assert node.graph is not None
        builder = Builder(draft, node.graph, node.origin)
        builder._place = partial(node.graph.insert_after if after else node.graph.insert_before, node)
        builder.fused = node.fused
        return builder

    def __getattr__(self, op_type: str) -> Callable[..., Value]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return lambda *inputs, **attrs: self.node(op_type, inputs, attrs)[0]

    def node(
        self, op_type: str, inputs: Iterable[Operand], attrs: dict[str, Any] | None = None, count: int = 1
    ) -> list[Value]:
        """Makes a node with `count` outputs. Attributes that are None are left out."""
        attrs = {name: value for name, value in (attrs or {}).items() if value is not None}
        values = self._values(op_type, list(inputs))
        attributes, types = schemas.infer(op_type, self.opset, values, attrs, count)
        constant = op_type in FOLDERS and all(value is not None and value.constant for value in values)
        if constant and self.folds and (folded := self._fold(op_type, values, attrs, types)):
            return folded
        return self.add(op_type, values, attributes, [Value(*type_) for type_ in types])

    def add(
        self, op_type: str, inputs: Sequence[Value | None], attributes: Sequence[ir.Attr], outputs: list[Value]
    ) -> list[Value]:
        """Makes a node just as it is given."""
        node = Node(schemas.domain_of(op_type), op_type, inputs, attributes, outputs=outputs)
        node.origin, node.fused = self.origin, self.fused
        node.bodies = tuple(each.value for each in attributes if each.type == ir.AttributeType.GRAPH)
        self._place(node)
        return outputs

    def const(self, value: Any, elem: ir.DataType = ir.DataType.INT64, label: str | None = None) -> Value:
        """An array keeps its own type. Anything else takes `elem`."""
        array = np.asarray(value) if isinstance(value, np.ndarray | np.generic) else np.array(value, elem.numpy())
        return Value(element_type(array.dtype), array.shape, Constant(array, label=label))

    def derive(
        self, function: Callable[..., Any], *inputs: Value, dims: Dims, recipe: Any, lead: int | None = None
    ) -> Value:
        """A constant with the first input's type that NumPy computes from others. `recipe` identifies `function`."""
        return self._derive(function, inputs, (inputs[0].elem, dims), recipe, lead)

    def note_view(
        self, result: Value, source: Value, perm: Sequence[int] | None = None, rounding: ir.DataType | None = None
    ) -> None:
        """Records that one constant is another, only transposed, reshaped or cast, so that a file can hold just one."""
        assert result.constant and source.constant
        if result.constant.view is None:
            result.constant.view = View(source.constant, source.elem, source.known_dims, perm, self.origin, rounding)

    def cast(self, x: Value, elem: ir.DataType = ir.DataType.INT64) -> Value:
        return x if x.elem == elem else self.Cast(x, to=int(elem))

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        return x if list(perm) == list(range(len(perm))) else self.Transpose(x, perm=[int(axis) for axis in perm])

    def reshape(self, x: Value, dims: Dims) -> Value:
        """To a shape with one free size at most. A 0 copies that size, which lets ONNX carry its name along."""
        if x.dims == dims:
            return x
        free = [[axis for axis, size in enumerate(each) if size is None] for each in (x.dims or (), dims)]
        copied = free[0] == free[1] and math.prod(filter(None, x.dims or ())) == math.prod(filter(None, dims))
        y = self.Reshape(x, [(0 if copied else -1) if size is None else size for size in dims])
        if not y.constant:  # A constant's sizes are all known, and the file needs them.
            y.dims = dims
        return y

    def reduce(self, op_type: str, x: Value, axes: Sequence[int] | None, keepdims: bool = False) -> Value:
        """A Reduce node, whose axes are an attribute or an input by opset. None stands for all axes."""
        if axes is not None and x.dims:  # ONNX Runtime 1.20 passes over a negative axis if the input is empty.
            axes = [axis % x.rank for axis in axes]
        if axes is not None and len(schemas.signature(op_type, self.opset).inputs) > 1:
            return self.node(op_type, [x, list(axes)], {"keepdims": int(keepdims)})[0]
        return self.node(op_type, [x], {"axes": axes and list(axes), "keepdims": int(keepdims)})[0]

    def split(self, x: Value, count: int, axis: int) -> list[Value]:
        """Splits into equal parts."""
        return self.node("Split", [x], {"axis": axis, "num_outputs": count if self.opset >= 18 else None}, count)

    def size(self, x: Value, axis: int) -> Value:
        """The size of one axis as an int64 vector of one element: a constant where it is known."""
        if x.dims is not None and x.dims[axis] is not None:
            return self.const([x.dims[axis]])
        return self.Gather(self.Shape(x), [axis])

    def range(self, count: Value, elem: ir.DataType = ir.DataType.INT64) -> Value:
        """0, 1, ... up to `count`, which has one element."""
        if count.array is not None:
            return self.const(np.arange(count.array.item(), dtype=elem.numpy()))
        return self.cast(self.Range(0, self.cast(self.reshape(count, ())), 1), elem)

    def full(self, shape: Operand, value: float, elem: ir.DataType) -> Value:
        if elem == ir.DataType.STRING:  # ConstantOfShape takes no text. TensorFlow's zero is the empty one.
            return self.Expand(np.array(b"", object), shape)
        return self.ConstantOfShape(shape, value=np.array([value], elem.numpy()))

    def body(self, inputs: Sequence[Value] = ()) -> Self:
        """A builder for a new subgraph, which may read this graph's values. End it with `finish`."""
        if self._depth == _DEEPEST:
            raise Unsupported(
                f"an ONNX file cannot nest more than {_DEEPEST} conditions and loops. Fix sizes with --shape"
            )
        inner = object.__new__(type(self))
        graph = ir.Graph(inputs, [], nodes=[])
        inner.__dict__.update(self.__dict__, graph=graph, _place=graph.append, _depth=self._depth + 1)
        return inner

    def loop_body(self, *state: Value) -> tuple[Self, Value, Value]:
        """A builder for a Loop's body that carries `state`, with the number of the turn and whether to go on."""
        turn, going = Value(ir.DataType.INT64, ()), Value(ir.DataType.BOOL, ())
        return self.body([turn, going, *state]), turn, going

    def finish(self, outputs: Iterable[Value]) -> ir.Graph:
        for value in outputs:
            self.graph.outputs.extend(self.add("Identity", [value], [], [Value(value.elem, value.dims)]))
        return self.graph

    def branch(self, condition: Value, then_branch: ir.Graph, else_branch: ir.Graph) -> list[Value]:
        """An If node."""
        pairs: Any = zip(then_branch.outputs, else_branch.outputs, strict=True)
        outputs = [Value(one.elem, common(one.dims, other.dims)) for one, other in pairs]
        bodies = [ir.AttrGraph("then_branch", then_branch), ir.AttrGraph("else_branch", else_branch)]
        return self.add("If", [condition], bodies, outputs)

    def loop(
        self, trips: Value | None, condition: Value | None, carried: Sequence[Value], body: ir.Graph
    ) -> list[Value]:
        """A Loop node. Returns the carried values, then the stacked ones."""
        trips = trips or self.const(np.iinfo(np.int64).max)  # ONNX lets it be left out, but not every tool does.
        made: Any = body.outputs[1:]
        outputs = [Value(last.elem, common(first.dims, last.dims)) for first, last in zip(carried, made, strict=False)]
        outputs += [Value(v.elem, None if v.dims is None else (None, *v.dims)) for v in made[len(carried) :]]
        return self.add("Loop", [trips, condition, *carried], [ir.AttrGraph("body", body)], outputs)

    def _values(self, op_type: str, inputs: list[Operand]) -> list[Any]:
        while inputs and inputs[-1] is None:
            inputs.pop()
        if all(isinstance(each, Value) for each in inputs):
            return inputs
        signature = schemas.signature(op_type, self.opset)
        tied = {signature.formal(i)[1]: each.elem for i, each in enumerate(inputs) if isinstance(each, Value)}
        for index, each in enumerate(inputs):
            if each is not None and not isinstance(each, Value):
                inputs[index] = self.const(each, tied.get(signature.formal(index)[1], ir.DataType.INT64))
        return inputs

    def _fold(self, op_type: str, inputs: Sequence[Value], attrs: dict[str, Any], types: Sequence[Any]) -> list[Value]:
        """The outputs of a node that reads only constants, or none if it had better stay a node."""
        is_text_cast = op_type == "Cast" and ir.DataType.STRING in (inputs[0].elem, attrs["to"])
        if is_text_cast or any(dims is None or None in dims for _, dims in types):
            return []
        if op_type in ("Cast", "Gather") and inflates(inputs, *types[0]):
            return []
        function = partial(FOLDERS[op_type], **attrs)
        recipe = (op_type, schemas.attribute_key(attrs))
        if op_type != "Split":
            result = self._derive(function, inputs, types[0], recipe, None)
            if op_type in _RESHAPING or "perm" in attrs:
                self.note_view(result, inputs[0], attrs.get("perm"))
            return [result]
        parts = [lambda *xs, i=i: function(*xs, count=len(types))[i] for i in range(len(types))]
        return [self._derive(part, inputs, types[i], (recipe, i, len(types)), None) for i, part in enumerate(parts)]

    def _derive(
        self, function: Any, inputs: Sequence[Value], type_: tuple[ir.DataType, Any], recipe: Any, lead: int | None
    ) -> Value:
        arguments: Any = [value.constant for value in inputs]
        if not any(argument.variables or argument.label for argument in arguments):
            return Value(*type_, Constant.derive(function, arguments, lead))
        key = (recipe, *map(recipe_key, inputs))
        if key not in self.draft.shared:
            self.draft.shared[key] = Constant.derive(function, arguments, lead)
        return Value(*type_, self.draft.shared[key])


def element_type(dtype: np.dtype) -> ir.DataType:
    return ir.DataType.STRING if dtype.kind in "OSU" else ir.DataType.from_numpy(dtype)
