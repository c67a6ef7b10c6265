import keras
import pytest
import tensorflow as tf

from tb_onnx_names import Callback, ExportError, export, log_model, runs
from tests.support.contract import assert_exports
from tests.support.keras_models import floats, results
from tests.support.run_folders import choice, chosen

X = floats(4, 3)


def net(name=None, units=2):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(units)], name=name)
    model.compile("sgd", "mse", run_eagerly=True)
    return model


def train(model, callback, epochs=3):
    model.fit(X, X[:, :2], epochs=epochs, verbose=0, callbacks=[callback])


def folders(run):
    return sorted(path.name for path in (run / "onnx_names").iterdir())


def test_two_models_of_one_step_are_both_kept_and_chosen_by_name(tmp_path):
    run, generator, critic = tmp_path / "run", net("generator"), net("critic")
    for step in 9, 10, 10:
        for model in generator, critic:
            log_model(model, run, step)
    assert folders(run) == ["10", "10-critic", "9", "9-critic"]
    for need_weights in True, False:
        assert choice(run, need_weights=need_weights) == ("signature", ["critic", "generator"])
    for model, label in (generator, "onnx_names/10"), (critic, "onnx_names/10-critic"):
        _, mapping = assert_exports(run, [X], results(model, X), tmp_path, signature=model.name)
        assert mapping["source"]["checkpoint"] == label
    look = runs.describe(run)
    assert (look.state, look.checkpoint(look.default_id).signatures) == ("choice", ("critic",))
    assert log_model(generator, run).endswith("11")
    assert chosen(run, signature="critic") == "onnx_names/10-critic"
    with pytest.raises(ExportError, match="'critic'"):
        export(run, tmp_path / "model.onnx", signature="typo")


def test_names_that_give_one_folder_name_stay_apart(tmp_path):
    names = ["net", "Net", "NET", "../é:*"]
    for name in names * 2:
        function = tf.function(lambda x: -x, input_signature=[tf.TensorSpec((None, 3))])
        function.__name__ = name
        log_model(function, tmp_path, 1)
    assert folders(tmp_path) == ["1", "1-______", "1-net", "1-net-2"]
    assert len({chosen(tmp_path, signature=name) for name in names}) == 4


def test_two_models_on_a_file_system_that_is_not_local():
    for name in "generator", "critic", "generator":
        log_model(net(name), "ram://several/run", 1)
    assert chosen("ram://several/run", signature="generator") == "onnx_names/1"
    assert chosen("ram://several/run", signature="critic") == "onnx_names/1-critic"


def test_a_model_that_is_built_again_goes_on_under_its_new_number(tmp_path):
    for _ in range(2):
        log_model(net(), tmp_path)
    assert chosen(tmp_path) == "onnx_names/1"
    log_model(net(units=1), tmp_path)
    assert len(choice(tmp_path)[1]) == 2


def test_unnamed_twins_of_one_step_are_a_choice(tmp_path):
    twins = net(), net()
    for model in twins:
        log_model(model, tmp_path, 1)
    assert sorted(choice(tmp_path)[1]) == sorted(model.name for model in twins)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_callback_prunes_only_the_model_that_it_is_logging(tmp_path, is_shared):
    first = Callback(tmp_path, keep=1)
    teacher, student = net("teacher"), net("student")
    train(teacher, first)
    train(student, first if is_shared else Callback(tmp_path, keep=1))
    assert folders(tmp_path) == ["3", "6"]
    log_model(student, tmp_path, 3)
    train(teacher, first, epochs=1)
    assert folders(tmp_path) == ["3-student", "6", "7"]
    assert choice(tmp_path) == ("signature", ["teacher", "student"])


def test_a_callback_leaves_a_step_that_the_user_logged_over_its_own(tmp_path):
    model, callback = net("net"), Callback(tmp_path, keep=1)
    train(model, callback, epochs=1)
    log_model(model, tmp_path, 1)
    train(model, callback, epochs=2)
    assert folders(tmp_path) == ["1", "3"]
