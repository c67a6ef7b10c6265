import errno
import json
import os
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tb_onnx_names.backend import registry, tapping, verification
from tb_onnx_names.checks import stopping
from tb_onnx_names.cli import main
from tb_onnx_names.mapping import files
from tests.support.onnx_models import floats, parse, small_cnn
from tests.support.tensorboard import TensorBoard, until


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(small_cnn(), "net.onnx")


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def report(capfd, *flags, status=0):
    assert main(["import", "net.onnx", "--json", *flags]) == status
    return json.loads(capfd.readouterr().out)


def test_it_verifies_saves_and_logs_for_both_tabs(capfd, tmp_path):
    assert main(["import", "net.onnx", "-o", "out/saved", "--logdir", "logs/net"]) == 0
    said = capfd.readouterr().out
    for fact in (
        "input.1: float32 [batch, 3, height, width]",
        "float32 [batch, 5]",
        "passed on",
        "out/saved",
        "logs/net",
    ):
        assert fact in said
    assert list(tf.saved_model.load("out/saved").signatures) == ["serving_default"]
    mapping = files.read(Path("logs/net", files.IMPORT_MAPPING))
    assert len(mapping["verification"]["inputs"]) == 2
    assert all(output["check"]["status"] == "passed" for scope in mapping["scopes"] for output in scope["outputs"])
    with TensorBoard("--logdir", tmp_path / "logs") as board:
        until(lambda: "net" in json.load(board.open("/data/plugin/graphs/info")))
        assert b'name: "layer1/0/Add/Add"' in board.open("/data/plugin/graphs/graph?run=net").read()
        assert board.get("outline", run=board.run_id("net"))["mapping"]["ops"] == mapping["ops"]


def test_the_log_holds_no_weights(capfd):
    onnx.save(parse("g (float[n, 300] x) => (float[n, 300] y) { y = MatMul (x, w) }", w=floats(300, 300)), "net.onnx")
    report(capfd, "--logdir", "logs")
    graph = EventAccumulator("logs").Reload().Graph()
    assert [op.op for op in graph.node] == ["Placeholder", "Const", "MatMul"]
    assert graph.ByteSize() < 1000


def test_a_wrong_node_is_named_and_nothing_is_written(capfd, monkeypatch):
    wrong = registry.Handler(lambda node: tf.nn.leaky_relu(node.tensor(0)), built_in=False)
    monkeypatch.setitem(registry._USER_HANDLERS, ("", "Relu"), {1: wrong})
    monkeypatch.setattr(tapping, "PORTION_BYTES", 5000)
    before = everything()
    failure = report(capfd, "-o", "saved", "--logdir", "logs", status=1)
    assert "Node '/stem/Relu' (Relu) is the first to differ" in failure["error"]
    assert failure["mapping"]["verification"]["first_difference"] == "stem"
    assert everything() == before
    assert report(capfd, "--no-verify")["verification"] == {"status": "skipped"}


def test_a_model_that_draws_random_numbers_is_verified_around_them(capfd):
    text = "g (float[n, 4] x) => (float[4, n] y) { t = Transpose (x) r = RandomNormalLike (t) y = Add (t, r) }"
    onnx.save(parse(text), "net.onnx")
    done = report(capfd)
    assert done["outputs"][0]["check"]["status"] == "passed"
    assert "draws random numbers" in done["verification"]["message"]


@pytest.mark.parametrize(("last", "status"), [("Sin (large)", 0), ("Sqrt (gap)", 1)])
def test_rounding_excuses_a_difference_but_not_a_nan(capfd, monkeypatch, last, status):
    slightly_off = registry.Handler(lambda node: tf.abs(node.tensor(0)) * (1 - 1e-6), built_in=False)
    monkeypatch.setitem(registry._USER_HANDLERS, ("", "Abs"), {1: slightly_off})
    nodes = f"a = Abs (x) large = Mul (a, factor) gap = Sub (a, x) y = {last}"
    onnx.save(parse(f"g (float[n, 4] x) => (float[n, 4] y) {{ {nodes} }}", factor=np.float32(1e5)), "net.onnx")
    done = report(capfd, status=status)
    assert "NaNs" in done["error"] if status else "magnifies rounding" in done["verification"]["message"]


def test_the_error_of_an_import_is_from_its_inputs_to_its_outputs(capfd, monkeypatch):
    slightly_off = registry.Handler(lambda node: tf.abs(node.tensor(0)) * (1 - 2e-7), built_in=False)
    monkeypatch.setitem(registry._USER_HANDLERS, ("", "Abs"), {1: slightly_off})
    text = "g (float[n, 4] x) => (float[n, 4] y) { a = Abs (x) large = Mul (a, factor) y = Sin (large) }"
    onnx.save(parse(text, factor=np.float32(1e5)), "net.onnx")
    done = report(capfd)
    assert done["verification"]["error"] == done["outputs"][0]["check"]["error"] > 1e-3


def test_a_difference_that_the_model_is_not_sensitive_to_fails(capfd, monkeypatch):
    slightly_off = registry.Handler(lambda node: tf.abs(node.tensor(0)) * (1 + 1e-6), built_in=False)
    monkeypatch.setitem(registry._USER_HANDLERS, ("", "Abs"), {1: slightly_off})
    text = "g (float[n, 4] x) => (float[n, 4] y) { a = Abs (x) m = Neg (x) b = Max (x, m) y = Sub (a, b) }"
    onnx.save(parse(text), "net.onnx")
    assert "(Sub) is the first to differ" in report(capfd, status=1)["error"]


def test_weights_or_outputs_that_are_all_nan_fail(capfd):
    text = "g (float[n, 2] x) => (float[n, 2] y) { y = MatMul (x, w) }"
    onnx.save(parse(text, w=np.full((2, 2), np.nan, "f4")), "net.onnx")
    assert "'w' is all NaN" in report(capfd, status=1)["error"]
    onnx.save(parse(text, w=np.array([[np.nan, 1], [1, np.nan]], "f4")), "net.onnx")
    assert "nothing but NaN for its output 'y'" in report(capfd, status=1)["error"]


def test_a_loop_that_never_ends_on_some_inputs_is_verified_on_others(capfd, monkeypatch):
    monkeypatch.setattr(stopping, "BRIEF_SECONDS", 0.3)
    text = """g (float[n, 40] x) => (float y) {
        least = ReduceMin <keepdims = 0> (x)
        y = Loop ("", go, least) <body = b (int64 turn, bool going, float old) => (bool more, float new) {
            new = Add (old, old) more = Less (new, one)
        }>
    }"""
    onnx.save(parse(text, go=np.True_, one=np.float32(1)), "net.onnx")
    assert len(report(capfd)["verification"]["inputs"]) == 2


def test_a_float16_tensor_loosens_only_the_checks_that_come_after_it(capfd, monkeypatch):
    nodes = "half = Cast <to = 10> (x) y = Abs (x)"
    onnx.save(parse(f"g (float[n, 4] x) => (float16[n, 4] half, float[n, 4] y) {{ {nodes} }}"), "net.onnx")
    assert [port["check"]["tolerance"] for port in report(capfd)["outputs"]] == [1e-2, 1e-4]
    off_by_a_thousandth = registry.Handler(lambda node: tf.abs(node.tensor(0)) * 1.001, built_in=False)
    monkeypatch.setitem(registry._USER_HANDLERS, ("", "Abs"), {1: off_by_a_thousandth})
    assert "(Abs) is the first to differ" in report(capfd, status=1)["error"]


def test_shapes_and_samples_say_what_to_verify_on(capfd, monkeypatch):
    fixed = report(capfd, "--shape", "input.1=n,3,6,5")
    assert fixed["inputs"][0]["shape"] == ["n", 3, 6, 5]
    np.savez("sample.npz", floats(3, 3, 4, 4))
    assert report(capfd, "--sample", "sample.npz")["verification"]["inputs"] == [{"input.1": [3, 3, 4, 4]}]
    assert "inputs are 'input.1'" in report(capfd, "--shape", "image=1,3,6,5", status=1)["error"]
    assert "it has 4" in report(capfd, "--shape", "input.1=6,5", status=1)["error"]
    monkeypatch.setattr(verification, "MOST_VERIFIED_BYTES", 1000)
    assert "the limit is 1,000" in report(capfd, status=1)["error"]


def test_a_model_that_onnx_runtime_cannot_load_is_imported_only_unverified(capfd):
    onnx.save(parse("g (complex64[2] x) => (complex64[4] y) { y = Concat <axis = 0> (x, x) }"), "net.onnx")
    assert "--no-verify" in report(capfd, status=1)["error"]
    assert report(capfd, "--no-verify")["outputs"][0]["dtype"] == "complex64"


def test_it_replaces_an_earlier_import_and_nothing_else(capfd):
    runs = [report(capfd, "--no-verify", "-o", "saved", "--logdir", "logs")["run"] for _ in range(3)]
    assert runs == ["logs", "logs/net", "logs/net_1"]
    Path("saved/variables/variables.index").write_text("the user's")
    before = everything()
    for flags in (
        ["-o", "saved"],
        ["-o", "logs"],
        ["-o", "net.onnx"],
        ["--logdir", "net.onnx"],
        ["-o", "a", "--logdir", "a"],
    ):
        assert "Give a" in report(capfd, "--no-verify", *flags, status=1)["error"]
    assert everything() == before


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize(("fault", "status"), [("full disk", 1), ("Ctrl-C", 130)])
@pytest.mark.parametrize("step", ["write_bytes", "replace"])
def test_a_fault_while_writing_changes_nothing(capfd, monkeypatch, again, fault, status, step):
    command = ["import", "net.onnx", "--no-verify", "-o", "out/saved", "--logdir", "logs/net"]
    if again:
        assert main(command) == 0
    owner = Path if step == "write_bytes" else os
    before, real, calls = everything(), getattr(owner, step), []

    def failing(*arguments):
        calls.append(real(*arguments))
        if len(calls) == 3:
            if fault == "Ctrl-C":
                signal.raise_signal(signal.SIGINT)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(owner, step, failing)
    assert main(command) == status
    assert everything() == before
