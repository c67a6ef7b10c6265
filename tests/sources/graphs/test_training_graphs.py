import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tb_onnx_names import pipeline
from tests.support.contract import assert_exports, node_types
from tests.support.graphs import data, dense, initialize, log_run, old_graph, paths, refusal, v1, weight

X = data(3, 4)


def labels(*shape, dtype=tf.float32):
    return v1.placeholder(dtype, [None, *shape], name="labels")


def by_hand(logits):
    probabilities, truth = tf.nn.softmax(logits), labels(3)
    tf.reduce_mean(tf.cast(tf.equal(tf.argmax(probabilities, 1), tf.argmax(truth, 1)), tf.float32))
    return probabilities, -tf.reduce_sum(truth * tf.math.log(tf.clip_by_value(probabilities + 1e-9, 0, 1)))


def with_logits(logits):
    return logits, tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels(3), logits))


def unreduced_with_a_spare_head(logits):
    return tf.sigmoid(logits), tf.nn.sigmoid_cross_entropy_with_logits(labels(3), logits)


def regularized(logits):
    penalty = tf.add_n([tf.nn.l2_loss(variable) for variable in v1.trainable_variables()])
    return logits, v1.losses.mean_squared_error(labels(3), logits) + 0.1 * penalty


def with_an_absolute_result(logits):
    result = tf.abs(logits)
    return result, tf.reduce_sum(tf.pow(result - labels(3), 2)) / 8


def in_a_scope(logits):
    with tf.name_scope("dice_loss"):
        truth = labels(3)
        return logits, 1 - tf.reduce_sum(logits * truth) / tf.reduce_sum(logits + truth)


@pytest.mark.parametrize(
    "head", [by_hand, with_logits, unreduced_with_a_spare_head, regularized, with_an_absolute_result, in_a_scope]
)
def test_the_inference_part_is_found_whatever_the_loss(tmp_path, head):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        hidden = dense(x, 5, "hidden", tf.nn.relu)
        v1.summary.histogram("activations", hidden)
        v1.summary.scalar("sparsity", tf.nn.zero_fraction(hidden))
        v1.summary.image("input", tf.reshape(x, [-1, 2, 2, 1]))
        result, loss = head(dense(hidden, 3, "out"))
        rate = v1.placeholder(tf.float32, [], name="learning_rate")
        v1.train.AdamOptimizer(rate).minimize(loss, v1.train.create_global_step())
        v1.train.ExponentialMovingAverage(0.9).apply(v1.trainable_variables())
        v1.summary.merge_all()
        run = log_run(session, tmp_path / "run")
        want, want_hidden = session.run([result, hidden], {x: X})
    assert_exports(run, {"x": X}, {result.op.name: want}, tmp_path, scopes={"hidden": want_hidden}, averaged=False)
    assert_exports(run, {"x": X}, {"hidden": want_hidden}, tmp_path, outputs="hidden", averaged=False)


def test_an_autoencoder_ends_at_its_reconstruction(tmp_path):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        clean = x - dense(dense(x, 2, "encoder", tf.tanh), 4, "decoder")
        v1.train.RMSPropOptimizer(0.1).minimize(tf.reduce_mean(tf.square(x - clean)))
        run = log_run(session, tmp_path / "run")
        want = session.run(clean, {x: X})
    assert_exports(run, {"x": X}, {"sub": want}, tmp_path)


def test_outputs_that_cannot_be_inferred_are_refused_with_candidates(tmp_path):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        policy = tf.nn.softmax(dense(x, 3, "net"), name="policy")
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(policy * labels(3)))
        run = log_run(session, tmp_path / "run")
        want = session.run(policy, {x: X})
    message = refusal(run, tmp_path)
    assert "'policy', 'net'" in message and "--output" in message
    preview = pipeline.preview(run)
    assert "net" in paths(preview) and preview["source"]["refusal"] == message
    assert "refusal" not in pipeline.preview(run, outputs="policy")["source"]
    assert_exports(run, {"x": X}, {"policy": want}, tmp_path, outputs="policy")


def test_a_graph_that_reads_from_a_pipeline_is_cut_where_the_user_says(tmp_path):
    with old_graph(switch_and_merge=False) as session:
        records = tf.data.TFRecordDataset("train.tfrecord").map(lambda _: (tf.zeros([4]), tf.zeros([1]))).batch(2)
        features, truth = v1.data.make_one_shot_iterator(records).get_next()
        features = tf.identity(features, name="features")
        y = tf.identity(dense(dense(features, 3, "a", tf.tanh, resource=True), 1, "b", resource=True), name="y")
        v1.train.AdagradOptimizer(0.1).minimize(v1.losses.huber_loss(truth, y), v1.train.create_global_step())
        run = log_run(session, tmp_path / "run", meta=True)
        v1.train.write_graph(session.graph_def, str(run), "graph.pbtxt")
        want = session.run(y, {features: X})
    message = refusal(run, tmp_path)
    assert "'features'" in message and "--input" in message
    preview = pipeline.preview(run)
    assert paths(preview) == ["a", "b"] and preview["source"]["refusal"] == message
    assert_exports(run, {"features": X}, {"y": want}, tmp_path, inputs="features")


def oldest_dropout(x, keep):
    with tf.name_scope("dropout"):
        return x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x)))


@pytest.mark.parametrize("switch_and_merge", [True, False])
def test_switches_are_fixed_so_that_dropout_is_off(tmp_path, switch_and_merge):
    with old_graph(switch_and_merge) as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        keep, old_keep = v1.placeholder(tf.float32, name="keep_prob"), v1.placeholder_with_default(1.0, [])
        is_training, noisy = v1.placeholder(tf.bool, name="is_training"), v1.placeholder_with_default(False, [])
        h = oldest_dropout(v1.nn.dropout(dense(x, 6, "a"), keep_prob=keep), old_keep)
        h = tf.cond(is_training, lambda: tf.nn.dropout(h, 0.5), lambda: h)
        h = tf.cond(noisy, lambda: h + tf.random.normal(tf.shape(h)), lambda: h * 2)
        result, loss = with_logits(dense(h, 3, "b"))
        v1.train.AdamOptimizer().minimize(loss)
        run = log_run(session, tmp_path / "run")
        want = session.run(result, {x: X, keep: 1, is_training: False})
    model, _ = assert_exports(run, {"x": X}, [want], tmp_path)
    assert not {"If", "RandomUniformLike", "RandomUniform", "Where", "Div"} & set(node_types(model))


def test_dropout_that_stays_on_is_refused(tmp_path):
    with old_graph() as session:
        h = dense(v1.placeholder(tf.float32, [None, 4], name="x"), 6, "a")
        with tf.name_scope("thin"):
            h = tf.nn.dropout(h, 0.3)
        dense(h, 2, "b")
        run = log_run(session, tmp_path / "run")
    message = refusal(run, tmp_path)
    assert "Dropout" in message and "'thin'" in message


def keras_network(training=None):
    layers = tf_keras.layers
    x = tf_keras.Input((6, 6, 2), name="image")
    h = layers.BatchNormalization(name="norm")(layers.Conv2D(3, 3, name="conv")(x), training=training)
    h = layers.Dropout(0.4, name="drop")(layers.Flatten(name="flat")(h))
    h = layers.BatchNormalization(name="norm_2d")(layers.Dense(5, name="wide")(h))
    model = tf_keras.Model(x, layers.Dense(3, "softmax", name="classes")(h))
    model.compile(tf_keras.optimizers.legacy.Adam(), "categorical_crossentropy", metrics=["accuracy"])
    model._make_train_function()
    return model


@pytest.mark.parametrize("switch_and_merge", [True, False])
def test_a_keras_model_logged_as_a_graph_exports_in_inference_mode(tmp_path, switch_and_merge):
    images = data(2, 6, 6, 2)
    with old_graph(switch_and_merge) as session:
        model = keras_network()
        run = log_run(session, tmp_path / "run")
        want, normalized = session.run([model.output, model.get_layer("norm").output], {model.input: images})
    exported, mapping = assert_exports(run, {"image": images}, [want], tmp_path, scopes={"norm": normalized})
    assert paths(mapping) == ["conv", "norm", "flat", "drop", "wide", "norm_2d", "classes"]
    assert not {"If", "BatchNormalization"} & set(node_types(exported))


def test_batch_normalization_in_training_mode_is_refused(tmp_path):
    with old_graph() as session:
        keras_network(training=True)
        run = log_run(session, tmp_path / "run")
    message = refusal(run, tmp_path)
    assert "training mode" in message and "'norm'" in message


def test_a_result_that_depends_on_a_write_is_refused(tmp_path):
    with old_graph() as session:
        x, total = v1.placeholder(tf.float32, [4], name="x"), weight("total", 4)
        with tf.control_dependencies([v1.assign_add(total, x)]):
            tf.add(x, total, name="y")
        run = log_run(session, tmp_path / "run")
    assert "'total'" in refusal(run, tmp_path)


def test_two_heads_are_two_outputs(tmp_path):
    with old_graph() as session:
        x, ids = v1.placeholder(tf.float32, [None, 4], name="x"), v1.placeholder(tf.int32, [None], name="ids")
        h = dense(tf.concat([x, tf.nn.embedding_lookup(weight("table", 5, 2), ids)], 1), 3, "trunk")
        price, kind = tf.identity(dense(h, 1, "p"), name="price"), tf.identity(dense(h, 3, "k"), name="kind")
        loss = v1.losses.absolute_difference(labels(1), price)
        loss += v1.losses.sparse_softmax_cross_entropy(labels(dtype=tf.int32), kind)
        v1.train.GradientDescentOptimizer(0.1).minimize(loss)
        run = log_run(session, tmp_path / "run")
        feeds = {"x": X, "ids": np.int32([4, 0, 2])}
        want = session.run({"price": price, "kind": kind}, {x: X, ids: feeds["ids"]})
    assert_exports(run, feeds, want, tmp_path)


def test_a_keras_model_logged_as_a_graph_takes_its_weights_from_hdf5(tmp_path):
    images = data(2, 6, 6, 2)
    with old_graph() as session:
        model = keras_network()
        initialize(session)
        v1.summary.FileWriter(str(tmp_path / "run"), session.graph).close()
        want = session.run(model.output, {model.input: images})
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tf_keras.src.backend, "get_session", lambda *_: session)
            model.save_weights(str(tmp_path / "run" / "weights.h5"))
    assert_exports(tmp_path / "run", {"image": images}, [want], tmp_path)


def test_a_difference_whose_mean_is_only_logged_is_no_loss(tmp_path):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        y = tf.subtract(x, dense(x, 4, "noise"), name="clean")
        v1.summary.scalar("level", tf.reduce_mean(y))
        v1.summary.histogram("values", y)
        run = log_run(session, tmp_path / "run")
        want = session.run(y, {x: X})
    assert_exports(run, {"x": X}, {"clean": want}, tmp_path)


def test_a_mean_over_axes_that_are_given_as_a_tensor_is_no_loss(tmp_path):
    steps = data(2, 5, 4)
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 5, 4], name="x")
        logits, loss = with_logits(dense(tf.reduce_mean(dense(x, 3, "step"), tf.constant([1])), 3, "head"))
        v1.train.AdamOptimizer().minimize(loss)
        run = log_run(session, tmp_path / "run")
        want = session.run(logits, {x: steps})
    assert_exports(run, {"x": steps}, [want], tmp_path)


def test_a_head_whose_loss_is_not_recognized_is_not_dropped(tmp_path):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        taken, reward = labels(3), v1.placeholder(tf.float32, [None, 1], name="reward")
        hidden = dense(x, 4, "hidden")
        policy, value = dense(hidden, 3, "policy", tf.nn.softmax), dense(hidden, 1, "value")
        surprise = -tf.math.log(tf.reduce_sum(policy * taken, 1, keepdims=True))
        v1.train.AdamOptimizer().minimize(tf.reduce_mean(surprise * reward) + tf.reduce_mean(tf.square(value - reward)))
        run = log_run(session, tmp_path / "run")
        want = session.run({"policy": policy, "value": value}, {x: X})
    assert "also trains 'policy'" in refusal(run, tmp_path)
    assert_exports(run, {"x": X}, want, tmp_path, outputs=["policy", "value"])
