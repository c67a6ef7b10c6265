import keras
import pytest
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names import pipeline
from tb_onnx_names.errors import ChoiceError
from tests.support.contract import assert_exports
from tests.support.graphs import data, dense, initialize, log_run, log_trace, old_graph, refusal, v1

X = data(3, 4)


def network(resource=False):
    x = v1.placeholder(tf.float32, [None, 4], name="x")
    return x, tf.identity(dense(dense(x, 5, "first", tf.tanh, resource), 2, "last", resource=resource), name="y")


def trained_with_averages(folder, resource=False, name="ExponentialMovingAverage"):
    """Gives what the raw weights and what the averages compute."""
    with old_graph() as session:
        x, y = network(resource)
        average = tf.train.ExponentialMovingAverage(0.9, name=name)
        average.apply(v1.trainable_variables())
        log_run(session, folder)
        raw = session.run(y, {x: X})
        v1.train.Saver(average.variables_to_restore()).restore(session, tf.train.latest_checkpoint(folder))
        return {False: raw, True: session.run(y, {x: X})}


def assert_is_a_choice(source, wanted, tmp_path, **options):
    for call in pipeline.preview, lambda *given, **rest: tb_onnx_names.export(*given, tmp_path / "m.onnx", **rest):
        with pytest.raises(ChoiceError, match="--no-averaged") as caught:
            call(source, **options)
        assert (caught.value.option, caught.value.candidates) == ("averaged", (True, False))
    for averaged, want in wanted.items():
        _, mapping = assert_exports(source, [X], [want], tmp_path, averaged=averaged, **options)
        assert mapping["source"]["averaged"] is averaged and mapping["verification"]["reference"]


@pytest.mark.parametrize(("resource", "name"), [(False, "ExponentialMovingAverage"), (False, "slow"), (True, "slow")])
def test_shadow_variables_are_a_choice(tmp_path, resource, name):
    wanted = trained_with_averages(tmp_path / "run", resource, name)
    assert_is_a_choice(tmp_path / "run", wanted, tmp_path, outputs="y")


@pytest.mark.parametrize("loads_averages", [False, True])
def test_a_graph_for_evaluation_has_the_choice_too(tmp_path, loads_averages):
    wanted = trained_with_averages(tmp_path / "run")
    with old_graph() as session:
        network()
        if loads_averages:
            v1.train.Saver(tf.train.ExponentialMovingAverage(0.9).variables_to_restore())
        v1.summary.FileWriter(str(tmp_path / "evaluation"), session.graph).close()
    assert_is_a_choice(tmp_path / "evaluation", wanted, tmp_path, weights=tmp_path / "run" / "model.ckpt-3")


def test_averages_that_equal_the_weights_are_no_choice(tmp_path):
    with old_graph() as session:
        x, y = network()
        tf.train.ExponentialMovingAverage(0.9).apply(v1.trainable_variables())
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "net"))
        want = session.run(y, {x: X})
    assert_exports(tmp_path / "net.meta", [X], [want], tmp_path, outputs="y")


def test_averages_that_are_not_there_are_refused(tmp_path):
    with old_graph() as session:
        network()
        initialize(session)
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        (tmp_path / "frozen.pb").write_bytes(frozen.SerializeToString())
        run = log_run(session, tmp_path / "run")
    for source in run, tmp_path / "frozen.pb":
        assert "no moving averages" in refusal(source, tmp_path, averaged=True)


def test_shadow_variables_in_a_checkpoint_of_objects(tmp_path):
    w, average = tf.Variable(data(4, 2), name="w"), tf.train.ExponentialMovingAverage(0.5)
    average.apply([w])
    w.assign(data(4, 2, seed=1))
    average.apply([w])
    function = tf.function(lambda x: tf.tanh(x @ w))
    log_trace(tmp_path / "run", function, tf.constant(X), w=w, shadow=average.average(w))
    assert_is_a_choice(tmp_path / "run", {False: function(X), True: tf.tanh(X @ average.average(w))}, tmp_path)


def test_the_averages_of_a_keras_optimizer_beside_a_trace(tmp_path):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, name="head")])
    optimizer = keras.optimizers.SGD(0.5, use_ema=True, ema_momentum=0.5)
    for _ in range(3):
        optimizer.apply([tf.ones_like(each) for each in model.weights], model.trainable_variables)
    raw = log_trace(tmp_path / "run", tf.function(lambda x: model(x)), tf.constant(X), model=model, optimizer=optimizer)
    optimizer.finalize_variable_values(model.trainable_variables)
    assert_is_a_choice(tmp_path / "run", {False: raw, True: model(X)}, tmp_path)


def test_averages_whose_names_repeat_cannot_be_taken(tmp_path):
    weights = [tf.Variable(data(4, 4, seed=seed), name="w") for seed in range(2)]
    average, root = tf.train.ExponentialMovingAverage(0.5), tf.Module()
    average.apply(weights)
    root.weights, root.shadows = weights, [average.average(each) for each in weights]
    function = tf.function(lambda x: x @ weights[0] @ weights[1])
    tf.saved_model.save(root, str(tmp_path / "saved"), function.get_concrete_function(tf.TensorSpec([None, 4])))
    assert "does not tell which" in refusal(tmp_path / "saved", tmp_path, averaged=True)
    assert_exports(tmp_path / "saved", [X], [function(X)], tmp_path, averaged=False)
