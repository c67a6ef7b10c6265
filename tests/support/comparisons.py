"""Files as they come from elsewhere, and what must hold of any comparison."""

import functools
import tempfile
from pathlib import Path

import keras
import numpy as np
import onnx
import tensorflow as tf
from keras import layers

import tb_onnx_names
from benchmarks.faults import stripped
from tb_onnx_names.mapping import files
from tests.support.contract import run_onnx
from tests.support.networks import normal, shake

_scratch = tempfile.TemporaryDirectory()


@functools.cache
def residual():
    """Square images with as many channels as rows, so that only values tell a layout."""
    keras.utils.set_random_seed(0)
    image = keras.Input((8, 8, 3), name="image")
    stem = layers.Conv2D(8, 3, padding="same", activation="relu", name="stem")(image)
    x = layers.BatchNormalization(name="bn")(layers.Conv2D(8, 3, padding="same", name="conv")(stem))
    x = layers.Dropout(0.5, name="drop")(layers.ReLU(name="relu")(x))
    x = layers.Add(name="skip")([layers.Conv2D(8, 3, padding="same", name="second")(x), stem])
    x = layers.Flatten(name="flat")(layers.MaxPool2D(name="pool")(x))
    x = layers.Dense(16, activation="tanh", name="hidden")(x)
    return shake(keras.Model(image, layers.Dense(5, name="scores")(x), name="net"))


@functools.cache
def ours(model, **options):
    """Our own export, with its names. Do not change it."""
    return onnx.load(tb_onnx_names.export(model, Path(_scratch.name, "m.onnx"), verify=False, **options).path)


@functools.cache
def from_tf2onnx(model, batch=None, training=False, channels_first=False):
    """With tf2onnx's names. Do not change it."""
    import tf2onnx

    specs = [tf.TensorSpec((batch, *each.shape[1:]), each.dtype, each.name) for each in model.inputs]
    function = tf.function(lambda *xs: model(list(xs) if xs[1:] else xs[0], training=training))
    nchw = [spec.name for spec in specs] if channels_first else None
    return tf2onnx.convert.from_function(function, specs, opset=15, inputs_as_nchw=nchw)[0]


def compared(source, model, folder, strip=True, **options):
    """The mapping, once it is known to be whole."""
    path = folder / "theirs.onnx"
    onnx.save(stripped(model) if strip else model, path)
    mapping = tb_onnx_names.compare(source, path, **options).mapping
    assert files.loads(files.dumps(mapping), "mapping") == mapping
    from_ops = {(op["name"], node) for op in mapping["ops"] for node in op["nodes"]}
    assert from_ops == {(op, node["name"]) for node in mapping["nodes"] for op in node["ops"]}
    if not mapping["comparison"]["unplaced_nodes"] and mapping["verification"]["status"] == "passed":
        assert all("fate" in op for op in mapping["ops"])
    return mapping


def claims(mapping):
    """The file's tensor for each scope that has a single output."""
    return {scope["path"]: scope["outputs"][0]["onnx"] for scope in mapping["scopes"] if len(scope["outputs"]) == 1}


def node_types(mapping, scope):
    return [node["type"] for node in mapping["nodes"] if node["scope"] == scope]


def first_difference(mapping):
    assert mapping["verification"]["status"] == "failed"
    return mapping["verification"]["first_difference"]


def causes(mapping):
    return {cause["kind"]: cause["names"] for cause in mapping["comparison"]["causes"]}


def assert_claims_hold(model, path, mapping, tolerance=1e-4, rows=1):
    """On inputs that the comparison has not seen, each claimed tensor is what Keras gives for that layer."""
    xs = {each.name: normal(rows, *each.shape[1:], seed=index + 5) for index, each in enumerate(model.inputs)}
    feeds = {}
    for port in mapping["inputs"]:
        x = xs[port["paired_with"]].astype(port["dtype"])
        feeds[port["name"]] = x.transpose(np.argsort(port["perm"])) if "perm" in port else x
    claimed = {path: tensor for path, tensor in claims(mapping).items() if tensor and "/" not in path}
    perms = {scope["path"]: scope["outputs"][0].get("perm") for scope in mapping["scopes"] if scope["path"] in claimed}
    wanted = keras.Model(model.inputs, {name: model.get_layer(name).output for name in claimed})(list(xs.values()))
    for name, got in zip(claimed, run_onnx(onnx.load(path), feeds, list(claimed.values())), strict=True):
        want = np.asarray(wanted[name])
        got = got.transpose(perms[name]) if perms[name] else got
        assert got.shape == want.shape, name
        assert np.linalg.norm(got - want) <= tolerance * np.linalg.norm(want), name


def copy_of(model):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def node_named(model, name):
    return next(node for node in model.graph.node if node.name == name)


def change_weight(model, name, change):
    (tensor,) = (each for each in model.graph.initializer if each.name == name)
    array = onnx.numpy_helper.to_array(tensor)
    tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(change(array), array.dtype), name))
