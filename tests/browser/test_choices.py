"""What only the user can tell is shown, with the likelier selected."""

import os
import re
import shutil

import keras
import numpy as np
import onnx
import tensorflow as tf
from playwright.sync_api import expect

from tests.browser.sample_runs import log
from tests.browser.training import X, output_of
from tests.support.networks import chain
from tests.support.run_folders import log_events
from tests.support.traces import trace_on

VERIFIED = "Exported and verified"
v1 = tf.compat.v1


def test_moving_averages_are_a_choice_that_the_link_and_the_command_keep(tab, logs, tmp_path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        scale = v1.Variable(2.0, name="scale")
        tf.multiply(v1.placeholder(tf.float32, (None, 4), name="x"), scale, name="y")
        averages = tf.train.ExponentialMovingAverage(0.5)
        averages.apply([scale])
        session.run(v1.global_variables_initializer())
        session.run(averages.average(scale).assign(3.0))
        v1.train.Saver().save(session, str(logs / "z averaged/ckpt"))
    log_events(logs / "z averaged", v1.Event(graph_def=graph.as_graph_def().SerializeToString()))

    tab.open("z averaged")
    assert tab.export() == VERIFIED
    expect(tab.selected("Weights")).to_have_text("Moving averages")
    averaged = tab.download(tmp_path)
    tab.role("combobox", "Weights").select_option(label="Raw weights")
    tab.reload()
    expect(tab.selected("Weights")).to_have_text("Raw weights")
    assert "averaged=false" in tab.page.url
    tab.export()
    raw = tab.download(tmp_path)
    assert averaged.name == f"{raw.stem}_averaged.onnx"
    np.testing.assert_array_equal(output_of(averaged), X * 3)
    np.testing.assert_array_equal(output_of(raw), X * 2)
    tab.button("Copy as command").click()
    expect(tab.role("textbox", "Command")).to_have_value(re.compile("--no-averaged"))


def test_the_functions_of_a_trace_are_offered(tab, logs, tmp_path):
    @tf.function
    def encoder(x):
        with tf.name_scope("encoder"):
            return tf.sin(x)

    @tf.function
    def decoder(x):
        with tf.name_scope("decoder"):
            return tf.cos(x)

    with tf.summary.create_file_writer(str(logs / "z traced")).as_default():
        trace_on()
        decoder(encoder(X))
        tf.summary.trace_export("step", step=0)
        tf.summary.flush()
    tab.open("z traced")
    expect(tab.status).to_contain_text("Ready to export")
    for name, function in ("step:decoder", np.cos), ("step:encoder", np.sin):
        tab.role("combobox", "Signature").select_option(name)
        tab.reload()
        assert tab.export() == VERIFIED
        np.testing.assert_allclose(output_of(tab.download(tmp_path)), function(X), atol=1e-6)
    expect(tab.role("combobox", "Signature").get_by_role("option")).to_have_count(2)


def test_the_signatures_follow_the_checkpoint(tab, logs, tmp_path):
    spec = tf.TensorSpec((None, 4), name="x")
    times = {
        name: tf.function(lambda x, k=k: {"y": x * k}).get_concrete_function(spec) for k, name in enumerate("abcd")
    }
    for step, names in ("1", "cd"), ("2", "ab"):
        tf.saved_model.save(tf.Module(), logs / "z served" / step, {name: times[name] for name in names})
    log_events(logs / "z served")
    signatures = tab.open("z served").role("combobox", "Signature")
    expect(signatures.get_by_role("option")).to_have_text(["a", "b"])
    signatures.select_option("b")
    tab.pick_checkpoint("1")
    expect(signatures.get_by_role("option")).to_have_text(["c", "d"])
    expect(tab.selected("Signature")).to_have_text("c")
    assert tab.export() == VERIFIED
    np.testing.assert_array_equal(output_of(tab.download(tmp_path)), X * 2)


def test_weights_from_before_a_change_of_the_graph_offer_both_graphs(tab, logs, tmp_path):
    first, second = (chain((4,), keras.layers.Dense(2, kind, name="score")) for kind in ("tanh", "relu"))
    for number, (model, begun) in enumerate([(first, 1_700_000_000), (second, 1_700_009_000)]):
        log(model, tmp_path / str(number), files=())
        (events,) = (tmp_path / str(number)).rglob("events.*")
        records = [v1.Event.FromString(each.numpy()) for each in tf.data.TFRecordDataset(events)]
        for record in records:
            record.wall_time = begun
        log_events(tmp_path / "changed/train", *records, begun=begun)
    first.save_weights(tmp_path / "changed/last.weights.h5")
    os.utime(tmp_path / "changed/last.weights.h5", (1_700_001_000,) * 2)
    shutil.move(tmp_path / "changed", logs / "z changed")

    tab.open("z changed/train")
    expect(tab.role("combobox", "Signature").get_by_role("option")).to_have_count(2)
    expect(tab.role("combobox", "Checkpoint")).to_have_accessible_description(re.compile("“Signature”"))
    assert tab.export() == VERIFIED
    np.testing.assert_allclose(output_of(tab.download(tmp_path)), first(X), atol=1e-6)


def test_an_input_that_the_model_does_not_describe_can_be_declared(tab, logs, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.sin(v1.placeholder(tf.float32, name="x"), name="y")
    log_events(logs / "z any rank", v1.Event(graph_def=graph.as_graph_def().SerializeToString()))
    assert tab.open("z any rank").export() == "Export refused"
    tab.role("textbox", "Declare an input").fill("x=rows,4")
    tab.role("textbox", "Declare an input").press("Enter")
    assert tab.export() == VERIFIED
    dims = onnx.load(tab.download(tmp_path)).graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_param or dim.dim_value for dim in dims] == ["rows", 4]
