"""Runs as TensorFlow 1.x and `tf.summary` leave them."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

import tb_onnx_names
from tests.support.traces import trace_on

v1 = tf.compat.v1


def data(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@contextlib.contextmanager
def old_graph(switch_and_merge=True):
    """A graph to build in, and a Session on it."""
    with pytest.MonkeyPatch.context() as patch, tf.Graph().as_default(), v1.Session() as session:
        patch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", not switch_and_merge)
        v1.set_random_seed(7)
        yield session


def weight(name, *shape, resource=False):
    return v1.Variable(v1.truncated_normal(shape, stddev=0.5), name=name, use_resource=resource)


def dense(x, units, scope, activation=None, resource=False):
    with tf.name_scope(scope):
        y = x @ weight("w", x.shape[-1], units, resource=resource) + weight("b", units, resource=resource)
        return activation(y) if activation else y


def initialize(session):
    """Moves every weight off its initial value, and keeps variances positive."""
    session.run([v1.global_variables_initializer(), v1.tables_initializer()])
    for seed, variable in enumerate(v1.global_variables()):
        if variable.dtype.is_floating:
            value = data(*variable.shape, seed=seed) * 0.5
            variable.load(np.abs(value) + 0.5 if "variance" in variable.name else value, session)


def log_run(session, folder, saver_in_graph=True, meta=False):
    initialize(session)
    saver = v1.train.Saver() if saver_in_graph and v1.global_variables() else None
    v1.summary.FileWriter(str(folder), session.graph).close()
    if v1.global_variables():
        (saver or v1.train.Saver()).save(session, str(folder / "model.ckpt"), global_step=3, write_meta_graph=meta)
    return folder


def freeze(session, folder, *outputs):
    initialize(session)
    frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, list(outputs))
    (folder / "frozen.pb").write_bytes(frozen.SerializeToString())
    return folder / "frozen.pb"


def log_trace(folder, function, *arguments, **saved):
    writer = tf.summary.create_file_writer(str(folder))
    trace_on()
    result = function(*arguments)
    with writer.as_default():
        tf.summary.trace_export("step", step=0)
    writer.close()
    if saved:
        tf.train.Checkpoint(**saved).save(str(folder / "checkpoints" / "ckpt"))
    return result


def log_function(folder, function, *specs, **saved):
    writer = tf.summary.create_file_writer(str(folder))
    with writer.as_default():
        tf.summary.graph(function.get_concrete_function(*specs).graph)
    writer.close()
    if saved:
        tf.train.Checkpoint(**saved).save(str(folder / "ckpt"))
    return folder


def refusal(source, tmp_path, **options):
    with pytest.raises(tb_onnx_names.ExportError) as caught:
        tb_onnx_names.export(source, tmp_path / "refused.onnx", **options)
    assert not list(tmp_path.glob("refused*"))
    return str(caught.value)


def paths(mapping):
    return [scope["path"] for scope in mapping["scopes"]]


def initializers(model):
    return {tensor.name for tensor in model.graph.initializer}
