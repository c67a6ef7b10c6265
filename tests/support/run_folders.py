"""Lays out log folders from files that TensorFlow and Keras really wrote, made once and copied under any name."""

import os
import shutil
import tempfile
import time
from functools import cache
from pathlib import Path

import pytest
from tensorboard.compat.proto import event_pb2, graph_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from tb_onnx_names import ExportError, runs
from tb_onnx_names.errors import ChoiceError
from tb_onnx_names.options import Options
from tests.support.traces import trace_on

BEGUN = 1_700_000_000
_scratch = tempfile.TemporaryDirectory()


@cache
def originals():
    import keras
    import tensorflow as tf
    import tf_keras

    def dense(library, units):
        layers = [library.layers.Dense(units, name="hidden"), library.layers.Dense(1, name="score")]
        return library.Sequential([library.Input((3,), name="x"), *layers], name="net")

    folder = Path(_scratch.name)
    model = dense(keras, 40)
    keras.callbacks.TensorBoard(folder / "keras").set_model(model)
    model.save(folder / "model.keras")
    model.save(folder / "unzipped", zipped=False)
    model.save_weights(folder / "model.weights.h5")
    model.save_weights(folder / "sharded.weights.json", max_shard_size=500 / 2**30)
    model.export(folder / "saved_model", verbose=False)
    dense(keras, 5).save(folder / "narrow.keras")
    dense(tf_keras, 40).save(folder / "model.h5")
    dense(tf_keras, 40).save_weights(folder / "weights.h5")

    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        with tf.name_scope("layer"):
            tf.matmul(v1.placeholder(tf.float32, (None, 3), name="x"), v1.Variable(tf.ones((3, 50)), name="w"))
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "v1" / "ckpt"))
        v1.summary.FileWriter(str(folder / "v1"), graph).close()
        tf.io.write_graph(graph, str(folder), "graph.pbtxt")

    scale = tf.Variable(2.0)
    with tf.summary.create_file_writer(str(folder / "traces")).as_default():
        for name in "encode", "decode":
            trace_on()
            tf.function(lambda x, name=name: tf.multiply(x, scale, name=f"{name}r/times"))(tf.ones(3) * 2)
            tf.summary.trace_export(name, step=0)
        tf.summary.flush()
    return folder


def log(run, kind="keras", begun=BEGUN):
    """Gives a run the event file of a Keras model, of a 1.x graph (`v1`), or of two `traces`."""
    run.mkdir(parents=True, exist_ok=True)
    (original,) = (originals() / kind).rglob("events.out.*")
    return Path(shutil.copyfile(original, run / f"events.out.tfevents.{begun}.host"))


def log_events(run, *events, begun=BEGUN):
    run.mkdir(parents=True, exist_ok=True)
    path = run / f"events.out.tfevents.{begun}.host"
    with path.open("ab") as file:
        for event in events or [event_pb2.Event(file_version="brain.Event:2")]:
            RecordWriter(file).write(event.SerializeToString())
    return path


def graph_event(*ops, wall_time=1.0, step=0):
    """Each op is its name, its type, and its inputs."""
    graph = graph_pb2.GraphDef(node=[{"name": name, "op": kind, "input": reads} for name, kind, *reads in ops])
    return event_pb2.Event(wall_time=wall_time, step=step, graph_def=graph.SerializeToString())


def save(path, original=None, age=0):
    """Puts a checkpoint at a path, of the format that its name implies, written `age` seconds ago."""
    path.parent.mkdir(parents=True, exist_ok=True)
    by_suffix = (name for name in ("model.keras", "model.weights.h5", "model.h5") if path.name.endswith(name[5:]))
    source = originals() / (original or next(by_suffix, "v1/ckpt"))
    if source.is_dir():
        written = Path(shutil.copytree(source, path, dirs_exist_ok=True)).rglob("*")
    elif source.exists():
        written = [shutil.copyfile(source, path)]
    else:
        parts = ".index", ".data-00000-of-00001"
        written = [shutil.copyfile(f"{source}{part}", f"{path}{part}") for part in parts]
    when = time.time() - age
    for file in written:
        os.utime(file, (when, when))
    return path


def select(source, roots=None, model_dirs=(), need_weights=True, **options):
    """As the tab does where TensorBoard's folders are given, and else as the command does."""
    if roots or model_dirs:
        return runs.describe(source, roots, model_dirs).select(Options.of(**options), need_weights=need_weights)
    return runs.select(source, Options.of(**options), need_weights=need_weights)


def chosen(source, **arguments):
    return select(source, **arguments).checkpoint.label


def refusal(source, **arguments):
    with pytest.raises(ExportError) as raised:
        select(source, **arguments)
    return str(raised.value)


def choice(source, **arguments):
    """The option that the user is asked for, and its candidates."""
    with pytest.raises(ChoiceError) as raised:
        select(source, **arguments)
    assert all(f"'{name}'" in str(raised.value) for name in raised.value.candidates)
    return raised.value.option, list(raised.value.candidates)
