import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tb_onnx_names
from tb_onnx_names import pipeline
from tb_onnx_names.errors import ChoiceError
from tests.support.contract import assert_close, assert_exports, run_onnx
from tests.support.graphs import data, initializers, log_function, log_trace, paths, refusal

X = data(3, 4)


class Affine(tf.Module):
    def __init__(self, inputs, outputs, name):
        super().__init__(name=name)
        with self.name_scope:
            self.w = tf.Variable(data(inputs, outputs, seed=sum(name.encode())) / 2, name="w")
            self.b = tf.Variable(data(outputs, seed=len(name)), name="b")

    @tf.Module.with_name_scope
    def __call__(self, x):
        return tf.tanh(x @ self.w + self.b)


@pytest.mark.parametrize("is_trace", [True, False])
def test_nested_functions_branches_and_loops_keep_their_scopes(tmp_path, is_trace):
    parts = [Affine(4, 4, name) for name in ("stem", "left", "right", "again")]
    stem, left, right, again = parts

    @tf.function
    def choose(h):
        return tf.cond(tf.reduce_sum(h) > 0, lambda: left(h), lambda: right(h))

    @tf.function
    def model(Features, repeats):
        h = stem(Features)
        with tf.name_scope("router"):
            h = choose(h)
        with tf.name_scope("refine"):
            return tf.while_loop(lambda i, h: i < repeats % 4, lambda i, h: (i + 1, again(h)), (0, h))[1]

    run, two = tmp_path / "run", np.array(2, np.int32)
    if is_trace:
        log_trace(run, model, tf.constant(X), tf.constant(two), parts=parts)
    else:
        log_function(run, model, tf.TensorSpec([None, 4]), tf.TensorSpec([], tf.int32), parts=parts)
    feeds = {"Features": X, "repeats": two}
    exported, mapping = assert_exports(run, feeds, {"refine": model(X, two)}, tmp_path, scopes={"stem": stem(X)})
    assert {"router/left", "router/right", "refine/again"} <= {node["scope"] for node in mapping["nodes"]}
    assert_close(run_onnx(exported, feeds | {"Features": -X})[0], model(-X, two))


def test_variables_with_no_scopes_are_matched_by_shape(tmp_path):
    weights = [tf.Variable(data(*shape, seed=i)) for i, shape in enumerate([(4, 6), (6,), (6, 2), (2,)])]
    function = tf.function(lambda x: tf.nn.relu(x @ weights[0] + weights[1]) @ weights[2] + weights[3])
    want = log_trace(tmp_path / "run", function, tf.constant(X), weights=weights)
    assert_exports(tmp_path / "run", {"x": X}, {"output": want}, tmp_path)
    # The trace saw three rows.
    assert_exports(tmp_path / "run", [X[:2]], [want[:2]], tmp_path, input_signature="x=batch,4")


def test_a_traced_keras_model_is_matched_despite_its_optimizer_and_normalization(tmp_path):
    layers = [keras.layers.Dense(4, name="a"), keras.layers.BatchNormalization(name="bn")]
    layers += [keras.layers.LayerNormalization(name="ln"), keras.layers.Dense(4, name="b")]
    model, optimizer = keras.Sequential([keras.Input((4,)), *layers], name="net"), keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)
    model.set_weights([np.abs(data(*w.shape, seed=i)) for i, w in enumerate(model.weights)])
    want = log_trace(
        tmp_path / "run", tf.function(lambda x: model(x)), tf.constant(X), model=model, optimizer=optimizer
    )
    exported, mapping = assert_exports(tmp_path / "run", {"x": X}, {"b": want}, tmp_path)
    assert paths(mapping) == ["a", "bn", "ln", "b"] and "b/kernel" in initializers(exported)


def test_the_numbers_that_early_keras_3_put_on_every_scope_do_not_shift_the_weights(tmp_path):
    kernels = [tf.Variable(data(4, 4, seed=i), name=f"{name}/kernel") for i, name in enumerate(["dense", "dense_1"])]

    @tf.function
    def model(x):
        for scope, kernel in zip(["dense_1", "dense_1_2"], kernels, strict=True):
            with tf.name_scope(scope):
                x = tf.tanh(x @ kernel)
        return x

    want = log_trace(tmp_path / "run", model, tf.constant(X), _operations=kernels)
    _, mapping = assert_exports(tmp_path / "run", [X], [want], tmp_path)
    assert paths(mapping) == ["dense", "dense_1"]


def test_a_traced_training_step_exports_its_forward_part(tmp_path):
    first, second, optimizer = Affine(4, 5, "first"), Affine(5, 2, "second"), keras.optimizers.Adam(0.1)
    optimizer.build([*first.variables, *second.variables])

    @tf.function
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(keras.losses.mean_squared_error(y, second(first(x))))
        variables = [*first.variables, *second.variables]
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    log_trace(tmp_path / "run", step, tf.constant(X), tf.zeros([3, 2]), a=first, b=second, optimizer=optimizer)
    assert_exports(tmp_path / "run", {"x": X}, [second(first(X))], tmp_path)


@pytest.mark.parametrize("names", [("mix/up", "mix/down"), ("mix/up", "shared"), ("old_1/w", "old/w")])
def test_variables_that_nothing_tells_apart_are_refused_by_name(tmp_path, names):
    up, down = (tf.Variable(data(4, 4, seed=seed), name=name) for seed, name in enumerate(names))

    @tf.function
    def model(x):
        with tf.name_scope("old_1" if "old" in names[0] else "mix"):
            h = x @ down
            if "old" not in names[0]:
                return h @ up
        with tf.name_scope("old_2"):
            return h @ up

    log_trace(tmp_path / "run", model, tf.constant(X), up=up, down=down)
    message = refusal(tmp_path / "run", tmp_path)
    assert all(f"'{name}'" in message for name in names)


def test_a_checkpoint_of_other_shapes_is_refused(tmp_path):
    layer = Affine(4, 2, "layer")
    run = log_function(
        tmp_path / "run", tf.function(lambda x: layer(x)), tf.TensorSpec([None, 4]), m=Affine(4, 3, "layer")
    )
    message = refusal(run, tmp_path)
    assert all(part in message for part in ("layer", "(4, 2)", "(4, 3)"))


def test_weights_that_a_graph_cannot_take_still_allow_a_preview(tmp_path):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, name="head")])
    run = log_function(tmp_path / "run", tf.function(lambda x: model(x)), tf.TensorSpec([None, 4]))
    model.save_weights(run / "model.weights.h5")
    assert pipeline.preview(run)["source"]["refusal"] == refusal(run, tmp_path)


def test_a_captured_tensor_never_becomes_an_input(tmp_path):
    table = tf.constant(data(4, 300))
    log_trace(tmp_path / "run", tf.function(lambda x: tf.tanh(x @ table)), tf.constant(X))
    assert "captured" in refusal(tmp_path / "run", tmp_path)


def test_without_a_checkpoint_a_function_shows_its_scopes_and_exports_untrained(tmp_path):
    layer = Affine(4, 2, "layer")
    log_function(tmp_path / "graph", tf.function(lambda x: layer(x)), tf.TensorSpec([None, 4]))
    log_trace(tmp_path / "trace", tf.function(lambda x: layer(x)), tf.constant(X))
    for run in "graph", "trace":
        assert paths(pipeline.preview(tmp_path / run)) == ["layer"]
        result = tb_onnx_names.export(tmp_path / run, tmp_path / "m.onnx", untrained=True)
        assert result.mapping["source"]["untrained"] and result.mapping["scopes"][0]["parameters"] == 10


def test_embeddings_are_matched_by_the_width_of_their_rows(tmp_path):
    tables, ids = [tf.Variable(data(7, 2)), tf.Variable(data(5, 3))], np.int32([[4, 0]])
    function = tf.function(lambda ids: tf.concat([tf.gather(table, ids) for table in tables], -1))
    run = log_function(tmp_path / "run", function, tf.TensorSpec([None, 2], tf.int32), tables=tables)
    assert_exports(run, [ids], [function(ids)], tmp_path)
    assert "does not record the shape" in refusal(run, tmp_path, untrained=True)


def test_a_run_with_several_graphs_offers_the_choice(tmp_path):
    log_trace(tmp_path / "run", tf.function(lambda x: tf.tanh(x) + 1), tf.constant(X))
    log_function(tmp_path / "run", tf.function(lambda x: tf.exp(x) * 2), tf.TensorSpec([None, 4]))
    assert "'step'" in refusal(tmp_path / "run", tmp_path)
    assert_exports(tmp_path / "run", [X], [np.tanh(X) + 1], tmp_path, signature="step")
    assert_exports(tmp_path / "run", [X], [np.exp(X) * 2], tmp_path, signature="graph")


def test_a_trace_of_two_functions_is_settled_by_a_signature_or_a_scope_of_one(tmp_path):
    encoder, decoder = Affine(4, 2, "encoder"), Affine(2, 4, "decoder")
    steps = tf.function(lambda x: tf.abs(x) + 1), tf.function(lambda x: encoder(x)), tf.function(lambda z: decoder(z))
    log_trace(tmp_path / "run", lambda x: steps[2](steps[1](steps[0](x))), tf.constant(X), a=encoder, b=decoder)
    with pytest.raises(ChoiceError, match="2 functions") as caught:
        pipeline.preview(tmp_path / "run")
    assert (caught.value.option, caught.value.candidates) == ("signature", ("step:decoder", "step:encoder"))
    _, mapping = assert_exports(tmp_path / "run", [X], [encoder(X)], tmp_path, signature="step:encoder")
    assert mapping["source"]["signatures"] == ["step:x", "step:encoder", "step:decoder"]
    assert "'step:decoder'" in refusal(tmp_path / "run", tmp_path, signature="step:nonsense")
    assert_exports(tmp_path / "run", {"x": X}, {"encoder": encoder(X)}, tmp_path, outputs="encoder")


@pytest.mark.parametrize("differing", ["weights", "constants"])
def test_functions_whose_ops_have_the_same_names_are_a_choice(tmp_path, differing):
    kernels = [tf.Variable(data(4, 3)), tf.Variable(data(4, 1))]
    if differing == "weights":
        functions = [tf.function(lambda x, kernel=kernel: x @ kernel) for kernel in kernels]
    else:
        functions = [tf.function(lambda x, factor=factor: x * factor) for factor in (2.0, 3.0)]
    x = tf.constant(X)
    wants = log_trace(tmp_path / "run", lambda: [function(x) for function in functions], kernels=kernels)
    assert "2 functions" in refusal(tmp_path / "run", tmp_path)
    for signature, want in zip(["step:x", "step:x_1"], wants, strict=True):
        assert_exports(tmp_path / "run", [X], [want], tmp_path, signature=signature)


def test_a_function_that_was_traced_again_for_a_smaller_batch_is_no_choice(tmp_path):
    layer = Affine(4, 2, "layer")
    function = tf.function(lambda x: layer(x))
    log_trace(tmp_path / "run", lambda: [function(tf.constant(rows)) for rows in (X, X, X[:2])], layer=layer)
    assert_exports(tmp_path / "run", [X], [layer(X)], tmp_path, input_signature="x=batch,4")


TRACE_WITH_AN_EAGER_PRODUCT = """
import sys
import tensorflow as tf

tf.summary.trace_on(graph=True)
tf.function(lambda x: tf.tanh(x) * 2)(tf.matmul(tf.ones([3, 4]), tf.ones([4, 4])))
with tf.summary.create_file_writer(sys.argv[1]).as_default():
    tf.summary.trace_export("step", step=0)
"""


@pytest.mark.parametrize("one_dnn", ["0", "1"])
def test_ops_that_ran_eagerly_during_a_trace_are_no_functions(tmp_path, one_dnn):
    command = [sys.executable, "-c", TRACE_WITH_AN_EAGER_PRODUCT, tmp_path / "run"]
    subprocess.run(command, env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": one_dnn}, check=True)
    assert_exports(tmp_path / "run", [X], [np.tanh(X) * 2], tmp_path)


@pytest.mark.parametrize("lower_control_flow", [True, False])
def test_a_frozen_function_with_calls_a_branch_and_a_loop(tmp_path, lower_control_flow):
    layers = [keras.layers.GRU(3, name="memory"), keras.layers.Dense(2, name="head")]
    model, steps = keras.Sequential([keras.Input((None, 4)), *layers], name="net"), data(2, 5, 4)
    inner = tf.function(lambda x: model(x))

    @tf.function
    def outer(steps):
        y = inner(steps)
        with tf.name_scope("sign"):
            return tf.cond(y[0, 0] > 0, lambda: y * 2, lambda: -y)

    function = outer.get_concrete_function(tf.TensorSpec([None, None, 4]))
    frozen = convert_variables_to_constants_v2(function, lower_control_flow)
    (tmp_path / "frozen.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    _, mapping = assert_exports(tmp_path / "frozen.pb", {"steps": steps}, {"sign": outer(steps)}, tmp_path)
    # Early releases of Keras 3 number every scope, and a frozen graph has no variables to tell that by.
    found = [path.replace("_1", "") for path in paths(mapping)]
    assert found == ["net", "net/memory", "net/memory/gru_cell", "net/head", "sign"]
