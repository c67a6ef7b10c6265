"""Traces a layer once for all of its twins.

The first call becomes a *template*. A call of a twin on like inputs is traced as one marker. Once the graph is flat,
each marker is replaced by a copy of the template's ops, under the names that a real call would have given them.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tb_onnx_names.program import edit
from tb_onnx_names.program.program import Op
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.marker import MARKER, marker
from tb_onnx_names.sources.keras.patches.table import private
from tb_onnx_names.sources.keras.patches.twins import family_of

_OPAQUE = re.compile(f"{MARKER}|Placeholder|Resource|Assign|If$|While|Case|Call|Random|Check|Print")
"""The ops that become something else as the graph is flattened, or are refused."""


class _Template(NamedTuple):
    prefix: str
    """What the names of its ops begin with, such as `block/conv/`."""
    arguments: Sequence[tf.Tensor]
    """The layer's inputs, then its variables."""
    ops: Sequence[tf.Operation]
    output: tf.Tensor


class Stamps:
    """The templates and markers of one trace."""

    def __init__(self, graph: tf.Graph, read: Callable[[keras.Variable], tf.Tensor]) -> None:
        self._graph, self._read = graph, read
        self._templates: dict[Hashable, _Template | None] = {}
        """None for a call that cannot be copied."""
        self._markers: dict[str, tuple[_Template, str]] = {}
        """The template and the prefix of each marker, by its name."""
        self._called: set[int] = set()
        """The ids of the Keras 2 layers that were called."""
        self.made: list[tf.Operation] = []
        """Every op of the trace so far."""
        self.flattened: dict[tf.Operation, Op] = {}

    def call(
        self, call: Callable[..., Any], layer: Layer, name: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """`name` is the layer's, as the names of ops can hold it."""
        inputs = () if family_of(layer) is None else tf.nest.flatten(args)
        has_options = any(value is not None and value is not False for value in kwargs.values())
        if not inputs or has_options or not all(map(self._is_plain, inputs)):
            return call(layer, *args, **kwargs)
        # `Multiply` has other ops for `[x, x]` than for `[x, y]`, so the key tells which inputs are one tensor.
        position = {id(tensor): index for index, tensor in enumerate(inputs)}
        key = family_of(layer), *((position[id(each)], each.dtype, str(each._shape)) for each in inputs), *kwargs
        trace = self._in_keras_3 if generations.generation_of(layer) == 3 else self._in_keras_2
        return trace(lambda: call(layer, *args, **kwargs), layer, name, inputs, key)

    def expand(self, ops: Iterable[Op]) -> tuple[Op, ...]:
        result = []
        for op in ops:
            result += self._stamped(op, *self._markers[op.name]) if op.name in self._markers else [op]
        return tuple(result)

    def _in_keras_3(
        self, call: Callable[[], Any], layer: Layer, name: str, inputs: Sequence[tf.Tensor], key: Hashable
    ) -> Any:
        """Each call has a name scope of its own, and a variable is a placeholder for its value."""
        arguments = [*inputs, *map(self._read, generations.own_variables(layer))]
        if template := self._templates.get(key):
            return self._marker(template, self._graph.unique_name(name) + "/", arguments)
        start, prefix = len(self.made), self._graph.unique_name(name, mark_as_used=False) + "/"
        output = call()
        if key not in self._templates:
            self._templates[key] = self._template(prefix, arguments, self.made[start:], output)
        return output

    def _in_keras_2(
        self, call: Callable[[], Any], layer: Layer, name: str, inputs: Sequence[tf.Tensor], key: Hashable
    ) -> Any:
        """All calls of a layer share one name scope, and the first captures the handles of its variables.

        So only a first call is like that of a twin.
        """
        if id(layer) in self._called:
            return call()
        self._called.add(id(layer))
        variables = list(map(generations.unwrapped, generations.own_variables(layer)))
        start, prefix = len(self.made), edit.join(self._graph.get_name_scope(), name) + "/"
        template = self._templates.get(key)
        if template and self._reserve_names(template, name, prefix):
            handles = []
            for variable, first in zip(variables, template.arguments[len(inputs) :], strict=True):
                self._graph.watch_variable(variable)
                handles.append(self._graph.capture(variable.handle, _renamed(first.op, template, prefix) + "/"))
            return self._marker(template, prefix, [*inputs, *handles])
        output = call()
        if key not in self._templates:
            self._templates[key] = self._template_with_handles(prefix, inputs, variables, self.made[start:], output)
        return output

    def _template_with_handles(
        self,
        prefix: str,
        inputs: Sequence[tf.Tensor],
        variables: Sequence[tf.Variable],
        made: list[tf.Operation],
        output: Any,
    ) -> _Template | None:
        """None unless this call was the first to read each of the variables."""
        if not all(variable in self._graph._watched_variables for variable in variables):
            return None
        handles = [self._graph.capture(variable.handle) for variable in variables]
        captures = {handle.op for handle in handles}
        if not captures.issubset(made):
            return None
        return self._template(prefix, [*inputs, *handles], [op for op in made if op not in captures], output)

    def _reserve_names(self, template: _Template, name: str, prefix: str) -> bool:
        """Keeps later ops from taking the names that the copies will have. False if one is taken already."""
        wanted = set()
        for op in *template.ops, *(tensor.op for tensor in template.arguments if tensor.dtype == tf.resource):
            path = op.name.removeprefix(template.prefix)
            while path:
                wanted.add(path)
                path = edit.folder_of(path)
        unique_name = self._graph.unique_name
        if any(unique_name(f"{name}/{path}", mark_as_used=False) != prefix + path for path in wanted):
            return False
        for path in wanted:
            unique_name(f"{name}/{path}")
        return True

    def _is_plain(self, tensor: Any) -> bool:
        """Whether it is a tensor without a mask, outside any loop or branch."""
        is_here = tf.is_symbolic_tensor(tensor) and tensor.graph is self._graph is tf.compat.v1.get_default_graph()
        return is_here and private("keras.src.backend.common.masking.get_keras_mask")(tensor) is None

    def _template(
        self, prefix: str, arguments: list[tf.Tensor], ops: list[tf.Operation], output: Any
    ) -> _Template | None:
        if not self._is_plain(output) or output.op not in ops:
            return None
        known = {id(tensor) for tensor in (*arguments, *(tensor for op in ops for tensor in op.outputs))}
        is_closed = all(id(tensor) in known for op in ops for tensor in op.inputs)
        is_plain = all(op.name.startswith(prefix) and not _OPAQUE.search(op.type) for op in ops)
        return _Template(prefix, arguments, ops, output) if is_closed and is_plain else None

    def _marker(self, template: _Template, prefix: str, arguments: list[tf.Tensor]) -> tf.Tensor:
        """It has the name of the op that will make the output, so no reader has to change."""
        name = _renamed(template.output.op, template, prefix)
        # TensorFlow takes a name that ends in a slash as it is.
        outputs = marker(self._graph, name + "/", arguments, [each.dtype for each in template.output.op.outputs])
        output = outputs[template.output.value_index]
        output.set_shape(template.output.shape)
        self._markers[name] = template, prefix
        return output

    def _stamped(self, marker: Op, template: _Template, prefix: str) -> list[Op]:
        names = {tensor.name: given for tensor, given in zip(template.arguments, marker.inputs, strict=True)}
        stamped, skip = [], len(template.prefix)
        for op in map(self.flattened.__getitem__, template.ops):
            name = prefix + op.name[skip:]
            outputs = tuple([tensor._replace(name=prefix + tensor.name[skip:]) for tensor in op.outputs])
            names |= {old.name: new.name for old, new in zip(op.outputs, outputs, strict=True)}
            inputs = tuple([names[each] for each in op.inputs])
            if op.type == "ReadVariableOp":  # Flattening has replaced each handle by its value.
                stamped.append(edit.identity(name, marker.scope, inputs[0], outputs[0]))
            else:
                stamped.append(Op(name, op.type, marker.scope, inputs, outputs, op.attrs))
        return stamped


def _renamed(op: tf.Operation, template: _Template, prefix: str) -> str:
    return prefix + op.name.removeprefix(template.prefix)
