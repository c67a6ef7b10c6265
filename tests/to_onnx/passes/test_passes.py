import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras
from keras import layers

from tests.support.contract import assert_exports, node_types
from tests.support.networks import chain, cnn, normal, shake, value_of


def export(model, tmp_path, **options):
    x = normal(3, *(size or 11 for size in model.input.shape[1:]))
    return assert_exports(model, [x], [model(x, training=False)], tmp_path, **options)


def by_path(mapping):
    return {scope["path"]: scope for scope in mapping["scopes"]}


def test_a_convolutional_network_has_one_transpose_and_no_batch_norm(tmp_path):
    model, _ = export(cnn(), tmp_path)
    assert node_types(model) == [
        "Transpose",
        "Conv",
        "Relu",
        "Conv",
        "Tanh",
        "GlobalAveragePool",
        "Flatten",
        "Gemm",
        "Gemm",
    ]


def test_the_mapping_says_what_was_fused_and_removed(tmp_path):
    net, x = cnn(), normal(2, 8, 8, 3)
    _, mapping = assert_exports(
        net, [x], [net(x)], tmp_path, scopes={name: value_of(net, name, x) for name in ("bn", "drop")}
    )
    scopes = by_path(mapping)
    assert scopes["conv"]["outputs"][0]["onnx"] is None
    assert (scopes["bn"]["fate"], scopes["bn"]["into"]) == ("fused", ["conv"])
    assert (scopes["bn"]["outputs"][0]["onnx"], scopes["bn"]["outputs"][0]["perm"]) == ("bn", [0, 2, 3, 1])
    assert (scopes["drop"]["fate"], scopes["drop"]["outputs"][0]["onnx"]) == ("removed", "relu")
    assert {op["fate"] for op in mapping["ops"] if op["scope"] == "bn"} == {"fused", "folded"}
    initializers = {variable["name"]: variable["initializers"] for variable in mapping["variables"]}
    assert initializers["bn/gamma"] == ["conv/kernel", "conv/bias"]


def test_without_optimization_every_scope_keeps_its_output(tmp_path):
    net, x = cnn(), normal(2, 8, 8, 3)
    scopes = {layer.name: value_of(net, layer.name, x) for layer in net.layers[1:]}
    model, _ = assert_exports(net, [x], [net(x)], tmp_path, scopes=scopes, optimize=False)
    assert node_types(model).count("Transpose") == 1
    assert "BatchNormalization" in node_types(model)


@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ((6, 6, 3), lambda: layers.DepthwiseConv2D(3, depth_multiplier=2)),
        ((6, 6, 3), lambda: layers.Conv2DTranspose(4, 3, strides=2, use_bias=False)),
        ((6, 3), lambda: layers.Conv1D(4, 3)),
        ((4, 4, 4, 2), lambda: layers.Conv3D(4, 3)),
        ((6,), lambda: layers.Dense(4)),
        ((5, 6), lambda: layers.Dense(4)),
    ],
)
def test_batch_norm_folds_into_the_weights_before_it(shape, layer, tmp_path):
    _, mapping = export(chain(shape, layer(), layers.BatchNormalization(name="bn"), layers.ReLU()), tmp_path)
    assert by_path(mapping)["bn"]["fate"] == "fused"


def test_a_value_that_is_read_twice_is_not_fused_away(tmp_path):
    def residual(x):
        return layers.Add()([x, layers.BatchNormalization(name="bn")(x)])

    _, mapping = export(chain((6, 6, 3), layers.Conv2D(3, 3, name="conv"), residual), tmp_path)
    assert by_path(mapping)["conv"]["outputs"][0]["onnx"] == "conv"


def test_batch_norm_over_another_axis_is_not_folded_into_channels(tmp_path):
    _, mapping = export(chain((6, 6, 3), layers.Conv2D(4, 3), layers.BatchNormalization(axis=1, name="bn")), tmp_path)
    assert by_path(mapping)["bn"]["fate"] == "converted"


@pytest.mark.parametrize(("before", "fused"), [("relu", True), ("tanh", False)])
def test_zero_padding_joins_a_max_pool_only_where_no_value_is_negative(before, fused, tmp_path):
    steps = (
        layers.ZeroPadding2D(1),
        layers.Conv2D(4, 3, activation=before),
        layers.ZeroPadding2D(1),
        layers.MaxPool2D(3, 2),
    )
    model, _ = export(chain((7, 7, 3), *steps), tmp_path)
    assert node_types(model).count("Pad") == (0 if fused else 1)


def test_squeeze_and_excite_and_skip_connections_stay_channels_first(tmp_path):
    def block(x):
        gate = layers.Reshape((1, 1, 4))(layers.GlobalAveragePooling2D()(x))
        gated = layers.Multiply()([x, layers.Conv2D(4, 1, activation="sigmoid")(gate)])
        return layers.Concatenate()([layers.Cropping2D(1)(gated), layers.Conv2D(2, 3)(x)])

    model, _ = export(chain((None, None, 3), layers.Conv2D(4, 3), block, layers.Conv2D(2, 1)), tmp_path)
    assert node_types(model).count("Transpose") == 2  # At the input and the output.
    assert "Reshape" not in node_types(model)


@pytest.mark.parametrize(
    ("activation", "opset", "node"),
    [
        ("gelu", 20, "Gelu"),
        (lambda x: keras.activations.gelu(x, approximate=True), 20, "Gelu"),
        ("hard_sigmoid", 13, "HardSigmoid"),
        ("hard_silu", 14, "HardSwish"),
        ("mish", 18, "Mish"),
        ("silu", 24, "Swish"),
    ],
)
def test_an_activation_is_one_node_where_the_opset_has_it(activation, opset, node, tmp_path):
    model, _ = export(chain((9,), layers.Activation(activation)), tmp_path, opset=opset)
    assert node_types(model) == [node]


def test_a_layer_that_is_called_twice_stores_its_weights_once(tmp_path):
    conv, norm = layers.Conv2D(3, 3, name="conv"), layers.BatchNormalization(name="bn")
    model, mapping = export(chain((9, 9, 3), conv, norm, layers.ReLU(), conv, norm), tmp_path)
    assert [tensor.name for tensor in model.graph.initializer] == ["conv/kernel", "conv/bias"]
    assert len(by_path(mapping)["bn"]["outputs"]) == 2


def test_a_dense_layers_initializers_hold_its_variables(tmp_path):
    net = chain((4,), layers.Dense(3, name="only"))
    model, _ = export(net, tmp_path)
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    np.testing.assert_array_equal(stored["only/kernel"], net.layers[1].kernel)
    np.testing.assert_array_equal(stored["only/bias"], net.layers[1].bias)


@pytest.mark.parametrize("shape", [(5, 6), (None, 6), (None, 3, None, 6)])
def test_a_dense_layer_on_many_axes_is_one_product(shape, tmp_path):
    model, _ = export(chain(shape, layers.Dense(4)), tmp_path)
    assert node_types(model) == ["MatMul", "Add"]


def test_attention_is_matrix_products_with_no_arithmetic_on_sizes_in_int32(tmp_path):
    x = keras.Input((None, 8), name="x")
    net = shake(keras.Model(x, layers.MultiHeadAttention(2, 4, name="attention")(x, x)))
    model, mapping = export(net, tmp_path)
    assert not {"Einsum", "Cast"} & set(node_types(model))
    assert all(node["scope"].startswith("attention") for node in mapping["nodes"])


@pytest.mark.parametrize("length", [5, None])
@pytest.mark.parametrize(("library", "epsilon"), [(keras, 1e-3), (tf_keras, 1e-3), (tf_keras, 1e-12)])
def test_layer_norm_in_a_saved_model_is_one_node(library, epsilon, length, tmp_path):
    net = library.Sequential([library.Input((length, 6)), library.layers.LayerNormalization(epsilon=epsilon)])
    net.set_weights([normal(6), normal(6, seed=2)])
    net.export(str(tmp_path / "saved"))
    x = normal(2, 5, 6) + 3
    model, _ = assert_exports(tmp_path / "saved", [x], [net(x)], tmp_path)
    assert node_types(model) == ["LayerNormalization"]


@pytest.mark.parametrize(("axis", "fused"), [(-1, True), (1, False)])
def test_handwritten_layer_norm_is_fused_only_over_the_last_axis(axis, fused, tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, 6, 6])])
    def normalize(x):
        mean = tf.reduce_mean(x, axis, keepdims=True)
        variance = tf.reduce_mean(tf.square(x - mean), axis, keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-5) * normal(6) + normal(6, seed=2)

    x = normal(2, 6, 6)
    model, _ = assert_exports(normalize, [x], [normalize(x)], tmp_path)
    assert ("LayerNormalization" in node_types(model)) == fused
