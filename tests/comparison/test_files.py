import csv
import io
import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
import tensorflow as tf
from keras import layers

import tb_onnx_names
from benchmarks.faults import stripped
from tb_onnx_names import ExportError
from tb_onnx_names.checks import stopping
from tb_onnx_names.cli import main
from tests.support.comparisons import assert_claims_hold, claims, compared, copy_of, from_tf2onnx, ours, residual
from tests.support.contract import run_onnx
from tests.support.networks import chain, normal
from tests.support.onnx_models import ints, parse


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@tf.function(input_signature=[tf.TensorSpec((None, 2), name="x")])
def negate(x):
    return -x


def save_with_data(path, location):
    model = copy_of(ours(residual()))
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=100)


def test_the_named_copy_has_the_models_names_and_computes_the_same(tmp_path):
    mapping = compared(residual(), from_tf2onnx(residual()), tmp_path, output="named.onnx")
    given, named = onnx.load("theirs.onnx"), onnx.load("named.onnx")
    assert given == stripped(from_tf2onnx(residual()))
    onnx.checker.check_model(named, full_check=True)
    assert [node.op_type for node in named.graph.node] == [node.op_type for node in given.graph.node]
    assert (named.graph.input, named.graph.output) == (given.graph.input, given.graph.output)
    feeds = {given.graph.input[0].name: normal(3, 8, 8, 3)}
    np.testing.assert_array_equal(run_onnx(named, feeds), run_onnx(given, feeds))

    assert {"stem/Conv", "relu/Relu", "hidden/Tanh"} <= {node.name for node in named.graph.node}
    assert {"stem/kernel", "stem/bias", "hidden/kernel"} <= {tensor.name for tensor in named.graph.initializer}
    assert [(node.name, node.metadata_props[0].value) for node in named.graph.node] == [
        (node["name"], node["scope"]) for node in mapping["nodes"]
    ]
    assert (claims(mapping)["bn"], claims(mapping)["drop"]) == ("bn", "relu")
    assert_claims_hold(residual(), "named.onnx", mapping)
    assert json.loads((tmp_path / "named.mapping.json").read_text()) == mapping


def test_the_named_copy_keeps_a_nodes_other_metadata_even_if_it_is_not_utf8(tmp_path):
    model = parse("g (float[n, 2] x) => (float[n, 2] y) { y = Neg (x) }")
    onnx.helper.set_metadata_props(model.graph.node[0], {"namespace": "stale", "author": "Rene"})
    (tmp_path / "theirs.onnx").write_bytes(model.SerializeToString().replace(b"Rene", b"Ren\xe9"))
    tb_onnx_names.compare(negate, "theirs.onnx", "named.onnx")
    metadata = onnx.load("named.onnx").graph.node[0].metadata_props
    assert [(entry.key, entry.value) for entry in metadata] == [("namespace", ""), ("author", b"Ren\xe9")]


def test_the_named_copy_never_replaces_what_is_compared(tmp_path):
    save_with_data("theirs.onnx", "named.onnx.data")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for output in ("theirs.onnx", tmp_path / "theirs.onnx", "named.onnx"):
        with pytest.raises(ExportError, match="would replace"):
            tb_onnx_names.compare(residual(), "theirs.onnx", output)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    result = tb_onnx_names.compare(residual(), "theirs.onnx", "elsewhere/named.onnx")
    assert result.mapping["comparison"]["external_data"] and not result.differs
    assert_claims_hold(residual(), result.path, result.mapping)


@pytest.mark.parametrize("location", ["../weights", "{folder}/weights"])
def test_external_data_outside_the_files_folder_is_refused(tmp_path, location):
    save_with_data("model.onnx", "weights")
    model = onnx.load("model.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = location.format(folder=tmp_path)
    os.mkdir("run")
    (tmp_path / "run/model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ExportError, match="outside the model's folder"):
        tb_onnx_names.compare(residual(), "run/model.onnx")


def test_a_file_outside_the_allowed_folders_is_refused():
    os.mkdir("run")
    onnx.save(ours(residual()), "model.onnx")
    with pytest.raises(ExportError, match="outside the folders that may be read"):
        tb_onnx_names.compare(residual(), "run/../model.onnx", within=["run"])


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_damaged_file_is_refused(tmp_path, share):
    data = ours(residual()).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(ExportError, match="not an ONNX model, or is empty, damaged or cut short"):
        tb_onnx_names.compare(residual(), "model.onnx", "named.onnx")
    assert os.listdir() == ["model.onnx"]


ENDLESS = """y = Loop ("", yes, x) <body = b (int64 i, bool c, float[n, 2] a) => (bool d, float[n, 2] z) {
    d = Identity (c) \n z = Neg (a) }>"""


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Unheard (x)", "ONNX Runtime cannot load"),
        ("y = Neg (z) \n z = Neg (y)", "form a cycle"),
        ("y = Neg (missing)", "ONNX Runtime cannot load"),
        ("big = ConstantOfShape (huge) \n s = ReduceSum <keepdims = 0> (big) \n y = Add (x, s)", "limit is"),
        ("y = ai.onnx.contrib.ImageReader (x)", "only the nodes for text"),
        (ENDLESS, "still runs after"),
    ],
    ids=["unknown node", "cycle", "missing tensor", "huge tensor", "reads files", "endless loop"],
)
def test_a_file_that_cannot_or_must_not_run_is_refused(tmp_path, monkeypatch, nodes, message):
    monkeypatch.setattr(stopping, "PATIENT_SECONDS", 0.2)
    model = parse(f"g (float[n, 2] x) => (float[n, 2] y) {{ {nodes} }}", huge=ints(10**6, 10**6), yes=True)
    with pytest.raises(ExportError, match=message) as refusal:
        compared(negate, model, tmp_path, strip=False)
    assert "--no-verify" not in str(refusal.value)


def test_a_file_on_which_the_runtime_aborts_does_not_end_the_process(tmp_path):
    text = """g (float[n, 2] x) => (float[n, 2] y) {
        q = QuantizeLinear (x, scale, zero)
        d = DequantizeLinear (q, scale, zero)
        t = Transpose (d)
        total = ReduceSum <keepdims = 0> (x)
        c = Greater (total, scale)
        z = If (c) <then_branch = a () => (float[2, n] u) { u = Neg (t) },
                    else_branch = b () => (float[2, n] v) { v = Neg (t) }>
        y = Transpose (z)
    }"""
    model = parse(text, scale=np.float32(0.05), zero=np.int8(0))
    verification = compared(negate, model, tmp_path, strip=False, profile=True)["verification"]
    load = "import onnxruntime; onnxruntime.InferenceSession('theirs.onnx')"
    if subprocess.run([sys.executable, "-c", load], capture_output=True, check=False).returncode:
        assert verification["status"] == "failed" and "aborts the whole process" in verification["message"]
    else:  # Not every release has the fault.
        assert verification["status"] == "passed"


@pytest.mark.parametrize(("outputs", "status"), [("", "passed"), (", string[2] text", "failed")])
def test_text_that_is_not_utf8_only_counts_as_an_output(tmp_path, outputs, status):
    model = parse(f"g (float[n, 2] x) => (float[n, 2] y{outputs}) {{ text = Concat <axis = 0> (b, b) \n y = Neg (x) }}")
    model.graph.initializer.add(name="b", data_type=onnx.TensorProto.STRING, dims=[1], string_data=[b"\xc3"])
    assert compared(negate, model, tmp_path, strip=False)["verification"]["status"] == status


def test_wrong_arguments_are_refused():
    with pytest.raises(ExportError, match="cannot be a ModelProto"):
        tb_onnx_names.compare(negate, ours(negate))
    with pytest.raises(ExportError, match="no use for 'opset'"):
        tb_onnx_names.compare(negate, "model.onnx", opset=15)


def test_the_command_reports_and_map_shows_the_named_copy(capfd):
    model = chain((4,), layers.Dense(6, "relu", name="hidden"), layers.Dense(2, name="scores"))
    model.save("net.keras")
    theirs = stripped(ours(model))
    onnx.save(theirs, "good.onnx")
    next(node for node in theirs.graph.node if node.op_type == "Relu").op_type = "Abs"
    onnx.save(theirs, "bad.onnx")

    def output_of(status, *words):
        capfd.readouterr()
        assert main(words) == status
        return capfd.readouterr().out

    assert "Wrote named.onnx" in output_of(0, "compare", "net.keras", "good.onnx", "-o", "named.onnx", "--profile")
    shown = output_of(0, "map", "named.onnx", "--check")
    assert "good.onnx. The mapping is inferred from values" in shown and " ms " in shown
    rows = list(csv.DictReader(io.StringIO(output_of(0, "map", "named.onnx", "--csv").lstrip("\ufeff"))))
    assert {row["inferred_from"] for row in rows} == {"values"}
    assert {row["node"] for row in rows} == {"", "hidden/Gemm", "hidden/Relu", "scores/Gemm"}

    assert "FAILED, first at hidden" in output_of(1, "compare", "net.keras", "bad.onnx")
    mapping = json.loads(output_of(1, "compare", "net.keras", "bad.onnx", "--json"))
    assert mapping["verification"]["first_difference"] == "hidden"
    assert "is not a file" in json.loads(output_of(1, "compare", "net.keras", "none.onnx", "--json"))["error"]
    with pytest.raises(SystemExit, match="2"):
        main(["compare", "good.onnx", "net.keras"])


@pytest.mark.parametrize("limit", [None, 0.1])
@pytest.mark.parametrize(
    "graph",
    [
        "(string[n, 2] y) { y = Cast <to = 8> (x) }",
        "(seq(float[n, 2]) y) { y = SequenceConstruct (x) }",
        "(float[n, 2] y) { zero = Sub (x, x) \n y = Div (zero, zero) }",
        "(float[n, 2] x) {}",
    ],
    ids=["text", "a sequence", "NaN", "its input"],
)
def test_an_output_of_another_kind_differs(tmp_path, graph, limit):
    mapping = compared(negate, parse(f"g (float[n, 2] x) => {graph}"), tmp_path, strip=False, max_error=limit)
    assert mapping["verification"]["status"] == "failed"


def test_an_input_that_cannot_be_fed_is_refused(tmp_path):
    with pytest.raises(ExportError, match=r"'x' of 'theirs.onnx' is a tensor\(bfloat16\)"):
        compared(negate, parse("g (bfloat16[n, 2] x) => (float[n, 2] y) { y = Cast <to = 1> (x) }"), tmp_path, False)
