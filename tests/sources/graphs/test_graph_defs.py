import pytest
import tensorflow as tf
from google.protobuf import text_format
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow.core.framework.graph_pb2 import GraphDef

from tb_onnx_names import sources
from tb_onnx_names.errors import ExportError
from tb_onnx_names.options import Options
from tb_onnx_names.runs.stored import LoggedGraph, Stored
from tests.support.graphs import old_graph, v1

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
X = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "shape" value { shape { dim { size: 2 } } } } }'  # noqa: E501


def load(graph_def, **options):
    stored = Stored("run", LoggedGraph("graph", "graph_def", graph_def.SerializeToString()), None, ())
    return sources.load(stored, Options.of(**options))


def relu(name, *inputs, attrs=FLOAT):
    return f'node {{ name: "{name}" op: "Relu" {" ".join(f"input: {read!r}" for read in inputs)} {attrs} }}'


RECURSIVE = """node { name: "y" op: "again" input: "x" } library { function {
  signature { name: "again" input_arg { name: "a" type: DT_FLOAT } output_arg { name: "b" type: DT_FLOAT } }
  node_def { name: "inner" op: "again" input: "a" } ret { key: "b" value: "inner:b:0" } } }"""

SHORT_CALL = """node { name: "y" op: "PartitionedCall" attr { key: "f" value { func { name: "same" } } }
  attr { key: "Tin" value { list {} } } attr { key: "Tout" value { list { type: DT_FLOAT } } } } library { function {
  signature { name: "same" input_arg { name: "a" type: DT_FLOAT } output_arg { name: "b" type: DT_FLOAT } }
  ret { key: "b" value: "a" } } }"""

HUGE = f"""node {{ name: "c" op: "Const"
  attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} attr {{ key: "value" value {{
  tensor {{ dtype: DT_FLOAT float_val: 1 tensor_shape {{ dim {{ size: 99000000000 }} dim {{ size: 2 }} }} }} }} }} }}
  node {{ name: "y" op: "Mul" input: "x" input: "c" {FLOAT} }}"""


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (relu("y", "missing"), "'y' reads 'missing'"),
        (relu("y", "x:3"), "'y' reads 'x:3'"),
        (relu("y", "z") + relu("z", "y"), "depends on itself"),
        (relu("y", "x") + relu("y", "x"), "one name"),
        (relu("y", "x", "x"), "2 inputs"),
        (relu("y", "x", attrs=""), "lacks the attribute 'T'"),
        (relu("y", "x", attrs='attr { key: "T" value { s: "float" } }'), "lacks the attribute 'T'"),
        (SHORT_CALL, "'y' gives 0 inputs to a function that takes 1"),
        (relu("a/" * 2000 + "y", "x"), "2048 characters"),
        (HUGE, "With 'c', the graph's constants hold more"),
        (RECURSIVE, "'again' calls itself"),
    ],
)
def test_a_damaged_graph_is_refused_with_the_op(text, words):
    with pytest.raises(ExportError, match=words):
        load(text_format.Parse(X + text, GraphDef()))


def test_a_very_deep_graph_needs_no_recursion():
    graph_def = text_format.Parse(X + relu("r0", "x"), GraphDef())
    for index in range(1, 3000):
        graph_def.node.add(name=f"r{index}", op="Relu", input=[f"r{index - 1}"], attr=graph_def.node[1].attr)
    graph_def.node.reverse()
    assert len(load(graph_def).program.ops) == 3000


@pytest.fixture(scope="module")
def with_flow():
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        h = tf.nn.dropout(x @ v1.get_variable("w", [2, 2]), v1.placeholder_with_default(0.0, []))
        h = tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: row, lambda: -row), h)
        tf.identity(h, name="y")
        v1.train.Saver()
        return session.graph_def


@settings(max_examples=60)
@given(data=st.data())
def test_a_graph_with_a_wrong_wire_loads_or_is_refused(with_flow, data):
    graph_def = GraphDef.FromString(with_flow.SerializeToString())
    node = data.draw(st.sampled_from([node for node in graph_def.node if node.input]))
    other = data.draw(st.sampled_from([node.name for node in graph_def.node]))
    node.input[data.draw(st.integers(0, len(node.input) - 1))] = other
    try:
        program = load(graph_def, untrained=True).program
    except ExportError:
        return
    made = {port.tensor.name for port in program.inputs}
    for op in program.ops:
        assert made.issuperset(op.inputs)
        made.update(tensor.name for tensor in op.outputs)


@settings(max_examples=60)
@given(data=st.data())
def test_an_op_that_lacks_an_input_or_an_attribute_loads_or_is_refused(with_flow, data):
    graph_def = GraphDef.FromString(with_flow.SerializeToString())
    node = data.draw(st.sampled_from([node for node in graph_def.node if node.attr]))
    key = data.draw(st.sampled_from(sorted(node.attr)))
    data.draw(st.sampled_from([node.attr[key].Clear, lambda: node.attr.pop(key), lambda: node.ClearField("input")]))()
    try:
        program = load(graph_def, untrained=True).program
    except ExportError as error:
        assert str(error).endswith(".")
    else:
        assert program.outputs


def test_the_placeholder_of_tensorflow_1_0_is_an_input():
    text = f"{X.replace('Placeholder', 'PlaceholderV2')} {relu('y', 'x')} versions {{ producer: 21 }}"
    (port,) = load(text_format.Parse(text, GraphDef())).program.inputs
    assert (port.name, port.tensor.shape) == ("x", (2,))
