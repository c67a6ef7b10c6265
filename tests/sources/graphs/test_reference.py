"""Our reading of a stored graph is broken on purpose, one part at a time. Only the reference can notice."""

import numpy as np
import pytest
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names.errors import VerificationError
from tb_onnx_names.program import switches
from tb_onnx_names.program.program import Op
from tb_onnx_names.sources.graphs import binding, saved_functions, v1_flow
from tb_onnx_names.sources.graphs.reference import loader
from tests.support.contract import assert_exports
from tests.support.graphs import (
    data,
    dense,
    freeze,
    initialize,
    initializers,
    log_function,
    log_run,
    log_trace,
    old_graph,
    v1,
)

X = data(3, 4)
ROWS = tf.TensorSpec([None, 4])
SCOPES = "stem", "left", "right"


class Layers(tf.Module):
    def __init__(self):
        self.kernels = [tf.Variable(data(4, 4, seed=i) / 2, name=f"{scope}/w") for i, scope in enumerate(SCOPES)]

    def compute(self, x):
        for scope, kernel in zip(SCOPES, self.kernels, strict=True):
            with tf.name_scope(scope):
                x = tf.tanh(x @ kernel)
        return x


def old_layers():
    h = v1.placeholder(tf.float32, [None, 4], name="x")
    for scope in SCOPES:
        h = dense(h, 4, scope, tf.tanh)
    return h


def with_a_saver(folder):
    with old_graph() as session:
        old_layers()
        return log_run(session, folder)


def without_a_saver(folder):
    with old_graph() as session:
        old_layers()
        return log_run(session, folder, saver_in_graph=False)


def saved_by_tensorflow_1(folder):
    with old_graph() as session:
        y = old_layers()
        initialize(session)
        v1.saved_model.simple_save(session, str(folder), {"x": session.graph.get_tensor_by_name("x:0")}, {"y": y})
    return folder


def with_a_signature(folder):
    layers = Layers()
    tf.saved_model.save(layers, str(folder), tf.function(layers.compute).get_concrete_function(ROWS))
    return folder


def without_a_signature(folder):
    layers = Layers()
    layers.run = tf.function(layers.compute)
    layers.run.get_concrete_function(ROWS)
    tf.saved_model.save(layers, str(folder), signatures={})
    return folder


def traced(folder):
    layers = Layers()
    log_trace(folder, tf.function(layers.compute), tf.constant(X), layers=layers)
    return folder


def logged(folder):
    layers = Layers()
    return log_function(folder, tf.function(layers.compute), ROWS, layers=layers)


def first_difference(source, tmp_path, **options):
    with pytest.raises(VerificationError) as caught:
        tb_onnx_names.export(source, tmp_path / "broken.onnx", **options)
    assert not (tmp_path / "broken.onnx").exists()
    return caught.value.mapping["verification"]["first_difference"]


@pytest.mark.parametrize(
    "store",
    [with_a_saver, without_a_saver, saved_by_tensorflow_1, with_a_signature, without_a_signature, traced, logged],
)
def test_weights_that_are_swapped_between_layers_are_caught(tmp_path, monkeypatch, store):
    source = store(tmp_path / "run [1]")
    assert tb_onnx_names.export(source, tmp_path / "m.onnx").mapping["verification"]["reference"]
    read, other = binding._read, {"left/": "right/", "right/": "left/", "/1/": "/2/", "/2/": "/1/"}

    def swapped(checkpoint, slot):
        keys = [slot.key.replace(old, new) for old, new in other.items() if old in slot.key]
        return read(checkpoint, slot._replace(key=keys[0]) if keys else slot)

    monkeypatch.setattr(binding, "_read", swapped)
    assert first_difference(source, tmp_path) == "left"
    assert first_difference(source, tmp_path, inputs="left", outputs="right") == "right"


@pytest.mark.parametrize("store", [with_a_saver, with_a_signature])
def test_a_misread_saver_is_caught(tmp_path, monkeypatch, store):
    source, string = store(tmp_path / "run"), binding._string

    def previous_kernel(values, index):
        kernels = [value.decode() for value in values if value.endswith((b"/w", b"VARIABLE_VALUE"))]
        key = string(values, index)
        return kernels[kernels.index(key) - 1] if key in kernels else key

    monkeypatch.setattr(binding, "_string", previous_kernel)
    assert first_difference(source, tmp_path) in SCOPES


def test_a_function_that_is_given_the_wrong_variables_is_caught(tmp_path, monkeypatch):
    source, captures = without_a_signature(tmp_path / "saved"), saved_functions._captures

    def reversed_captures(meta, setup):
        found = captures(meta, setup)
        return dict(zip(found, reversed(found.values()), strict=True))

    monkeypatch.setattr(saved_functions, "_captures", reversed_captures)
    with pytest.raises(VerificationError, match="tf.saved_model.load"):
        tb_onnx_names.export(source, tmp_path / "m.onnx")


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("switch_and_merge", [True, False])
def test_a_switch_that_is_folded_the_wrong_way_is_caught(tmp_path, monkeypatch, switch_and_merge, is_frozen):
    with old_graph(switch_and_merge) as session:
        h = dense(v1.placeholder(tf.float32, [None, 4], name="x"), 4, "stem")
        with tf.name_scope("gate"):
            h = tf.tanh(tf.cond(~v1.placeholder_with_default(False, []), lambda: h * 2, lambda: h - 1))
        tf.identity(dense(h, 2, "head"), name="y")
        source = log_run(session, tmp_path / "run")
        if is_frozen:
            source = freeze(session, tmp_path, "y")
    monkeypatch.setitem(switches.SCALAR_OPS, "LogicalNot", lambda value: value)
    assert first_difference(source, tmp_path) == "gate"


def test_branches_that_are_rebuilt_the_wrong_way_round_are_caught(tmp_path, monkeypatch):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        with tf.name_scope("sign"):
            y = tf.cond(x[0, 0] > 0, lambda: x + 1, lambda: x - 1)
        tf.identity(y * 2, name="y")
        run = log_run(session, tmp_path / "run")
    monkeypatch.setattr(v1_flow, "_SIDES", {"then_branch": 0, "else_branch": 1})
    assert first_difference(run, tmp_path) == "sign"


@pytest.mark.parametrize("switch_and_merge", [True, False])
def test_a_misread_frozen_weight_is_caught(tmp_path, monkeypatch, switch_and_merge):
    """The weights are large enough to be fed to the Session, but for the one that belongs to a branch."""
    rows = data(2, 256)
    with old_graph(switch_and_merge) as session:
        x = v1.placeholder(tf.float32, [None, 256], name="x")
        h = dense(dense(x, 256, "stem", tf.tanh), 256, "wide")
        y = tf.identity(tf.cond(h[0, 0] > 0, lambda: h @ data(256, 256), lambda: h @ data(256, 256, seed=1)), name="y")
        source = freeze(session, tmp_path, "y")
        want = session.run(y, {x: rows})
    model, mapping = assert_exports(source, [rows], [want], tmp_path)
    assert mapping["verification"]["reference"] and {"stem/w", "wide/w"} <= initializers(model)

    attr = Op.attr
    monkeypatch.setattr(Op, "attr", lambda op, *args: attr(op, *args).T if op.name == "wide/w" else attr(op, *args))
    assert first_difference(source, tmp_path) == "wide"


def test_a_saved_model_with_many_ops_is_run_in_a_session(tmp_path, monkeypatch):
    source = with_a_signature(tmp_path / "saved")
    assert (
        "tf.saved_model.load" in tb_onnx_names.export(source, tmp_path / "m.onnx").mapping["verification"]["reference"]
    )
    monkeypatch.setattr(loader, "MOST_OPS", 10)
    assert "Session" in tb_onnx_names.export(source, tmp_path / "m.onnx").mapping["verification"]["reference"]


def test_the_reference_neither_prints_nor_asserts(tmp_path, capfd):
    def call(x):
        tf.print("from the model")
        tf.debugging.assert_greater(x, 1e6)
        return x * 2

    tf.saved_model.save(tf.Module(), str(tmp_path / "saved"), tf.function(call).get_concrete_function(ROWS))
    _, mapping = assert_exports(tmp_path / "saved", [X], [X * 2], tmp_path)
    assert mapping["verification"]["reference"]
    assert "from the model" not in "".join(capfd.readouterr())


def test_a_warm_start_from_another_checkpoint_is_no_saver(tmp_path):
    other = with_a_saver(tmp_path / "other")
    with old_graph() as session:
        y = old_layers()
        v1.train.init_from_checkpoint(str(other), {"left/w": v1.global_variables()[0]})
        session.run(v1.global_variables_initializer())
        v1.summary.FileWriter(str(tmp_path / "run"), session.graph).close()
        v1.train.Saver().save(session, str(tmp_path / "run" / "m"), write_meta_graph=False)
        want = session.run(y, {"x:0": X})
    for file in other.iterdir():
        file.unlink()
    _, mapping = assert_exports(tmp_path / "run", [X], [want], tmp_path)
    assert mapping["verification"]["reference"]


def test_a_file_with_a_function_that_touches_files_is_not_loaded_whole(tmp_path):
    layers = Layers()
    layers.run = tf.function(layers.compute)
    layers.log = tf.function(lambda x: [tf.io.write_file(str(tmp_path / "written"), "text"), x][1])
    for function in layers.run, layers.log:
        function.get_concrete_function(ROWS)
    tf.saved_model.save(layers, str(tmp_path / "saved"), signatures={})
    _, mapping = assert_exports(tmp_path / "saved", [X], [layers.run(X)], tmp_path, signature="run")
    assert "Session" in mapping["verification"]["reference"]


def test_where_the_graph_would_write_a_file_there_is_no_reference(tmp_path):
    def call(x):
        tf.io.write_file(str(tmp_path / "written"), "text")
        return x + 1

    tf.saved_model.save(tf.Module(), str(tmp_path / "saved"), tf.function(call).get_concrete_function(ROWS))
    _, mapping = assert_exports(tmp_path / "saved", [X], [np.add(X, 1)], tmp_path, trust_code=True)
    assert mapping["verification"]["reference"] is None and "WriteFile" in mapping["verification"]["no_reference"]
    assert not (tmp_path / "written").exists()
