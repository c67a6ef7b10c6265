import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import tb_onnx_names
from tb_onnx_names import Callback, ExportError, log_model
from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, dense_net, floats, paths, refusal, results, scrambled

TOKENS = np.array([[1, 2, 0], [3, 0, 0], [4, 5, 6], [0, 7, 8]], "int64")


def tagger(k):
    class Tagger(k.Model):
        def __init__(self):
            super().__init__(name="tagger")
            self.embed = k.layers.Embedding(9, 4, mask_zero=True, name="embed")
            self.read = k.layers.GRU(3, name="read")
            self.norm = k.layers.LayerNormalization(name="norm")

        def call(self, tokens):
            with tf.name_scope("squash"):
                return tf.tanh(self.norm(self.read(self.embed(tokens))))

    return Tagger()


def steps(logdir):
    return sorted(path.name for path in (logdir / "onnx_names").iterdir())


@both_generations
def test_the_callback_makes_a_subclassed_model_exportable(k, tmp_path):
    model, logdir = tagger(k), tmp_path / "logs" / "fit"
    model.compile("sgd", "mse")
    model.fit(
        TOKENS,
        floats(4, 3),
        epochs=4,
        verbose=0,
        callbacks=[Callback(logdir, keep=2), k.callbacks.TensorBoard(str(logdir))],
    )
    assert steps(logdir) == ["3", "4"]
    expected = results(model, TOKENS[:3])
    _, mapping = assert_exports(logdir / "train", {"tokens": TOKENS[:3]}, expected, tmp_path)
    assert {"squash/embed", "squash/read", "squash/norm"} <= set(paths(mapping))
    assert mapping["source"]["checkpoint"] == "onnx_names/4"

    model.fit(TOKENS, floats(4, 3), verbose=0, callbacks=[Callback(logdir)])
    assert steps(logdir) == ["3", "4", "5"]
    assert_exports(logdir, [TOKENS], results(model, TOKENS), tmp_path)


@both_generations
def test_a_model_that_trains_under_a_strategy(k, tmp_path):
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        model = chain(k, k.layers.Dense(4, name="fc"), k.layers.BatchNormalization(), k.layers.LayerNormalization())
        model.compile("sgd", "mse")
    data = floats(4, 4)
    model.fit(data, data, verbose=0, callbacks=[Callback(tmp_path / "run")])
    _, mapping = assert_exports(tmp_path / "run", [data], results(model, data), tmp_path)
    assert mapping["variables"][0]["name"] == "fc/kernel"


def test_a_logged_model_gives_the_file_that_the_live_one_gives(tmp_path):
    model = tagger(keras)
    model(TOKENS)
    log_model(scrambled(model), tmp_path / "run", step=tf.constant(7))
    live, logged = (
        tb_onnx_names.export(source, tmp_path / "model.onnx").path.read_bytes() for source in (model, tmp_path / "run")
    )
    assert live == logged
    assert tb_onnx_names.export(tmp_path / "run", tmp_path / "model.onnx", untrained=True).path.read_bytes() != live


def test_a_function_is_logged_and_a_step_is_replaced(tmp_path):
    scale, data = tf.Variable(1.0, name="scale"), floats(2, 4)
    function = tf.function(lambda x: {"y": x * scale})
    for value in 2.0, 3.0:
        scale.assign(value)
        log_model(function, tmp_path / "run", 10, input_signature=[tf.TensorSpec((None, 4))])
    assert steps(tmp_path / "run") == ["10"]
    assert_exports(tmp_path / "run", {"x": data}, {"y": data * 3}, tmp_path)


def test_the_graphs_tab_shows_the_scopes(tmp_path):
    for _ in range(2):
        log_model(dense_net(keras), tmp_path)
    assert steps(tmp_path) == ["0", "1"]
    assert len(list(tmp_path.glob("*tfevents*"))) == 1
    nodes = {node.name: list(node.input) for node in EventAccumulator(str(tmp_path)).Reload().Graph().node}
    assert nodes["hidden/MatMul"] == ["x", "hidden/kernel"]
    log_model(dense_net(keras, units=7), tmp_path)
    assert len(list(tmp_path.glob("*tfevents*"))) == 2


def test_a_model_that_cannot_be_logged_still_trains(tmp_path):
    (tmp_path / "file").touch()
    model = dense_net(keras)
    model.compile("sgd", "mse")
    with pytest.warns(UserWarning, match="did not log") as caught:
        history = model.fit(floats(4, 4), floats(4, 2), epochs=2, verbose=0, callbacks=[Callback(tmp_path / "file")])
    assert len(history.epoch) == 2
    assert sum("did not log" in str(warning.message) for warning in caught) == 1


def test_bad_arguments_are_refused(tmp_path):
    for model, step in (dense_net(keras), -1), (dense_net(keras), 1.5), (tagger(keras), 1), ("model", 1):
        with pytest.raises(ExportError):
            log_model(model, tmp_path, step)
    with pytest.raises(ExportError, match="keep"):
        Callback(tmp_path, keep=0)
    assert not list(tmp_path.iterdir())


def test_a_file_system_that_is_not_local(tmp_path):
    model, data = dense_net(keras), floats(2, 4)
    for step in 1, 2, 2:
        log_model(scrambled(model, step), "ram://logged/run", step)
    assert_exports("ram://logged/run", [data], results(model, data), tmp_path)


@pytest.fixture
def step(tmp_path):
    """A copy of a model that the first release logged."""
    return shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "run" / "onnx_names" / "1")


def test_format_1_opens(step, tmp_path):
    expected = {"squash": np.array(json.loads((step / "expected.json").read_text()))}
    _, mapping = assert_exports(tmp_path / "run", {"tokens": TOKENS}, expected, tmp_path)
    assert "squash/read/gru_cell/kernel" in [variable["name"] for variable in mapping["variables"]]


def op_of(document, kind):
    return next(op for op in document["ops"] if op["type"] == kind)


def run_python(document):
    next(op for op in document["ops"] if "definition" in op)["definition"]["ops"][0]["type"] = "PyFunc"


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda document: document.update(format=3), "newer release"),
        (lambda document: document["ops"].reverse(), "does not follow"),
        (lambda document: document["variables"].pop(), "variables"),
        (lambda document: document.pop("inputs"), "corrupt"),
        (lambda document: document["ops"][0].update(scope=5), "no text"),
        (run_python, "calls Python"),
        (lambda document: op_of(document, "GatherV2")["inputs"].pop(), "needs 3 inputs"),
        (lambda document: op_of(document, "GatherV2")["attrs"].pop("Tparams"), "lacks its attribute 'Tparams'"),
        (lambda document: op_of(document, "KerasGRU")["attrs"].pop("units"), "lacks its attribute 'units'"),
        (lambda document: op_of(document, "GatherV2")["attrs"].update(batch_dims=""), "'batch_dims' of the op"),
        (lambda document: document["inputs"][0].update(dims=["batch"]), "two shapes"),
    ],
)
def test_an_edited_model_is_refused(step, edit, cause, tmp_path):
    document = json.loads((step / "model.json").read_text())
    edit(document)
    (step / "model.json").write_text(json.dumps(document))
    assert cause in refusal(tmp_path / "run", tmp_path)


@pytest.mark.parametrize("name", ["model.json", "reference.json"])
def test_any_edit_but_one_of_white_space_is_refused(name, tmp_path):
    model, data = dense_net(keras), floats(2, 4)
    file = Path(log_model(model, tmp_path / "run"), name)
    file.write_text(json.dumps(json.loads(file.read_text()), indent=2))
    assert_exports(tmp_path / "run", [data], results(model, data), tmp_path)
    file.write_text(file.read_text().replace("hidden", "other"))
    assert f"{name} was changed after it was logged" in refusal(tmp_path / "run", tmp_path)


def test_damaged_weights_are_refused(step, tmp_path):
    data = (step / "weights.bin").read_bytes()
    for damaged, cause in (data[:-8], "bytes"), (bytes([data[0] ^ 1]) + data[1:], "checksum"):
        (step / "weights.bin").write_bytes(damaged)
        assert cause in refusal(tmp_path / "run", tmp_path)


def test_an_attribute_that_changes_in_training_is_logged_as_it_ends(tmp_path):
    class Soft(keras.Layer):
        temperature = 1.0

        def call(self, x):
            return keras.ops.softmax(x / self.temperature)

    layer, data = Soft(), floats(8, 4)
    model = chain(keras, keras.layers.Dense(4), layer)
    cool = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: setattr(layer, "temperature", 0.3**epoch))
    model.compile("sgd", "mse")
    model.fit(data, data, epochs=3, verbose=0, callbacks=[cool, Callback(tmp_path / "run")])
    assert_exports(tmp_path / "run", [data], results(model, data), tmp_path)
    assert len(list((tmp_path / "run").glob("*tfevents*"))) == 1


def test_the_recorded_call_holds_none_of_the_users_data(tmp_path):
    recorded = []
    for seed in 1, 2:
        model, data = dense_net(keras), floats(4, 4, seed=seed)
        model.compile("sgd", "mse")
        model.fit(data, data[:, :2], verbose=0, callbacks=[Callback(tmp_path / str(seed))])
        (file,) = (tmp_path / str(seed)).rglob("reference.json")
        recorded.append(json.loads(file.read_text())["call"]["inputs"])
    assert recorded[0] == recorded[1]
    file.write_text(file.read_text()[:-20])
    assert "cut short or corrupt" in refusal(tmp_path / "2", tmp_path)


def test_logging_names_its_argument_and_no_flag(tmp_path):
    with pytest.raises(ExportError, match="input_signature") as refused:
        log_model(tf.function(lambda x: x), tmp_path)
    assert "--" not in str(refused.value)
