"""The interface that users of onnx-tf know."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import tensorflow as tf
from onnx import helper

import tb_onnx_names
from tb_onnx_names import ExportError, UnsupportedOpsError, prepare
from tb_onnx_names.backend import TensorflowBackend, registry
from tb_onnx_names.checks import runtime
from tests.support.onnx_models import floats, parse, small_cnn

IMAGE = floats(2, 3, 8, 6)
TWO = 'g (float[n, 2] a, int32[2] b) => (float[n, 2] y, int32[2] "z:0") { y = Neg (a) "z:0" = Neg (b) }'


def test_run_takes_a_dict_a_list_or_one_array_and_gives_a_named_tuple(tmp_path):
    onnx.save(parse(TWO), tmp_path / "two.onnx")
    rep = prepare(tmp_path / "two.onnx", device="CPU", strict=True, logging_level="INFO")
    assert isinstance(rep, onnx.backend.base.BackendRep)
    assert (rep.inputs, rep.outputs) == (["a", "b"], ["y", "z:0"])
    for inputs in ({"b": [3, 4], "a": [[1, 2]]}, [np.ones((1, 2)) * [1, 2], tf.constant([3, 4])]):
        result = rep.run(inputs)
        assert result.y.tolist() == result[0].tolist() == [[-1, -2]]
        assert result["z:0"].tolist() == [-3, -4]
    assert tb_onnx_names.run_model(small_cnn(), IMAGE)[0].shape == (2, 5)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": [[1, 2]]}, "Input 'b' is missing. The model takes 'a' and 'b'"),
        (np.ones((1, 2)), "Input 'b' is missing"),
        ({"a": [[1, 2]], "b": [1, 2], "c": 1}, "no input 'c'"),
        ([1, 2, 3], "3 inputs were given"),
        ([[1, 2], [1, 2]], r"'a' needs the shape \[n, 2\], but has \[2\]"),
        ([[[1, 2]], [1.5, 2]], "'b' needs int32"),
        ([[[1, 2]], [2**40, 2]], "'b' needs int32"),
        ([[["x", "y"]], [1, 2]], "'a' needs float32"),
        ([[[1, 2], [1]], [1, 2]], "'a' is not an array"),
    ],
)
def test_a_bad_input_is_named(inputs, message):
    with pytest.raises(ExportError, match=message):
        prepare(parse(TWO)).run(inputs)


def test_a_failure_while_running_names_the_node():
    text = 'g (int64[n] i) => (float[n] y) { ["embed/Gather"] y = Gather (table, i) }'
    with pytest.raises(ExportError, match=r"Node 'embed/Gather' \(Gather\) failed in TensorFlow: indices\[0\] = 9"):
        prepare(parse(text, table=floats(3))).run(np.array([9]))


def test_tensor_dict_holds_every_tensor_in_onnx_layout():
    model = small_cnn()
    rep = prepare(model)
    made = [name for node in model.graph.node for name in node.output]
    assert set(rep.tensor_dict) == {"input.1", *made, *(tensor.name for tensor in model.graph.initializer)}
    tensors = {name: rep.tensor_dict[name] for name in [*made, "stem.weight"]}
    with tf.compat.v1.Session(graph=rep.graph) as session:
        got = session.run(tensors, {rep.tensor_dict["input.1"]: IMAGE})
    for name, want in runtime.run(runtime.session(model, made), {"input.1": IMAGE}).items():
        np.testing.assert_allclose(got[name], want, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(got["stem.weight"], floats(8, 3, 3, 3))


def test_running_again_builds_nothing():
    rep = prepare(small_cnn())
    version = rep.graph.version
    rep.run(IMAGE)
    rep.run(IMAGE[:1])
    assert rep.graph.version == version


def test_the_saved_model_keeps_the_onnx_names_and_the_scopes(tmp_path):
    rep = prepare(small_cnn())
    rep.tensor_dict["c"]
    rep.export_graph(tmp_path / "saved")
    loaded = tf.saved_model.load(tmp_path / "saved")
    serve = loaded.signatures["serving_default"]
    got = serve(**{"input.1": tf.constant(IMAGE)})
    np.testing.assert_allclose(got["Out/probabilities:0"], rep.run(IMAGE)[0], rtol=1e-5)
    assert [op.name for op in loaded.graph.get_operations() if op.type == "Transpose"] == ["stem/conv/Conv/transpose"]


def test_a_saved_model_holds_loops_lookups_and_outputs_that_no_op_makes(tmp_path):
    text = """g (string[n] word, float[t, 1, 2] x)
        => (int64[n] id, float[t, 1, 1, 3] y, string[n] same, float[1, 3, 2] w) {
        id = ai.onnx.ml.LabelEncoder <keys_strings = ["a"], values_int64s = [5]> (word)
        y = RNN <hidden_size = 3> (x, w, r)
        same = Identity (word)
    }"""
    rep = prepare(parse(text, w=floats(1, 3, 2), r=floats(1, 3, 3)))
    rep.export_graph(tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    got = loaded.signatures["serving_default"](word=tf.constant(["b", "a"]), x=tf.constant(floats(4, 1, 2)))
    assert (got["id"].numpy().tolist(), got["same"].numpy().tolist()) == ([-1, 5], [b"b", b"a"])
    np.testing.assert_allclose(got["y"], rep.run([["b", "a"], floats(4, 1, 2)]).y)
    np.testing.assert_array_equal(got["w"], floats(1, 3, 2))


def test_it_works_with_eager_execution_off(tmp_path):
    text = """g (float[t, 1, 2] x, bool flag) => (float[t, 1, 1, 3] z) {
        w = Add (half, half)
        y = RNN <hidden_size = 3> (x, w, r)
        z = If (flag) <
            then_branch = a () => (float[t, 1, 1, 3] p) { p = Neg (y) },
            else_branch = b () => (float[t, 1, 1, 3] q) { q = Abs (y) }>
    }"""
    model = parse(text, half=floats(1, 3, 2), r=floats(1, 3, 3))
    onnx.save(model, tmp_path / "model.onnx")
    script = """if True:
        import numpy as np, tensorflow as tf, tb_onnx_names
        tf.compat.v1.disable_v2_behavior()
        rep = tb_onnx_names.prepare("model.onnx")
        np.save("z.npy", rep.run([np.ones((4, 1, 2)), True]).z)
        rep.export_graph("saved")
        assert not tf.executing_eagerly() and not tf.compat.v1.get_default_graph().get_operations()
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(np.load(tmp_path / "z.npy"), prepare(model).run([np.ones((4, 1, 2)), True]).z)


def test_run_node_and_devices():
    node = helper.make_node("Softmax", ["x"], ["y"], axis=0)
    np.testing.assert_allclose(tb_onnx_names.run_node(node, [np.zeros((2, 2), np.float32)]).y, 0.5)
    np.testing.assert_allclose(tb_onnx_names.run_node(node, {"x": np.zeros((2, 2))}, opset_version=11).y, 0.25)
    with pytest.raises(ExportError, match="The node takes 'x'"):
        tb_onnx_names.run_node(node, [])
    assert issubclass(TensorflowBackend, onnx.backend.base.Backend)
    assert tb_onnx_names.supports_device("CPU")
    assert tb_onnx_names.supports_device("CUDA") == bool(tf.config.list_physical_devices("GPU"))
    with pytest.raises(ExportError, match="no device 'TPU'"):
        prepare(small_cnn(), "TPU")


UNSUPPORTED = """g (float[2] x, bool flag) => (float[2] z) {
    ["first/Mystery"] a = local.Mystery <factor = 3.0> (x)
    ["second/Mystery"] b = local.Mystery <factor = 2.0> (a)
    ["odd/Relu"] c = Relu <strength = 2> (x)
    z = If (flag) <
        then_branch = yes () => (float[2] p) { p = Add (b, c) },
        else_branch = no () => (float[2] q) { ["deep/Riddle"] q = local.Riddle (x) }>
}"""


def test_unsupported_nodes_are_reported_together():
    with pytest.raises(UnsupportedOpsError) as refusal:
        prepare(parse(UNSUPPORTED))
    for part in ["4 nodes", "'first/Mystery' and 'second/Mystery'", "'deep/Riddle'", "no attribute 'strength'"]:
        assert part in str(refusal.value)
    assert not TensorflowBackend.is_compatible(parse(UNSUPPORTED))


def test_an_opset_from_the_future_is_refused():
    with pytest.raises(UnsupportedOpsError, match="opset 99 is newer"):
        prepare(parse(TWO, 99))


def test_a_users_handler_is_chosen_by_domain_and_version(monkeypatch):
    monkeypatch.setattr(registry, "_USER_HANDLERS", type(registry._USER_HANDLERS)(dict))
    register = tb_onnx_names.register_handler
    register("Mystery", domain="local")(lambda node: node.tensor(0) * node.attrs["factor"])
    register("Mystery", domain="local", since=2)(lambda node: node.tensor(0))
    register("Riddle", domain="local")(lambda node: [-node.tensor(0)])
    register("Relu", domain="ai.onnx")(lambda node: node.tensor(0) * node.attrs["strength"])
    rep = prepare(parse(UNSUPPORTED))
    assert rep.run([[1, -2], True]).z.tolist() == [8, -16]
    assert rep.run([[1, -2], False]).z.tolist() == [-1, 2]
