"""Exports one expression of TensorFlow or Keras functions, and compares the file with TensorFlow's eager result.

The names that an expression leaves free are its inputs, which `INPUTS` describes.
"""

import ast
import itertools
import os
import re
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import onnx
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names.errors import ExportError
from tb_onnx_names.options import DEFAULT_OPSET
from tests.support.contract import assert_shapes_hold, assert_well_formed, session_of

OPSET = int(os.environ.get("SWEEP_OPSET", DEFAULT_OPSET))
SIZES = [{"B": 3, "N": 5, "H": 12, "W": 14}, {"B": 2, "N": 8, "H": 16, "W": 12}, {"B": 0, "N": 5, "H": 12, "W": 14}]
EDGES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 2, -2, 3, -7, 1e-6, -1e-6, 30, -30]
TEXTS = [
    "", " ", "a", "a b", " Two  gaps, ", ",,a,,b,", "It's <b>FINE</b>!", "\ta\nb\vc\fd\re ", "a\xa0b\u3000c\x1cd\x85e",
    "Été à İzmir", "ΟΔΟΣ Σ ΑΣ'Α", "Straße ﬁn", "犬と猫🙂", "aaa--b---", "x" * 33, "Longer than one block, " * 7,
]  # fmt: skip


def _floats(random, shape):
    return random.normal(size=shape) * 1.5


def _between(low, high):
    return lambda random, shape: (random.integers if isinstance(low, int) else random.uniform)(low, high, shape)


def _among(*values):
    return lambda random, shape: random.choice(values, shape)


def _texts(start):
    """In turn, so that a few rows have them all."""
    return lambda random, shape: np.resize(np.roll(np.array(TEXTS, object), -start), shape)


def _positive_definite(random, shape):
    matrix = random.normal(size=shape)
    return matrix @ matrix.swapaxes(-1, -2) + np.eye(shape[-1])


def _needing_pivots(random, shape):
    matrix = np.roll(np.eye(shape[-1]), 1, 0) * 4 + random.uniform(-1, 1, shape)
    matrix[..., 0, 0] = 0
    return matrix


def _boxes(random, shape):
    corner = random.uniform(0, 0.5, (*shape[:-1], 2))
    return np.concatenate([corner, corner + random.uniform(0.2, 0.6, corner.shape)], -1)


_GROUPS = {
    "x y z": ("B N 4", "float32", _floats),
    "p q": ("B N 4", "float32", _between(0.02, 0.98)),
    "ties": ("B N 4", "float32", _among(-1.5, -0.5, 0, 0.5, 2.5)),
    "holes": ("B N 4", "float32", _among(np.nan, -3, -1, 0.5, 1, 2, 4, 7, 8)),
    "tiny": ("B N 4", "float32", _between(-1e-7, 1e-7)),
    "e": ("B 20 20", "float32", lambda random, shape: np.broadcast_to(EDGES, shape)),
    "f": ("B 20 20", "float32", lambda random, shape: np.broadcast_to(np.array(EDGES)[:, None], shape)),
    "i": ("B N 4", "int32", _between(-9, 10)),
    "j": ("B N 4", "int32", _among(-7, -3, -2, -1, 1, 2, 3, 7)),
    "big": ("B N 4", "int64", _between(-(2**62), 2**62)),
    "b c": ("B N 4", "bool", _among(False, True)),
    "ids": ("B N", "int32", _between(0, 4)),
    "wild": ("B N", "int32", _between(-3, 7)),
    "m n": ("B 4", "float32", _floats),
    "rows": ("B", "int32", _between(0, 4)),
    "v w": ("N", "float32", _floats),
    "picks": ("N", "int32", _between(0, 4)),
    "dropped": ("N", "int32", _between(-2, 4)),
    "pairs": ("N 2", "int32", _between(0, 2)),
    "table": ("N 4", "float32", _floats),
    "s": ("", "float32", _between(0.5, 2.0)),
    "k": ("", "int32", _between(1, 4)),
    "square": ("B 4 4", "float32", _needing_pivots),
    "spd": ("B 4 4", "float32", _positive_definite),
    "right": ("B 4 2", "float32", _floats),
    "image other": ("B H W 3", "float32", _between(0.0, 1.0)),
    "volume": ("B 4 H W 2", "float32", _floats),
    "heads keys": ("B N 2 4", "float32", _floats),
    "wave": ("B 64", "float32", _floats),
    "texts": ("B 16", "string", _texts(0)),
    "others": ("B 16", "string", lambda random, shape: random.choice(TEXTS[:5], shape)),
    "lines": ("B", "string", _texts(4)),
    "boxes": ("N 4", "float32", _boxes),
}
INPUTS = {name: group for names, group in _GROUPS.items() for name in names.split()}
"""The shape, with capitals for free dimensions, the type, and how values are drawn. `e` and `f` make every pair of
`EDGES`."""


def fixed(*shape):
    """Seeded weights."""
    return tf.constant(np.random.default_rng(0).normal(size=shape), tf.float32)


NAMESPACE = {"tf": tf, "np": np, "ops": keras.ops, "fixed": fixed}


class Case(NamedTuple):
    expression: str
    dtype: str = ""
    """Replaces the type of the inputs of its kind."""
    refused: tuple[str, ...] = ()
    """The types of the ops that the refusal names."""
    empty: bool = True
    """Whether it is tried on an empty batch too."""
    extensions: bool = False

    def __str__(self):
        return f"{self.expression} @ {self.dtype}" if self.dtype else self.expression


def read_cases(path: Path) -> list[Case]:
    """A line is `EXPRESSION [@ TYPES] [=> REFUSED OPS [until OPSET]] [!empty] [+extensions]`.

    `{a|b}` makes one case for each.
    """
    cases = []
    for line in path.read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            form = r"(.+?)(?: @ ([\w ]+?))?(?: => ([\w ]+?)(?: until (\d+))?)?( !empty)?( \+extensions)?"
            text, dtypes, refused, until, filled, extended = re.fullmatch(form, line).groups("")
            refused = () if until and int(until) <= OPSET else tuple(refused.split())
            choices = [part.split("|") if index % 2 else [part] for index, part in enumerate(re.split("[{}]", text))]
            for parts, dtype in itertools.product(itertools.product(*choices), dtypes.split() or [""]):
                cases.append(Case("".join(parts), dtype, refused, not filled, bool(extended)))
    return cases


def names_in(expression):
    """Every name, dotted ones whole: `ops.image.resize`."""
    nodes = ast.walk(ast.parse(expression))
    return list(dict.fromkeys(ast.unparse(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute)))


class Trial:
    """An expression with its inputs."""

    def __init__(self, expression, dtype=""):
        self.expression = expression
        self.inputs = {name: INPUTS[name] for name in names_in(expression) if name in INPUTS}
        assert self.inputs, "an expression with no input would be folded, and test nothing"
        kind = "int" if "int" in dtype else "float"
        self.dtypes = {name: dtype if dtype and kind in own else own for name, (_, own, _) in self.inputs.items()}

    def compute(self, *tensors):
        result = eval(self.expression, NAMESPACE | dict(zip(self.inputs, tensors, strict=True)))
        return [tf.convert_to_tensor(each) for each in tf.nest.flatten(result, expand_composites=True)]

    def feeds(self, sizes):
        random = np.random.default_rng(sum(sizes.values()))
        return {
            name: np.array(draw(random, _shape(dims, sizes))).astype(tf.as_dtype(self.dtypes[name]).as_numpy_dtype)
            for name, (dims, _, draw) in self.inputs.items()
        }

    def function(self):
        """With as many free dimensions as TensorFlow can trace it with. Returns it, and the sizes that are fixed."""

        def model(*tensors):
            with tf.name_scope("before"):
                tensors = [tf.identity(each) for each in tensors]
            with tf.name_scope("custom"):
                return self.compute(*tensors)

        for names in ("", "NHW", "BNHW"):
            sizes = {name: SIZES[0][name] for name in names}
            specs = [
                tf.TensorSpec(_shape(dims, sizes), self.dtypes[name], name)
                for name, (dims, _, _) in self.inputs.items()
            ]
            function = tf.function(model, input_signature=specs, autograph=False)
            try:
                function.get_concrete_function()
                return function, sizes
            except (TypeError, ValueError) as error:
                failure = error
        raise failure

    def check(self, folder, empty=True, **options):
        """Exports, compares at each size, and returns the ONNX model."""
        function, fixed_sizes = self.function()
        path, options = folder / "model.onnx", {"opset": OPSET} | options
        try:
            result = tb_onnx_names.export(function, path, **options)
        except ExportError as error:
            if "--sample" not in str(error):
                raise
            result = tb_onnx_names.export(function, path, sample=self.feeds(SIZES[0]), **options)
        model = onnx.load(path)
        assert_well_formed(model, result.mapping, options.get("extensions", False))

        session = session_of(model, log_level=4)
        for sizes in SIZES if empty and OPSET > 13 else SIZES[:2]:
            feeds = self.feeds(sizes | fixed_sizes)
            try:
                wanted = self.compute(*map(tf.constant, feeds.values()))
            except (tf.errors.OpError, ValueError):
                if sizes["B"]:
                    raise
                continue  # TensorFlow itself takes no empty batch here.
            if not sizes["B"] and any(node.op_type == "Conv" for node in model.graph.node):
                # With oneDNN, the convolution of an empty batch keeps its input's shape. So take none of a full one's.
                whole = self.compute(*map(tf.constant, self.feeds(sizes | {"B": 1} | fixed_sizes).values()))
                wanted = [each if np.size(each) else full[:0] for each, full in zip(wanted, whole, strict=True)]
            feeds = {each.name: feeds[each.name] for each in session.get_inputs()}
            results = session.run(None, feeds)
            assert_shapes_hold(model, feeds)
            for index, (got, want) in enumerate(zip(results, wanted, strict=True)):
                assert_same(got, want.numpy(), f"output {index} with a batch of {sizes['B']}")
        return model


def _shape(dims, sizes):
    return [int(dim) if dim.isdigit() else sizes.get(dim) for dim in dims.split()]


def assert_same(got, want, label=""):
    """Each float is held to its own size, so that a large one hides nothing."""
    want = np.asarray(want, object if isinstance(want, bytes) else None)
    if got.dtype == object:
        got = np.vectorize(str.encode, [object])(got)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), label
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, label)
        return
    tolerance = {2: 1e-2, 4: 1e-4, 8: 1e-9}[want.dtype.itemsize]
    scale = min(np.abs(want[np.isfinite(want)]).max(initial=0).item(), 1)
    np.testing.assert_allclose(got, want, tolerance, tolerance * scale / 5, err_msg=label)
