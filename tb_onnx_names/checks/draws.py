"""Fixed numbers in the place of a model's random ones, so that two runs of it can be compared.

A draw of any shape takes its numbers in order from a short list, and starts over at the end. The list follows from a
key, so each random op has its own. `program/given_draws.py` gives TensorFlow the same numbers.
"""

import zlib
from collections.abc import Mapping
from typing import Literal

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tb_onnx_names.onnx_walk import all_graphs, all_nodes

Distribution = Literal["uniform", "normal", "gumbel"]

_LENGTH = 4099
"""A prime, so that the rows of a large draw differ."""

_DISTRIBUTIONS: dict[str, Distribution] = {
    "RandomUniform": "uniform",
    "RandomUniformLike": "uniform",
    "RandomNormal": "normal",
    "RandomNormalLike": "normal",
    "Multinomial": "gumbel",
}


def numbers(distribution: Distribution, key: str) -> np.ndarray:
    """The list that a draw takes from. It is float32, which every wider type holds exactly."""
    random = np.random.default_rng(zlib.crc32(key.encode()))
    if distribution == "uniform":
        return random.random(_LENGTH, np.float32)
    if distribution == "normal":
        return random.standard_normal(_LENGTH, np.float32)
    return random.gumbel(size=_LENGTH).astype(np.float32)


def with_given_draws(model: onnx.ModelProto, keys: Mapping[str, str] | None = None) -> onnx.ModelProto:
    """A copy of the model that draws nothing, or the model itself if it has no random node.

    `keys` has the key of each random node by its name. Without it, the name is the key.
    """
    if not any(node.op_type in _DISTRIBUTIONS for node in all_nodes(model.graph.node)):
        return model
    given = onnx.ModelProto()
    given.CopyFrom(model)
    # Inner graphs come first, since a node is copied with its subgraphs when it is put back.
    for graph in reversed(all_graphs(given.graph)):
        nodes = []
        for node in graph.node:
            if node.op_type in _DISTRIBUTIONS:
                nodes += _StandIn(node, keys[node.name] if keys else node.name).nodes
            else:
                nodes.append(node)
        changed = onnx.GraphProto(node=nodes)
        del graph.node[:]
        graph.MergeFrom(changed)
    return given


class _StandIn:
    """The nodes that take the place of one random node. They heed each of its attributes."""

    def __init__(self, node: onnx.NodeProto, key: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._node = node
        self._attrs = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        self._numbers = numbers(_DISTRIBUTIONS[node.op_type], key)
        result = self._classes() if node.op_type == "Multinomial" else self._values()
        self.nodes.append(helper.make_node("Identity", [result], node.output, node.name))

    def _values(self) -> str:
        attrs = self._attrs
        if self._node.op_type.startswith("RandomUniform"):
            offset = attrs.get("low", 0.0)
            scale = attrs.get("high", 1.0) - offset
        else:
            offset, scale = attrs.get("mean", 0.0), attrs.get("scale", 1.0)
        like = self._node.input[0] if self._node.input else None
        shape = self._add("Shape", like) if like else self._constant(np.array(attrs["shape"], np.int64))
        values = self._taken(self._numbers * np.float32(scale) + np.float32(offset), shape)
        if like and "dtype" not in attrs:
            return self._add("CastLike", values, like)
        return self._add("Cast", values, to=attrs.get("dtype", onnx.TensorProto.FLOAT))

    def _classes(self) -> str:
        """The largest logit, once Gumbel noise is added, is a sample. Rounding seldom changes which one that is."""
        logits = self._add("Cast", self._node.input[0], to=onnx.TensorProto.FLOAT)
        rows = self._add("Unsqueeze", logits, self._constant(np.array([1], np.int64)))
        repeats = self._constant(np.array([1, self._attrs.get("sample_size", 1), 1], np.int64))
        noise = self._taken(self._numbers, self._add("Mul", self._add("Shape", rows), repeats))
        classes = self._add("ArgMax", self._add("Add", rows, noise), axis=2, keepdims=0)
        return self._add("Cast", classes, to=self._attrs.get("dtype", onnx.TensorProto.INT32))

    def _taken(self, values: np.ndarray, shape: str) -> str:
        """A tensor of that shape, filled with `values` over and over."""
        zero, one, length = (self._constant(np.array(each, np.int64)) for each in (0, 1, len(values)))
        ones = self._add("Expand", one, shape)
        positions = self._add("Range", zero, self._add("Size", ones), one)
        taken = self._add("Gather", self._constant(values), self._add("Mod", positions, length))
        return self._add("Reshape", taken, shape)

    def _constant(self, array: np.ndarray) -> str:
        return self._add("Constant", value=numpy_helper.from_array(array))

    def _add(self, op_type: str, *inputs: str, **attrs: int | onnx.TensorProto) -> str:
        name = f"{self._node.output[0]} (given {len(self.nodes)})"
        node = helper.make_node(op_type, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attrs.items())
        self.nodes.append(node)
        return name
