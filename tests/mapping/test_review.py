import ast
import contextlib
import inspect
import re

import pytest

from tb_onnx_names import pipeline
from tb_onnx_names.mapping.review import review
from tests.support.mappings import mapping, op, port, scope
from tests.support.run_folders import log_events

PARTS_OF_CONCAT = [("/axis", "Const"), ("", "ConcatV2")]


def found(of):
    findings = review(of)
    for finding in findings:
        ast.parse(f"def f():\n {finding['code']}" + " pass" * finding["code"].endswith(":"))
    return [(finding["kind"], finding["target"], *finding["names"]) for finding in findings]


def test_a_model_that_names_everything_has_no_finding():
    layers = {"encoder": "Encoder", "tower": "Dense", "tower_1": "Dense", "relu": "ReLU", "conv1": "Conv2D"}
    assert found(mapping(scopes=[scope(path, type=kind) for path, kind in layers.items()])) == []


def test_the_default_name_of_every_keras_layer_is_found():
    import keras
    from keras.src.utils.naming import to_snake_case

    classes = {each.__name__ for each in vars(keras.layers).values() if inspect.isclass(each)}
    classes -= {"Layer", "Wrapper", "InputLayer", "InputSpec"}
    scopes = [scope(to_snake_case(name) + count, type=name) for name in sorted(classes) for count in ("", "_12")]
    assert {each["path"] for each in scopes} == {path for _, _, path in found(mapping(scopes=scopes))}


def test_a_finding_gives_the_line_that_names_the_layer():
    (finding,) = review(mapping(scopes=[scope("block"), scope("block/conv2d_3")]))
    assert (finding["names"], finding["code"]) == (["block/conv2d_3"], 'Conv2D(..., name="your_name")')


def test_layers_that_keras_makes_inside_its_own_are_not_the_users_to_name():
    scopes = [scope("attend", type="MultiHeadAttention"), scope("attend/softmax", type="Softmax")]
    assert found(mapping(scopes=scopes)) == []


def test_a_scope_that_tensorflow_numbered_is_found_but_not_one_that_the_user_did():
    ops = [op(f"{path}/MatMul") for path in ("layer", "layer_1", "stage_1", "stage_2", "dropout", "head", "head_2")]
    ops += [op(f"layer/{name}{part}", kind) for name in ("concat", "concat_1") for part, kind in PARTS_OF_CONCAT]
    assert found(mapping(ops, kind="TensorFlow 1.x graph")) == [("renamed", "scope", "layer_1")]


def test_ops_outside_any_scope_are_one_finding():
    ops = [op("add", "AddV2"), op("mul", "Mul"), op("w", "Const"), op("Neg", "Neg", fate="folded"), op("score")]
    assert found(mapping(ops)) == [("unscoped", "op", "add", "mul")]
    assert review(mapping(ops))[0]["code"].startswith("YourLayer(")
    assert review(mapping(ops[:1]))[0]["code"].startswith("keras.layers.Add(")
    assert review(mapping(ops, kind="SavedModel"))[0]["code"].startswith("with tf.name_scope(")


@pytest.mark.parametrize("name", ["input_layer", "input_1", "Placeholder", "x/Placeholder_2", "args_0", "dense_input"])
def test_a_generated_input_name_is_found(name):
    assert found(mapping(inputs=[port(name), port("text_input"), port("input")])) == [("unnamed", "input", name)]


@pytest.mark.parametrize(
    "output", [port("output_0"), port("Identity"), port("dense_1", scope="dense_1"), port("a/Relu", "a/Relu:0")]
)
def test_a_generated_output_name_is_found(output):
    of = mapping([op("a/Relu", "Relu"), op("dense_1/x")], outputs=[output, port("logits", scope="dense_1")])
    assert [each for each in found(of) if each[1] == "output"] == [("unnamed", "output", output["name"])]


def suggestions(of):
    """The name that each finding suggests, by the last thing that it is about."""
    return {(each["target"], each["names"][-1]): re.search(r"your_name\w*", each["code"])[0] for each in review(of)}


def test_following_the_lines_once_empties_the_review_of_a_1x_graph(tmp_path):
    import tensorflow as tf

    def preview(folder, new):
        def around(op):
            return tf.name_scope(new["op", op]) if new else contextlib.nullcontext()

        with tf.Graph().as_default() as graph:
            x = tf.compat.v1.placeholder(tf.float32, (None, 3), name=new.get(("input", "Placeholder")))
            with around("Cos"):
                x = tf.cos(x)
            for path in ("layer", "layer_1", "layer_2"):
                with tf.name_scope(new.get(("scope", path), "layer")):
                    x = tf.sin(x)
            with around("Softmax"):
                x = tf.nn.softmax(tf.tanh(x))
            if new:
                tf.identity(x, name=new["output", "Softmax"])
        log_events(folder, tf.compat.v1.Event(graph_def=graph.as_graph_def().SerializeToString()))
        return pipeline.preview(folder)

    new = suggestions(preview(tmp_path / "before", {}))
    assert len(set(new.values())) == len(new) == 6
    assert review(preview(tmp_path / "after", new)) == []


def test_following_the_lines_once_empties_the_review_of_a_subclassed_model():
    import keras

    class Attention(keras.layers.MultiHeadAttention):
        pass

    class Net(keras.Model):
        def __init__(self, new):
            super().__init__()
            self.attend, self.output_name = Attention(1, 2, dropout=0.1, name="attend"), new.get(("output", "dense"))
            self.last = keras.layers.Dense(2, name=new.get(("scope", "dense"), "dense"))
            self.join = keras.layers.Add(name=new["op", "add"]) if new else lambda pair: pair[0] + pair[1]

        def call(self, tokens):
            attended, _ = self.attend(tokens, tokens, return_attention_scores=True)
            output = self.last(self.join([attended, tokens]))
            return {self.output_name: output} if self.output_name else output

    def preview(new):
        model = Net(new)
        model(keras.ops.ones((1, 2, 4)))
        return pipeline.preview(model)

    before = preview({})
    assert any(scope["path"].startswith("attend/softmax") for scope in before["scopes"])
    assert suggestions(before).keys() == {("output", "dense"), ("scope", "dense"), ("op", "add")}
    assert review(preview(suggestions(before))) == []


def test_a_librarys_model_is_offered_rename_and_its_layers_are_left_alone():
    import keras

    model = keras.applications.MobileNetV3Small((32, 32, 3), weights=None, minimalistic=True)
    (finding,) = review(pipeline.preview(model))
    rename = ast.literal_eval(re.search(r"rename=(.*)\)", finding["code"])[1])
    assert review(pipeline.preview(model, rename=rename)) == []
    nested = [scope("vgg16", type="Functional"), scope("vgg16/flatten", type="Flatten")]
    assert found(mapping(scopes=nested)) == []
