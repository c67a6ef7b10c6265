"""Inputs and outputs with their channels first, inputs of another type, and metadata."""

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from keras import layers

import tb_onnx_names
from tb_onnx_names.errors import ExportError
from tests.support.contract import assert_exports, node_types, run_onnx
from tests.support.networks import chain, normal, shake, value_of


def first(array):
    return np.ascontiguousarray(np.moveaxis(array, -1, 1))


def segmenter():
    image = keras.Input((None, None, 3), name="image")
    x = layers.ZeroPadding2D(name="pad")(layers.Rescaling([0.01, 0.02, 0.03], -1, name="scale")(image))
    x = layers.BatchNormalization(name="bn")(layers.Conv2D(4, 3, name="conv")(x))
    x = layers.UpSampling2D(interpolation="bilinear", name="up")(layers.Concatenate(name="join")([x, image]))
    return shake(keras.Model(image, layers.Conv2D(2, 1, activation="softmax", name="mask")(x), name="net"))


def pixels(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


@pytest.mark.parametrize("source", ["live", "keras", "saved_model"])
def test_a_segmenter_takes_bytes_with_channels_first_and_has_no_transpose(source, tmp_path):
    net, x = segmenter(), pixels(2, 5, 7, 3)
    path = {"live": net, "keras": tmp_path / "net.keras", "saved_model": tmp_path / "saved"}[source]
    if source == "keras":
        net.save(path)
    elif source == "saved_model":
        serve = tf.function(lambda image: {"mask": net(image)})
        tf.saved_model.save(net, path, serve.get_concrete_function(tf.TensorSpec(net.input.shape)))
    options = {"channels_first": ["image", "mask"], "input_signature": "image:uint8", "sample": first(x)}
    model, mapping = assert_exports(path, {"image": first(x)}, {"mask": first(net(x))}, tmp_path, **options)
    assert "Transpose" not in node_types(model)
    assert node_types(model).count("Cast") == 1
    assert mapping["verification"]["reference"]
    (image,), (mask,) = mapping["inputs"], mapping["outputs"]
    assert (image["dtype"], image["own_dtype"], image["perm"]) == ("uint8", "float32", [0, 2, 3, 1])
    assert image["shape"] == ["batch", 3, "image_height", "image_width"]
    assert (mask["shape"][:2], mask["perm"], mask["check"]["status"]) == (["batch", 2], [0, 2, 3, 1], "passed")
    known = {image["tensor"].split(":")[0], *(op["name"] for op in mapping["ops"])}
    assert {name.rpartition(":")[0] for op in mapping["ops"] for name in [*op["inputs"], mask["tensor"]]} <= known


@pytest.mark.parametrize(
    ("shape", "convolution"), [((6, 3), layers.Conv1D), ((5, 4, 3), layers.Conv2D), ((3, 4, 5, 2), layers.Conv3D)]
)
def test_a_classifier_that_flattens_has_no_transpose(shape, convolution, tmp_path):
    net = chain(shape, convolution(4, 2, name="conv"), layers.Flatten(name="flat"), layers.Dense(3, name="scores"))
    x = normal(2, *shape)
    scopes = {"conv": value_of(net, "conv", x)}
    model, _ = assert_exports(net, [first(x)], [net(x)], tmp_path, scopes=scopes, channels_first="x")
    assert node_types(model) == ["Conv", "Flatten", "Gemm"]


@pytest.mark.parametrize(
    ("steps", "nodes"),
    [
        (lambda: [keras.applications.resnet.preprocess_input, layers.Conv2D(4, 3)], ["Gather", "Add", "Conv"]),
        (lambda: [layers.Conv2D(4, 3), layers.Dense(2, "softmax")], ["Conv", "Conv", "Softmax"]),
        (lambda: [layers.Conv2D(4, 3), lambda x: x[..., 1], lambda x: x[..., None]], ["Conv", "Gather", "Reshape"]),
    ],
    ids=["RGB to BGR", "a dense layer on each pixel", "one channel"],
)
def test_work_on_the_channels_needs_no_transpose(steps, nodes, tmp_path):
    net, x = chain((5, 6, 3), *steps()), normal(2, 5, 6, 3)
    net = keras.Model(net.input, {"y": net.output})
    model, _ = assert_exports(net, [first(x)], [first(net(x)["y"])], tmp_path, channels_first=["x", "y"])
    assert node_types(model) == nodes


def test_a_port_goes_by_either_name_and_keeps_the_names_of_its_dimensions(tmp_path):
    net, x = chain((None, None, 3), layers.Dense(2, name="mix")), normal(1, 4, 5, 3)
    options = {"rename": {"x": "image", "mix": "out"}, "input_signature": "x=1,rows,columns,3", "optimize": False}
    feeds, expected = {"image": first(x)}, {"out": first(net(x))}
    _, mapping = assert_exports(net, feeds, expected, tmp_path, channels_first=["x", "out"], **options)
    assert mapping["inputs"][0]["shape"] == [1, 3, "rows", "columns"]
    assert mapping["outputs"][0]["shape"] == [1, 2, "rows", "columns"]
    assert mapping["outputs"][0]["scope"] == "mix"


def test_a_cut_has_its_channels_first(tmp_path):
    net, x = segmenter(), normal(2, 5, 7, 3)
    feeds, expected = {"pad": first(value_of(net, "pad", x))}, {"bn": first(value_of(net, "bn", x))}
    model, _ = assert_exports(net, feeds, expected, tmp_path, inputs="pad", outputs="bn", channels_first=["pad", "bn"])
    assert node_types(model) == ["Conv"]


def test_the_likeliest_class_of_each_pixel_needs_no_transpose(tmp_path):
    kernel, x = normal(1, 1, 3, 4), normal(2, 4, 5, 3)
    spec = tf.TensorSpec([None, 4, 5, 3], name="x")
    labels = tf.function(lambda x: tf.argmax(tf.nn.conv2d(x, kernel, 1, "SAME"), -1), input_signature=[spec])
    model, _ = assert_exports(labels, [first(x)], [labels(x)], tmp_path, channels_first="x")
    assert node_types(model) == ["Conv", "ArgMax"]


@pytest.mark.parametrize(("own", "too_large"), [("int32", 2**32 + 1), ("int32", -(2**31) - 1), ("float32", 2**24 + 1)])
def test_ids_that_the_models_type_cannot_hold_fail_in_the_runtime(own, too_large, tmp_path):
    ids = keras.Input((None,), dtype=own, name="ids")
    net = keras.Model(ids, [layers.Embedding(9, 2, name="embed")(ids), layers.Identity(name="same")(ids)])
    x = np.array([[1, 8, 0]])
    model, _ = assert_exports(net, [x], net(x), tmp_path, input_signature=[tf.TensorSpec([None, None], "int64")])
    assert model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.INT64
    with pytest.raises(Exception, match="Name:'Gather'"):
        run_onnx(model, {"ids": np.array([[too_large]])})


@pytest.mark.parametrize(("own", "given"), [("int8", "int16"), ("int16", "int32"), ("int32", "int64")])
def test_the_whole_range_of_the_models_type_is_taken_and_no_more(own, given, tmp_path):
    widened = tf.function(lambda x: tf.cast(x, tf.float64), input_signature=[tf.TensorSpec([None], own, "x")])
    low, high = np.iinfo(own).min, np.iinfo(own).max
    x = np.array([low, -1, 0, high], given)
    model, _ = assert_exports(
        widened, [x], [widened(x.astype(own))], tmp_path, input_signature=f"x:{given}", tolerance=0
    )
    for outside in low - 1, high + 1, np.iinfo(given).min, np.iinfo(given).max:
        with pytest.raises(Exception, match="Name:'Gather'"):
            run_onnx(model, {"x": np.array([outside], given)})


def test_a_function_computes_in_its_own_type(tmp_path):
    specs = [tf.TensorSpec([None], "int32", "x"), tf.TensorSpec([None], "bool", "keep")]
    square = tf.function(lambda x, keep: tf.where(keep, x * x, 0), input_signature=specs)
    feeds = [np.uint8([200, 3, 4]), np.int64([1, 0, 2])]
    assert_exports(square, feeds, [[40000, 0, 16]], tmp_path, input_signature=["x:uint8", "keep:int64"])


def test_a_subclassed_model_that_cannot_take_bytes_gets_floats(tmp_path):
    class Net(keras.Model):
        def call(self, image):
            return tf.nn.conv2d(image, normal(2, 2, 3, 1), 1, "SAME")

    net, x = Net(), pixels(1, 4, 4, 3)
    assert_exports(net, [x], [net(x.astype(np.float32))], tmp_path, input_signature="image:uint8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels_first": "y"}, "no input or output 'y' to have its channels first. The model has 'x'"),
        ({"channels_first": "x"}, r"'x' has the shape \(None, 3\), so it cannot have its channels first"),
        ({"input_signature": "x:int32"}, "'x' is uint8, not int32. Give its own type, or one of 'uint8'"),
        ({"metadata": {"untrained": "false"}}, "'untrained' marks a file whose weights are made up"),
        ({"metadata": {"author": "\udc80"}}, "'author' is not valid Unicode"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message, tmp_path):
    double = tf.function(lambda x: x * 2, input_signature=[tf.TensorSpec([None, 3], "uint8", "x")])
    with pytest.raises(ExportError, match=message):
        tb_onnx_names.export(double, tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())


def test_metadata_is_in_the_file_and_the_mapping(tmp_path):
    net, x = chain((3,), layers.Dense(2)), normal(1, 3)
    metadata = {"labels": "chat,café\n猫", "empty": ""}
    model, mapping = assert_exports(net, [x], [net(x)], tmp_path, metadata=metadata)
    assert {entry.key: entry.value for entry in model.metadata_props} == mapping["metadata"] == metadata
