import itertools
import math

import keras
import numpy as np
import onnx
import onnxruntime as ort
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from keras import layers

from tb_onnx_names.comparison.layouts import perms_between
from tests.support.comparisons import (
    assert_claims_hold,
    claims,
    compared,
    copy_of,
    first_difference,
    from_tf2onnx,
    node_named,
    node_types,
    ours,
    residual,
)
from tests.support.networks import chain, shake
from tests.support.onnx_models import floats, parse


def assert_all_is_found(mapping):
    assert mapping["verification"]["status"] == "passed", mapping["verification"]
    assert mapping["comparison"]["unplaced_nodes"] == 0


@pytest.mark.parametrize(
    "form", [{}, {"batch": 1, "channels_first": True}], ids=["as it is", "one row, channels first"]
)
def test_a_file_from_tf2onnx_is_matched_without_names(tmp_path, form):
    mapping = compared(residual(), from_tf2onnx(residual(), **form), tmp_path)
    assert_all_is_found(mapping)
    assert mapping["direction"] == "compare"
    assert mapping["verification"]["reference"]
    assert mapping["inputs"][0].get("perm") == ([0, 2, 3, 1] if form else None)
    found = claims(mapping)
    assert [path for path, tensor in found.items() if not tensor] in ([], ["conv"])
    assert found["drop"] == found["relu"]
    assert_claims_hold(residual(), tmp_path / "theirs.onnx", mapping)
    assert node_types(mapping, "relu") == ["Relu"]
    assert node_types(mapping, "drop") == []
    assert [node["scope"] for node in mapping["nodes"] if node["type"] == "Conv"] == ["stem", "conv", "second"]


@pytest.mark.parametrize("strip", [True, False])
def test_our_own_export_gets_the_scopes_that_it_recorded(tmp_path, strip):
    model = ours(residual())
    mapping = compared(residual(), model, tmp_path, strip)
    assert_all_is_found(mapping)
    for node, entry in zip(model.graph.node, mapping["nodes"], strict=True):
        if node.op_type != "Transpose" or not strip:  # Values cannot tell whose a change of layout is.
            assert entry["scope"] == node.name.rpartition("/")[0]
    bn = next(scope for scope in mapping["scopes"] if scope["path"] == "bn")
    assert (bn["fate"], bn["into"], claims(mapping)["conv"]) == ("fused", ["conv"], None)


def test_names_that_mislead_are_overruled(tmp_path):
    model = copy_of(ours(residual()))
    first, second = node_named(model, "stem/Conv"), node_named(model, "second/Conv")
    first.name, second.name = second.name, first.name
    for node in (first, second):
        node.ClearField("metadata_props")
    mapping = compared(residual(), model, tmp_path, strip=False)
    assert [node["scope"] for node in mapping["nodes"] if node["type"] == "Conv"] == ["stem", "conv", "second"]


@pytest.mark.parametrize("level", ["ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"])
def test_a_file_from_the_runtimes_optimizer_is_matched(tmp_path, level):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    ort.InferenceSession(ours(residual()).SerializeToString(), options)
    mapping = compared(residual(), onnx.load(tmp_path / "optimized.onnx"), tmp_path)
    assert_all_is_found(mapping)
    assert [node["scope"] for node in mapping["nodes"] if "Conv" in node["type"]] == ["stem", "conv", "second"]
    assert_claims_hold(residual(), tmp_path / "theirs.onnx", mapping)


def test_layers_that_hold_zeros_or_equal_values_each_keep_their_own_nodes(tmp_path):
    x = keras.Input((6,), name="x")
    positive = layers.ReLU(name="idle")(layers.Activation("sigmoid", name="squash")(x))
    dead = [layers.Dense(6, "relu", bias_initializer=keras.initializers.Constant(-1e3), name=name) for name in "ab"]
    twins = [layers.Activation("tanh", name=f"twin_{side}")(positive) for side in "ab"]
    heads = [layers.Dense(6, name=f"head_{side}")(twin) for side, twin in zip("ab", twins, strict=True)]
    saturated = layers.Activation("sigmoid", name="saturated")(layers.Rescaling(1e6, name="huge")(positive))
    model = keras.Model(x, layers.Concatenate(name="all")([dead[1](dead[0](x)), *heads, saturated]))
    theirs = copy_of(ours(model))
    # The twins change places, so that the first in the file is not the first in the model.
    nodes = list(theirs.graph.node)
    first, second = (nodes.index(node_named(theirs, f"twin_{side}/Tanh")) for side in "ab")
    nodes.insert(min(first, second), nodes.pop(max(first, second)))
    reordered = onnx.GraphProto(node=nodes)
    theirs.graph.ClearField("node")
    theirs.graph.MergeFrom(reordered)

    mapping = compared(model, theirs, tmp_path)
    assert_all_is_found(mapping)
    assert [node["scope"] for node in mapping["nodes"]] == [node.name.rpartition("/")[0] for node in theirs.graph.node]
    assert len(set(claims(mapping).values())) == len(claims(mapping))


def test_a_tensor_with_the_same_values_in_another_order_is_not_claimed(tmp_path):
    reverse = layers.Lambda(lambda x: x[:, ::-1], name="reverse")
    model = chain((6,), layers.Dense(6, name="first"), reverse, layers.Dense(3, name="last"))
    (first, first_bias), (last, last_bias) = (model.get_layer(name).get_weights() for name in ("first", "last"))
    text = "g (float[n, 6] x) => (float[n, 3] y) { h = Gemm (x, a, b) \n y = Gemm (h, c, d) }"
    mapping = compared(model, parse(text, a=first, b=first_bias, c=last[::-1].copy(), d=last_bias), tmp_path, False)
    assert_all_is_found(mapping)
    assert claims(mapping) == {"first": "h", "reverse": None, "last": "y"}


def test_a_scale_that_was_moved_to_another_layer_is_no_difference(tmp_path):
    model = chain((6,), layers.Dense(8, name="first"), layers.ReLU(name="relu"), layers.Dense(3, name="last"))
    (first, first_bias), (last, last_bias) = (model.get_layer(name).get_weights() for name in ("first", "last"))
    text = "g (float[n, 6] x) => (float[n, 3] y) { h = Gemm (x, a, b) \n r = Relu (h) \n y = Gemm (r, c, d) }"
    mapping = compared(model, parse(text, a=first * 4, b=first_bias * 4, c=last / 4, d=last_bias), tmp_path, False)
    assert_all_is_found(mapping)
    assert claims(mapping) == {"first": None, "relu": None, "last": "y"}
    assert [node["scope"] for node in mapping["nodes"]] == ["first", "relu", "last"]


def test_values_under_a_mask_still_tell_tensors_apart(tmp_path):
    mask = np.where(np.arange(8) < 3, 0, -1e9).astype(np.float32)
    masked = [layers.Lambda(lambda x: x + mask, name=f"masked_{side}") for side in "ab"]
    x = keras.Input((8,), name="x")
    sides = [layers.Softmax(name=f"soft_{i}")(masked[i](layers.Dense(8, name=f"dense_{i}")(x))) for i in (0, 1)]
    model = shake(keras.Model(x, layers.Concatenate(name="both")(sides)))
    theirs = ours(model)
    mapping = compared(model, theirs, tmp_path)
    assert [node["scope"] for node in mapping["nodes"]] == [node.name.rpartition("/")[0] for node in theirs.graph.node]


def test_the_nodes_of_loops_and_branches_belong_to_their_scope(tmp_path):
    weight = tf.constant(floats(4, 4))

    @tf.function(input_signature=[tf.TensorSpec((None, 4), name="x")])
    def function(x):
        with tf.name_scope("repeat"):
            x = tf.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, tf.tanh(x @ weight)), (0, x))[1]
        with tf.name_scope("choose"):
            return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.exp(x), lambda: tf.exp(-x))

    mapping = compared(function, ours(function), tmp_path, profile=True, output=tmp_path / "named.onnx")
    assert_all_is_found(mapping)
    scopes = {node["type"]: node["scope"] for node in mapping["nodes"] if "parent" in node}
    assert (scopes["Tanh"], scopes["Exp"]) == ("repeat", "choose")
    assert sum(node["time_us"] for node in mapping["nodes"]) == pytest.approx(mapping["profile"]["time_us"], rel=0.01)
    onnx.checker.check_model(tmp_path / "named.onnx", full_check=True)
    feeds = {mapping["inputs"][0]["name"]: floats(2, 4)}
    got = ort.InferenceSession(tmp_path / "named.onnx").run(None, feeds)[0]
    np.testing.assert_allclose(got, function(floats(2, 4)), rtol=1e-4)


def test_a_local_function_stands_for_the_layers_in_it(tmp_path):
    model = chain((6,), layers.Dense(6, name="first"), layers.ReLU(name="relu"), layers.Dense(3, name="last"))
    weights = dict(zip("abcd", model.get_weights(), strict=True))
    text = """g (float[n, 6] x) => (float[n, 3] y) { h = local.block (x, a, b) \n y = Gemm (h, c, d) }
        <domain: "local", opset_import: ["": 18]> block (x, w, b) => (y) { t = Gemm (x, w, b) \n y = Relu (t) }"""
    mapping = compared(model, parse(text, **weights), tmp_path, strip=False, profile=True)
    assert_all_is_found(mapping)
    assert (claims(mapping)["relu"], node_types(mapping, "first")) == ("h", ["block"])
    weights["a"] = weights["a"] + 1
    assert first_difference(compared(model, parse(text, **weights), tmp_path, strip=False)) == "first"


@given(st.lists(st.integers(1, 3), min_size=1, max_size=4), st.randoms())
def test_the_layouts_cover_each_order_that_a_transposition_can_give(shape, random):
    array = np.arange(math.prod(shape)).reshape(shape)
    wanted = array.transpose(random.sample(range(len(shape)), len(shape))).shape
    every = [array.transpose(perm) for perm in itertools.permutations(range(len(shape)))]
    offered = [array.transpose(perm) if perm else array for perm in perms_between(array.shape, wanted)]
    assert {each.tobytes() for each in every if each.shape == wanted} == {
        each.tobytes() for each in offered if each.shape == wanted
    }
