"""One run of each kind, through each way in. scripts/test_on_windows.sh runs this file on Windows as well."""

import json
import shutil
import subprocess
import sys
import warnings
from functools import partial

import keras
import numpy as np
import onnx
import psutil
import pytest
import tensorflow as tf
import tf_keras

import tb_onnx_names
from tb_onnx_names import cli
from tests.support.contract import assert_close, run_onnx
from tests.support.keras_models import floats
from tests.support.tensorboard import TensorBoard
from tests.support.traces import trace_on

X = floats(4, 3)
v1 = tf.compat.v1


def fit(k, run, *callbacks):
    layers = [k.layers.Dense(5, "tanh", name="hidden"), k.layers.Dense(2, name="score")]
    model = k.Sequential([k.Input((3,), name="x"), *layers], name="net")
    model.compile("sgd", "mse")
    model.fit(X, X[:, :2], epochs=2, verbose=0, callbacks=[k.callbacks.TensorBoard(str(run)), *callbacks])
    return model


def with_checkpoints(k, name, weights_only, run):
    return fit(k, run, k.callbacks.ModelCheckpoint(str(run / "kept" / name), save_weights_only=weights_only))(X)


def with_callback(run):
    return fit(keras, run, tb_onnx_names.Callback(run, keep=1))(X)


def with_saved_model(run):
    model = fit(keras, run)
    model.export(run / "served", verbose=False)
    return model(X)


def with_trace(run):
    scale, writer = tf.Variable([1.0, 2.0, 3.0], name="scale"), tf.summary.create_file_writer(str(run))
    with writer.as_default():
        trace_on()
        y = tf.function(lambda x: tf.tanh(x * scale))(tf.constant(X))
        tf.summary.trace_export("net", step=0)
    writer.close()
    tf.train.Checkpoint(scale=scale).save(str(run / "ckpt"))
    return y


def with_1x_graph(run):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x, kernel = v1.placeholder(tf.float32, (None, 3), name="x"), v1.Variable(floats(3, 2), name="kernel")
        y = tf.tanh(x @ kernel, name="y")
        session.run(kernel.initializer)
        v1.summary.FileWriter(str(run), graph).close()
        v1.train.Saver().save(session, str(run / "model.ckpt"), global_step=10)
        return session.run(y, {x: X})


KINDS = {
    "keras": partial(with_checkpoints, keras, "epoch-{epoch}.keras", False),
    "keras weights": partial(with_checkpoints, keras, "epoch-{epoch}.weights.h5", True),
    "keras 2 hdf5": partial(with_checkpoints, tf_keras, "epoch-{epoch}.h5", False),
    "keras 2 checkpoint": partial(with_checkpoints, tf_keras, "cp-{epoch}.ckpt", True),
    "callback": with_callback,
    "saved model": with_saved_model,
    "trace": with_trace,
    "1.x graph": with_1x_graph,
}
each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """For each kind, its folder and what TensorFlow computed."""
    logs = tmp_path_factory.mktemp("logs")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "tb_onnx_names.Callback")
        return {kind: (logs / kind, np.asarray(train(logs / kind))) for kind, train in KINDS.items()}


@pytest.fixture
def run(trained, kind, tmp_path):
    return shutil.copytree(trained[kind][0], tmp_path / "my logs é" / kind)


def assert_computes(data, expected):
    model = onnx.load_from_string(data)
    assert_close(run_onnx(model, {model.graph.input[0].name: X})[0], expected)


def assert_none_is_open(folder):
    if sys.platform == "win32":
        shutil.rmtree(folder)  # It refuses to delete an open file.
    else:
        assert [file.path for file in psutil.Process().open_files() if str(folder) in file.path] == []


@each_kind
def test_the_api_and_the_command_export_it(trained, kind, run, tmp_path, capfd):
    path = tmp_path / "modèle.onnx"
    run = run.rename(run.with_name(f"{kind} [1]"))  # TensorFlow takes such a path for a pattern.
    result = tb_onnx_names.export(run, path)
    assert_computes(data := path.read_bytes(), trained[kind][1])
    assert result.mapping["verification"]["reference"]
    checkpoint = result.mapping["source"]["checkpoint"]
    assert "\\" not in checkpoint

    capfd.readouterr()
    assert cli.main(["export", str(run), "--weights", str(run / checkpoint), "-o", str(path), "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["path"] == str(path) and path.read_bytes() == data
    assert_none_is_open(run)


@each_kind
@pytest.mark.parametrize("failure", ["a refusal", "an interruption", "a wrong sample"])
def test_a_failed_export_leaves_no_file_open(run, failure, tmp_path):
    def interrupt(stage):
        if stage == "verify":
            raise KeyboardInterrupt

    error, words, options = {
        "a refusal": (tb_onnx_names.ExportError, "'typo'", {"outputs": ["typo"]}),
        "an interruption": (KeyboardInterrupt, None, {"progress": interrupt}),
        "a wrong sample": (tb_onnx_names.ExportError, "'typo'", {"sample": {"typo": X}}),
    }[failure]
    (out := tmp_path / "out").mkdir()
    # The exception is kept, as a notebook keeps it, and with it all that its frames refer to.
    with pytest.raises(error, match=words) as kept:
        tb_onnx_names.export(run, out / "model.onnx", **options)
    assert_none_is_open(run)
    assert kept.traceback and not list(out.iterdir())


def test_the_callback_prunes_and_replaces_its_steps(trained):
    assert [path.name for path in (trained["callback"][0] / "onnx_names").iterdir()] == ["2"]


def test_the_callback_prunes_a_step_once_nobody_reads_it(tmp_path):
    first = tmp_path / "onnx_names/1"
    reading = []

    def read_for_an_epoch(epoch, logs):
        if epoch == 0:
            reading.append((first / "weights.bin").open("rb"))
        else:
            reading[0].close()

    reader = keras.callbacks.LambdaCallback(on_epoch_end=read_for_an_epoch)
    fit(keras, tmp_path, tb_onnx_names.Callback(tmp_path, keep=1), reader)
    assert [path.name for path in first.parent.iterdir()] == ["2"]


@pytest.mark.parametrize("kind", ["keras"])
def test_the_command_runs_as_a_process_there_and_back(trained, run, tmp_path):
    def command(*arguments):
        done = subprocess.run([sys.executable, "-m", "tb_onnx_names", *arguments], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stderr

    command("export", run.relative_to(tmp_path), "-o", "modèle.onnx")
    command("map", "modèle.onnx")
    command("import", "modèle.onnx", "-o", "back", "--logdir", "imported")
    (y,) = tf.saved_model.load(str(tmp_path / "back")).signatures["serving_default"](tf.constant(X)).values()
    assert_close(y.numpy(), trained["keras"][1])


@pytest.mark.parametrize("kind", ["keras weights"])
def test_the_tab_exports_it(trained, kind, run):
    with TensorBoard("--logdir", run.parent, "--load_fast=false") as board:
        name = str(run.relative_to(run.parent) / "train")
        for options in {}, {"opset": 17}, {}:  # The last comes from the cache.
            assert_computes(board.download(board.export(name, **options)), trained[kind][1])
        shutil.rmtree(run / "kept")
