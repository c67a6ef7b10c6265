"""Exports through a real TensorBoard and its worker, which all these tests share."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from tensorboard.compat.proto.event_pb2 import Event

from tests.support.run_folders import log, log_events, save
from tests.support.tensorboard import TensorBoard, until

X = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    import keras

    logs = tmp_path_factory.mktemp("exports") / "my logs"
    for name in ("fit", "live", "repeat"):
        log(logs / name / "train")
        save(logs / name / "epoch-1.keras")
    log(logs / "bare/train")
    models = {
        "lambda": keras.layers.Lambda(lambda x: x * 2, name="double"),
        "hashed": keras.layers.Hashing(8, name="bucket"),
    }
    for name, layer in models.items():
        log_events(logs / name)
        model = keras.Sequential([keras.Input((3,), dtype="string" if name == "hashed" else None), layer])
        model.save(logs / name / "model.keras")
    (logs / "numpy.py").write_text("raise SystemExit('the log folder was imported')")
    return logs


@pytest.fixture(scope="module")
def board(logs):
    with TensorBoard("--logdir", ".", "--path_prefix", "/tb", cwd=logs, env={"KERAS_BACKEND": "jax"}) as board:
        yield board


def predict(model):
    return onnxruntime.InferenceSession(model).run(["score"], {"x": X})[0]


def test_channels_first_stays_with_its_input_when_two_names_are_swapped(logs, board):
    import keras

    a, b = (keras.Input((2, 3), name=name) for name in "ab")
    model = keras.Model([a, b], keras.layers.Subtract(name="difference")([a, b]))
    (logs / "swapped").mkdir()
    model.save(logs / "swapped/model.keras")
    log_events(logs / "swapped")
    job = board.export("swapped", rename={"a": "b", "b": "a"}, channels_first=["a"])
    first, second = X[None], X[None] ** 2
    feeds = {"b": first.transpose(0, 2, 1), "a": second}
    (difference,) = onnxruntime.InferenceSession(board.download(job)).run(None, feeds)
    np.testing.assert_array_equal(difference, model([first, second]))


def test_an_export_computes_what_keras_does_and_leaves_the_logs_alone(logs, board):
    import keras

    before = sorted(logs.rglob("*"))
    job = board.export("fit/train")
    assert (job["state"], job["checkpoint"], job["cached"]) == ("done", "epoch-1.keras", False), job
    model = board.download(job)
    np.testing.assert_allclose(predict(model), keras.saving.load_model(logs / "fit/epoch-1.keras")(X), atol=1e-5)
    assert job["downloads"][0]["bytes"] == len(model)
    mapping = board.review(job)["mapping"]
    assert mapping == json.loads(board.download(job, "mapping"))
    assert mapping["verification"]["status"] == "passed"
    rows = csv.DictReader(io.StringIO(board.download(job, "csv").decode("utf-8-sig")))
    assert {row["node"] for row in rows} - {""} == {node.name for node in onnx.load_from_string(model).graph.node}
    assert board.post("held", **job["request"])["job"]["downloads"] == job["downloads"]
    assert sorted(logs.rglob("*")) == before


def test_the_copied_command_gives_the_same_bytes(logs, board):
    options = {"rename": {"score": "it's $HOME", "x": "-\x1bx"}, "shapes": {"x": "rows × 3"}, "opset": 15}
    job = board.export("fit/train", optimize=False, **options)
    command = board.post("command", **job["request"])["command"]
    assert command.isprintable()
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    subprocess.run(
        ["bash", "-c", command], cwd=logs, env=os.environ | {"PATH": path, "KERAS_BACKEND": "jax"}, check=True
    )
    assert (logs / "fit_epoch-1.onnx").read_bytes() == board.download(job)
    assert onnx.load(logs / "fit_epoch-1.onnx").graph.input[0].name == "-\x1bx"


def test_a_preview_has_the_ports_and_needs_no_weights(board):
    job = board.wait(board.post("preview", run=board.run_id("bare/train")))
    mapping = board.review(job)["mapping"]
    assert [port["name"] for port in mapping["inputs"] + mapping["outputs"]] == ["x", "score"]
    assert (mapping["nodes"], job["downloads"]) == ([], [])


def test_a_run_without_weights_is_exported_only_as_untrained(board):
    refused = board.export("bare/train")
    assert (refused["state"], refused["downloads"]) == ("failed", [])
    assert "log_model" in refused["error"]
    assert json.loads(board.download(board.export("bare/train", untrained=True), "mapping"))["source"]["untrained"]


def test_a_refusal_keeps_its_mapping_and_has_no_model(board):
    job = board.export("hashed")
    assert "bucket" in job["error"]
    assert [download["file"] for download in job["downloads"]] == ["mapping", "csv"]
    ops = board.review(job)["mapping"]["ops"]
    assert {op["scope"] for op in ops if "unsupported" in op} == {"bucket"}
    assert board.open(job["downloads"][0]["url"].replace("file=mapping", "file=model")).status == 404


def test_only_the_operator_grants_trust_and_the_cache_does_not_pass_it_on(logs, board):
    with TensorBoard("--logdir", ".", "--onnx_names_trust_code", cwd=logs, cache=board.cache) as trusting:
        assert trusting.export("lambda")["state"] == "done"
    job = board.export("lambda")
    assert job["state"] == "failed"
    assert "double" in job["error"] and "trust" in job["error"]


def test_an_edit_of_an_imported_module_takes_effect(tmp_path):
    import keras

    source = "import keras\nclass Scale(keras.layers.Layer):\n    def call(self, x):\n        return x * {}\n"
    defined = {"__name__": "my_layers"}
    exec(source.format(1), defined)
    log_events(tmp_path / "logs/run")
    model = keras.Sequential([keras.Input((3,), name="x"), defined["Scale"](name="score")])
    model.save(tmp_path / "logs/run/model.keras")
    with TensorBoard("--logdir", "logs", "--onnx_names_import", "my_layers", cwd=tmp_path) as board:
        for factor in (2, 30):
            (tmp_path / "my_layers.py").write_text(source.format(factor))
            np.testing.assert_array_equal(predict(board.download(board.export("run"))), X * factor)


def test_a_repeat_comes_from_the_cache_even_in_another_tensorboard(logs, board):
    first, second = board.export("repeat/train"), board.export("repeat/train")
    assert (first["cached"], second["cached"], board.export("repeat/train", opset=17)["cached"]) == (False, True, False)
    with TensorBoard("--logdir", logs, cache=board.cache) as other:
        shared = other.post("export", run=other.run_id("repeat/train"))
        assert shared["cached"]
        assert other.download(shared) == board.download(first)


def test_a_damaged_entry_is_never_sent_and_is_made_again(board):
    job = board.export("fit/train", opset=16)
    model = board.download(job)
    (file,) = (file for file in board.cache.rglob("model.onnx") if file.read_bytes() == model)
    file.write_bytes(model[:-1] + b"?")
    assert board.download(job) == model
    assert file.read_bytes() == model


def test_a_new_checkpoint_is_another_version_and_the_same_worker_takes_it(logs, board):
    import keras

    old = board.export("live/train")
    run, workers = old["request"]["run"], board.workers()
    versions = [board.get("run", run=run)["version"]]
    assert versions == [old["request"]["version"]]
    model = keras.saving.load_model(logs / "live/epoch-1.keras")
    for _ in ("a new checkpoint", "the same one, written again"):
        model.set_weights([weight + 1 for weight in model.get_weights()])
        model.save(logs / "live/epoch-2.keras")
        versions.append(board.get("run", run=run)["version"])
        new = board.export("live/train")
        np.testing.assert_allclose(predict(board.download(new)), model(X), rtol=1e-5)
    assert board.download(board.export("live/train", checkpoint=old["request"]["checkpoint"])) == board.download(old)
    assert board.workers() == workers and len(set(versions)) == 3

    # An export outlives its checkpoint while the cache holds it, and is never made of other weights.
    first = board.download(old)
    model.save(logs / "live/epoch-1.keras")
    assert board.download(old) == first
    shutil.rmtree(board.cache / "tb-onnx-names/entries")
    assert board.open(old["downloads"][0]["url"]).status == 404
    assert "has changed" in board.post("export", **old["request"])["error"]


def test_an_export_that_was_evicted_is_made_again_for_its_link(logs):
    with TensorBoard("--logdir", logs, "--onnx_names_cache_gb", 1e-9) as board:
        first = board.export("fit/train")
        model = board.download(first)
        board.export("fit/train", opset=17)
        assert len(list(board.cache.rglob("model.onnx"))) == 1
        assert board.post("held", **first["request"]) == {"job": None}
        assert board.download(first) == model


def test_a_run_that_only_log_model_wrote_appears_and_exports(logs, board):
    import keras

    import tb_onnx_names

    model = keras.saving.load_model(logs / "fit/epoch-1.keras")
    tb_onnx_names.log_model(model, str(logs / "logged"), step=1)
    name = until(lambda: next((run["name"] for run in board.get("runs")["runs"] if "logged" in run["name"]), None))
    np.testing.assert_allclose(predict(board.download(board.export(name))), model(X), atol=1e-5)


def test_the_preview_of_a_run_without_weights_follows_a_graph_that_is_logged_again(logs, board):
    for wall_time, scope in enumerate(["before", "after"], 1):
        with tf.Graph().as_default() as graph, tf.name_scope(scope):
            tf.compat.v1.placeholder(tf.float32, (None, 3), name="x") * tf.compat.v1.Variable(2.0)
        log_events(logs / "again", Event(wall_time=wall_time, graph_def=graph.as_graph_def().SerializeToString()))
        job = board.wait(board.post("preview", run=board.run_id("again")))
        ops = board.review(job)["mapping"]["ops"]
        assert {op["name"].partition("/")[0] for op in ops} == {scope}


def test_an_edit_of_a_vocabulary_file_takes_effect(logs, board):
    log_events(logs / "words")
    with tf.Graph().as_default() as graph:
        lines = tf.lookup.TextFileInitializer(str(logs / "words/words.txt"), tf.string, -2, tf.int64, -1)
        table = tf.compat.v1.lookup.StaticHashTable(lines, -1)
        tf.identity(table.lookup(tf.compat.v1.placeholder(tf.string, (None,), name="word")), name="number")
    log_events(logs / "words", Event(graph_def=graph.as_graph_def().SerializeToString()))
    for words in ["cat", "dog"], ["dog", "cat"]:
        (logs / "words/words.txt").write_text("\n".join(words))
        session = onnxruntime.InferenceSession(board.download(board.export("words", outputs=["number"])))
        assert session.run(None, {"word": np.array(words, object)})[0].tolist() == [0, 1]


def test_a_signature_means_the_same_in_any_checkpoint(logs, board):
    log_events(logs / "served")
    spec = tf.TensorSpec((None, 3), name="x")
    double, triple = (tf.function(lambda x, k=k: {"score": x * k}).get_concrete_function(spec) for k in (2.0, 3.0))
    tf.saved_model.save(tf.Module(), logs / "served/1", {"double": double, "serving_default": triple})
    tf.saved_model.save(tf.Module(), logs / "served/2", {"double": double})
    run = board.get("run", run=board.run_id("served"))
    assert run["signature"] == "double"
    for checkpoint in run["checkpoints"]:
        job = board.export("served", checkpoint=checkpoint["id"], signature="double")
        np.testing.assert_array_equal(predict(board.download(job)), X * 2)
