"""One layer as a whole model: exported with a free batch size, and held to Keras's eager result at two sizes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import ModuleType

import keras
import numpy as np
import tensorflow as tf

from tests.support.contract import assert_close, assert_exports, run_onnx

SIZES = (
    {"batch": 3, "t": 9, "s": 4, "h": 11, "w": 14, "d": 7, "samples": 300},
    {"batch": 1, "t": 12, "s": 7, "h": 16, "w": 9, "d": 6, "samples": 431},
)
"""What each free dimension is in the two trials."""


def normal(random, shape):
    return 2 * random.standard_normal(shape)


@dataclass(frozen=True)
class Feed:
    """An input. Its shape has no batch axis, and a name from SIZES for each free dimension."""

    shape: tuple
    dtype: str = "float32"
    draw: Callable = normal

    def symbol(self, package, name):
        shape = [None if isinstance(size, str) else size for size in self.shape]
        return package.Input(shape, dtype=self.dtype, name=name)

    def array(self, random, sizes):
        shape = [sizes.get(size, size) for size in ("batch", *self.shape)]
        return np.asarray(self.draw(random, shape), object if self.dtype == "string" else self.dtype)


def among(values, shape, dtype):
    return Feed(shape, dtype, lambda random, size: random.choice(np.array(values, object), size))


def pixels(shape, dtype="float32"):
    return Feed(shape, dtype, lambda random, size: random.uniform(0, 255, size))


def compiled(model):
    """XLA has the transposed convolutions that TensorFlow's CPU kernels lack."""
    return tf.function(model, jit_compile=True)


def call(layer, *inputs):
    return layer(inputs[0] if len(inputs) == 1 else list(inputs))


@dataclass(frozen=True)
class Case:
    kind: str
    """The layer's name in `keras.layers`."""
    feeds: tuple[Feed, ...]
    config: dict
    """Its arguments. One that is wrapped in `Fresh` is made anew for each model."""
    use: Callable = call
    """Calls the layer on the inputs."""
    note: str = ""
    package: ModuleType = keras
    quantize: str | None = None
    reference: Callable = lambda model: model
    """Makes the function to compare with, where Keras cannot run the layer eagerly or runs it otherwise in `fit`."""
    tolerance: float = 1e-4
    refused: bool = False
    nodes: list[str] = field(default_factory=list)
    """The types of the file's nodes at the default opset, where the case pins them."""

    def but(self, note="", **changes):
        return replace(self, note=note or self.note, **changes)

    def gives(self, nodes):
        return replace(self, nodes=nodes.split())

    def __str__(self):
        shapes = "+".join("x".join(map(str, feed.shape)) for feed in self.feeds)
        config = [f"{name}={getattr(value, '__name__', value)}"[:40] for name, value in self.config.items()]
        return "-".join(filter(None, [self.kind, shapes, *config, self.quantize, self.note])).replace(" ", "")

    def holds_code(self):
        return any(callable(each) or getattr(each, "kind", "") == "Lambda" for each in self.config.values())

    def model(self):
        self.package.utils.set_random_seed(0)
        config = {name: self._made(value) for name, value in self.config.items()}
        layer = getattr(self.package.layers, self.kind)(**config, name="layer")
        inputs = [feed.symbol(self.package, f"x{index}") for index, feed in enumerate(self.feeds)]
        model = unsettle(self.package.Model(inputs, self.use(layer, *inputs), name="net"))
        if self.quantize:
            layer.quantize(self.quantize)
        return model

    def _made(self, argument):
        if isinstance(argument, Fresh):
            return getattr(self.package.layers, argument.kind)(*map(self._made, argument.args), **argument.config)
        return list(map(self._made, argument)) if isinstance(argument, list) else argument


class Fresh:
    """A layer that is an argument of another."""

    def __init__(self, kind, *args, **config):
        self.kind, self.args, self.config = kind, args, config

    def __repr__(self):
        return self.kind


def case(kind, *feeds, **config):
    return Case(kind, tuple(feed if isinstance(feed, Feed) else Feed(feed) for feed in feeds), config)


def unsettle(model, seed=0):
    """Gives random values to each weight that starts as one number throughout, such as a bias or a scale."""
    random = np.random.default_rng(seed)
    for weight in model.weights:
        values = weight.numpy()
        if "float" in values.dtype.name and values.min() == values.max():
            start = float(values.max())
            weight.assign(
                start * random.uniform(0.5, 1.5, values.shape) if start else random.normal(0, 0.3, values.shape)
            )
    return model


def check(case, tmp_path, live=False, **options):
    """Exports the model's `.keras` file, or the model itself if `live` or if it holds code. Returns the ONNX model."""
    model, random = case.model(), np.random.default_rng(0)
    first, second = ([feed.array(random, sizes) for feed in case.feeds] for sizes in SIZES)
    source = model
    if not live and not case.holds_code():
        source = tmp_path / "saved.keras"
        model.save(source)
    exported, _ = assert_exports(
        source, first, _expected(case.reference(model), first), tmp_path, tolerance=case.tolerance, **options
    )
    feeds = {value.name: array for value, array in zip(exported.graph.input, second, strict=True)}
    for got, want in zip(run_onnx(exported, feeds), _expected(case.reference(model), second), strict=True):
        assert_close(got, want, case.tolerance)
    return exported


def _expected(model, arrays):
    outputs = model([tf.constant(array) for array in arrays], training=False)
    arrays = [np.asarray(output) for output in keras.tree.flatten(outputs)]
    return [array.astype(np.float32) if array.dtype.name == "bfloat16" else array for array in arrays]
