"""Scopes in the TensorFlow graph, and the mapping that records them."""

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

from tb_onnx_names import prepare
from tb_onnx_names.checks import runtime
from tb_onnx_names.mapping import files
from tests.support.onnx_models import floats, parse, small_cnn


def chain(names, metadata=None):
    nodes = " ".join(f"x{index + 1} = Neg (x{index})" for index in range(len(names)))
    model = parse(f"g (float[2] x0) => (float[2] x{len(names)}) {{ {nodes} }}")
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
        helper.set_metadata_props(node, metadata or {})
    return prepare(model)


def op_names(rep):
    return [op["name"] for op in rep.mapping["ops"]]


def test_each_op_lies_below_its_nodes_name():
    rep = prepare(small_cnn())
    ops = {op["name"]: op for op in rep.mapping["ops"]}
    assert set(ops) == {op.name for op in rep.graph.get_operations()} - {"input.1"}
    for node in rep.mapping["nodes"]:
        assert node["ops"]
        assert all(
            name.startswith(node["name"][1:] + "/") and ops[name]["nodes"] == [node["name"]] for name in node["ops"]
        )
    assert ops["layer1/0/conv1/Conv/DepthwiseConv2dNative"]["scope"] == "layer1/0/conv1"


def test_metadata_goes_before_the_name():
    assert op_names(chain(["other/n"], {"namespace": "block/conv"})) == ["block/conv/n/Neg"]
    torch = {"namespace": ": Net/layer1: Sequential/neg: aten.neg.default", "pkg.torch.onnx.name_scopes": "[]"}
    assert op_names(chain(["node_neg"], torch)) == ["layer1/node_neg/Neg"]


def test_forbidden_characters_are_replaced_and_recorded():
    rep = chain(["a b/n", "a_b/n", "a:b/n", "_café/层/n", "", ""])
    renamed = {scope["path"]: scope.get("name_scope") for scope in rep.mapping["scopes"]}
    assert renamed == {"a b": "a_b_1", "a_b": None, "a:b": "a_b_2", "_café": "x_cafe", "_café/层": "x_cafe/u5c42"}
    assert op_names(rep) == ["a_b_1/n/Neg", "a_b/n/Neg", "a_b_2/n/Neg", "x_cafe/u5c42/n/Neg", "Neg/Neg", "Neg_1/Neg"]


@given(st.lists(st.text("aA_1/ :é-.<", max_size=5), min_size=1, max_size=6))
def test_any_names_give_distinct_scopes_that_hold_their_own_ops(names):
    mapping = chain(names).mapping
    paths = {"": ""} | {scope["path"]: scope.get("name_scope", scope["path"]) for scope in mapping["scopes"]}
    assert len(set(paths.values())) == len(paths)
    assert (
        len({node["name"] for node in mapping["nodes"]})
        == len({node["name_scope"] for node in mapping["nodes"]})
        == len(names)
    )
    for node in mapping["nodes"]:
        (op,) = node["ops"]
        assert op.rpartition("/")[0] == node["name_scope"]
        assert node["name_scope"].rpartition("/")[0] == paths[node["scope"]]


def test_a_scopes_output_names_the_tensor_that_holds_it_on_each_side():
    model, image = small_cnn(), floats(1, 3, 8, 6)
    rep = prepare(model)
    mapping = files.loads(files.dumps(rep.mapping), "mapping")
    scopes = {scope["path"]: scope for scope in mapping["scopes"]}
    assert (mapping["direction"], scopes["stem"]["parameters"]) == ("import", 8 * 27 + 5 * 8)
    (output,) = scopes["layer1/0"]["outputs"]
    assert (output["onnx"], output["perm"]) == ("g", [0, 2, 3, 1])
    with tf.compat.v1.Session(graph=rep.graph) as session:
        got = session.run(output["tensor"], {mapping["inputs"][0]["tensor"]: image})
    want = runtime.run(runtime.session(model, ["g"]), {"input.1": image})["g"]
    np.testing.assert_allclose(got, want.transpose(output["perm"]), rtol=1e-4, atol=1e-4)


def test_nodes_of_subgraphs_are_mapped_once_though_a_loop_is_built_twice():
    text = """g (float[1] x) => (float[n] y) {
        ["grow/Loop"] y = Loop (three, "", x) <body = turn (int64 i, bool go, float[a] state)
            => (bool go, float[b] next) {
            ["grow/double/Concat"] next = Concat <axis = 0> (state, state)
        }>
    }"""
    mapping = prepare(parse(text, three=np.int64(3))).mapping
    loop, concat = mapping["nodes"]
    assert (concat["parent"], concat["ops"]) == (
        "grow/Loop",
        ["grow/double/Concat/concat/axis", "grow/double/Concat/concat"],
    )
    assert all(name.startswith("grow/Loop/") for name in loop["ops"])
