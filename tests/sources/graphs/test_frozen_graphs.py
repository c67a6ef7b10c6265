"""Graphs whose variables were turned into constants, by TensorFlow 1.x or from a function."""

import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tests.support.contract import assert_exports, node_types
from tests.support.graphs import data, dense, freeze, initializers, old_graph, v1, weight

X = data(3, 4)
ROWS = tf.TensorSpec([None, 4])


def frozen_function(folder, function):
    graph_def = convert_variables_to_constants_v2(function).graph.as_graph_def()
    (folder / "frozen.pb").write_bytes(graph_def.SerializeToString())
    return folder / "frozen.pb"


def test_a_frozen_function_keeps_all_of_its_results_in_their_order(tmp_path):
    kernel = tf.Variable(data(4, 4))

    @tf.function
    def function(x, unweighted):
        return [
            x @ kernel,
            unweighted * 2,
            tf.reduce_mean(tf.square(x @ kernel - unweighted)),
            *(x + i for i in range(9)),
        ]

    source = frozen_function(tmp_path, function.get_concrete_function(ROWS, ROWS))
    assert_exports(source, {"x": X, "unweighted": X + 1}, function(X, X + 1), tmp_path)


def test_the_outputs_of_a_frozen_signature_are_named_for_their_scopes(tmp_path):
    module = tf.Module()
    module.kernel = tf.Variable(data(4, 4))

    @tf.function(input_signature=[ROWS])
    def serve(x):
        with tf.name_scope("hidden"):
            hidden = x @ module.kernel
        with tf.name_scope("head"):
            return hidden, tf.tanh(hidden)

    tf.saved_model.save(module, str(tmp_path / "saved"), serve)
    loaded = tf.saved_model.load(str(tmp_path / "saved"))
    source = frozen_function(tmp_path, loaded.signatures["serving_default"])
    assert_exports(source, {"x": X}, dict(zip(["hidden", "head"], serve(X), strict=True)), tmp_path)


def test_a_total_that_needs_no_labels_is_a_result(tmp_path):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        score = tf.reduce_mean(tf.square(x - dense(x, 4, "autoencoder")), name="score")
        source = freeze(session, tmp_path, "score")
        want = session.run(score, {x: X})
    assert_exports(source, {"x": X}, {"score": want}, tmp_path)


def test_a_loss_that_needs_labels_is_left_out(tmp_path):
    with old_graph() as session:
        x, labels = (v1.placeholder(tf.float32, [None, 4], name=name) for name in ("x", "labels"))
        y = tf.identity(dense(x, 4, "head"), name="y")
        tf.reduce_mean(tf.square(y - labels), name="score")
        source = freeze(session, tmp_path, "y", "score")
        want = session.run(y, {x: X})
    assert_exports(source, {"x": X}, {"y": want}, tmp_path)


@pytest.mark.parametrize(
    "last",
    [
        lambda h: tf.math.top_k(h, 2, name="best"),
        lambda h: tf.nn.max_pool_with_argmax(tf.reshape(h, [-1, 2, 2, 1]), 2, 2, "VALID", name="best"),
    ],
)
def test_a_last_op_with_several_results_gives_them_all(tmp_path, last):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        best = last(dense(x, 4, "head"))
        source = freeze(session, tmp_path, "best")
        scores, classes = session.run(best, {x: X})
    assert_exports(source, {"x": X}, {"best": scores, "best_1": classes}, tmp_path)


@pytest.mark.parametrize("precision", [None, "float16"])
def test_what_is_computed_from_a_large_weight_is_folded_into_it(tmp_path, precision):
    rows = data(2, 256)
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 256], name="x")
        with tf.name_scope("wide"):
            kernel = weight("w", 256, 256)
            h = tf.nn.batch_normalization(x @ tf.tanh(kernel), weight("mean", 256), tf.constant(2.0), None, None, 0.1)
        # TensorFlow cannot tell how many values this picks.
        y = tf.add(h, tf.reduce_mean(tf.boolean_mask(kernel, kernel > 0)), name="y")
        source = freeze(session, tmp_path, "y")
        want = session.run(y, {x: rows})
    model, _ = assert_exports(
        source, [rows], [want], tmp_path, precision=precision, tolerance=1e-2 if precision else 1e-4
    )
    assert "wide/w" in initializers(model)
    assert not {"Tanh", "Greater", "NonZero"} & set(node_types(model))
