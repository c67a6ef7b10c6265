import functools

import keras
import numpy as np
import onnx
import pytest
from keras import layers

from tb_onnx_names import ChoiceError, ExportError
from tests.support.comparisons import causes, change_weight, compared, copy_of, first_difference, ours, residual
from tests.support.networks import chain, normal, shake
from tests.support.onnx_models import parse


@functools.cache
def towers():
    """Two inputs and two outputs, all of one shape."""
    a, b = keras.Input((4,), name="a"), keras.Input((4,), name="b")
    both = layers.Add(name="sum")([layers.Dense(4, name="left")(a), layers.Dense(4, name="right")(b)])
    return shake(keras.Model([a, b], [layers.Dense(4, name="p")(both), layers.Dense(4, name="q")(both)]))


def reversed_ports(model):
    copy = copy_of(model)
    copy.graph.input.reverse()
    copy.graph.output.reverse()
    return copy


def with_names_exchanged(model, first, second):
    copy, other = copy_of(model), {first: second, second: first}
    for node in copy.graph.node:
        node.input[:], node.output[:] = (
            [other.get(name, name) for name in names] for names in (node.input, node.output)
        )
    return copy


def paired(mapping, key):
    return [port.get("paired_with") for port in mapping[key]]


def test_ports_without_names_are_paired_by_value_in_any_order(tmp_path):
    mapping = compared(towers(), reversed_ports(ours(towers())), tmp_path)
    assert mapping["verification"]["status"] == "passed"
    assert (paired(mapping, "inputs"), paired(mapping, "outputs")) == (["b", "a"], ["q", "p"])


def test_ports_are_paired_although_both_heads_are_wrong(tmp_path):
    model = reversed_ports(ours(towers()))
    for name in "pq":
        change_weight(model, f"{name}/kernel", lambda kernel: kernel * 1.05)
    mapping = compared(towers(), model, tmp_path)
    assert first_difference(mapping) in ("p", "q")
    assert paired(mapping, "outputs") == ["q", "p"]


def test_many_features_of_one_shape_are_sorted_out(tmp_path):
    inputs = [keras.Input((1,), name=f"feature_{index}") for index in range(8)]
    model = shake(keras.Model(inputs, layers.Dense(3, name="out")(layers.Concatenate(name="all")(inputs))))
    theirs, order = copy_of(ours(model)), [3, 7, 0, 5, 1, 6, 4, 2]
    theirs.graph.input.sort(key=lambda value: order.index(int(value.name[-1])))
    mapping = compared(model, theirs, tmp_path)
    assert paired(mapping, "inputs") == [f"feature_{index}" for index in order]
    assert mapping["verification"]["status"] == "passed"


def test_swapped_inputs_are_said_to_be(tmp_path):
    mapping = compared(towers(), with_names_exchanged(ours(towers()), "a", "b"), tmp_path, strip=False)
    assert first_difference(mapping) in ("left", "right")
    assert causes(mapping) == {"swapped_inputs": ["b", "a"]}


def test_swapped_outputs_are_said_to_be(tmp_path):
    mapping = compared(towers(), with_names_exchanged(ours(towers()), "p", "q"), tmp_path, strip=False)
    assert (first_difference(mapping), causes(mapping)) == ("p", {"swapped_outputs": ["p", "q"]})


def test_inputs_that_nothing_tells_apart_are_refused_until_they_are_named(tmp_path):
    a, b = keras.Input((4,), name="a"), keras.Input((4,), name="b")
    model = keras.Model([a, b], layers.Add(name="sum")([a, b]))
    theirs = parse("g (float[n, 4] u, float[n, 4] v) => (float[n, 4] y) { y = Add (u, v) }")
    with pytest.raises(ChoiceError, match="'u' and 'v'.*'a' and 'b'.*--rename a=u") as refusal:
        compared(model, theirs, tmp_path, strip=False)
    assert refusal.value.candidates == ("u", "v")
    assert compared(model, theirs, tmp_path, strip=False, rename={"a": "u"})["verification"]["status"] == "passed"


def test_outputs_that_nothing_tells_apart_are_refused(tmp_path):
    model = copy_of(ours(towers()))
    for name in "pq":
        change_weight(model, f"{name}/kernel", lambda kernel: kernel[::-1] * 9)
    with pytest.raises(ChoiceError, match="Nothing tells which of the outputs.*'p: float32"):
        compared(towers(), model, tmp_path)


def test_a_missing_output_is_refused_until_the_model_is_cut(tmp_path):
    model = copy_of(ours(towers()))
    del model.graph.output[0]
    with pytest.raises(ExportError, match="no output for the model's 'p: float32.*--output"):
        compared(towers(), model, tmp_path)
    assert compared(towers(), model, tmp_path, outputs="q")["verification"]["status"] == "passed"


def test_the_layout_of_a_cube_is_told_by_value(tmp_path):
    model = chain((4, 4, 4), layers.Conv2D(4, 3, padding="same", name="conv"))
    mapping = compared(model, ours(model, channels_first=("x", "conv")), tmp_path)
    assert mapping["verification"]["status"] == "passed"
    assert [port["perm"] for port in (*mapping["inputs"], *mapping["outputs"])] == [[0, 2, 3, 1]] * 2


def test_tokens_of_another_type_and_an_input_that_is_not_read_are_taken(tmp_path):
    tokens = keras.Input((5,), dtype="int32", name="tokens")
    model = keras.Model(tokens, layers.Embedding(7, 3, name="embedding")(tokens))
    text = "g (float[1, 3] spare, int64[1, 5] ids) => (float[1, 5, 3] y) { y = Gather (table, ids) }"
    mapping = compared(model, parse(text, table=model.get_weights()[0]), tmp_path, strip=False)
    assert (mapping["verification"]["status"], paired(mapping, "inputs")) == ("passed", [None, "tokens"])


def test_a_sample_is_cut_to_the_files_batch_and_may_be_in_the_files_layout(tmp_path):
    model = copy_of(ours(residual(), channels_first="image"))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    for sample in normal(3, 8, 8, 3), {"t1": normal(3, 3, 8, 8)}:
        verification = compared(residual(), model, tmp_path, sample=sample)["verification"]
        assert (verification["status"], verification["inputs"][0]) == ("passed", {"t1": [1, 3, 8, 8]})
    with pytest.raises(ExportError, match="sample for 'image' has shape"):
        compared(residual(), model, tmp_path, sample=normal(3, 5))


def test_a_fault_that_only_a_late_row_of_the_sample_shows_is_found(tmp_path):
    model = chain((4,), layers.ReLU(name="relu"), layers.Dense(3, name="last"))
    kernel, bias = model.get_weights()
    text = "g (float[1, 4] x) => (float[1, 3] y) { r = Clip (x, low, high) \n y = Gemm (r, kernel, bias) }"
    theirs = parse(text, low=np.float32(0), high=np.float32(6), kernel=kernel, bias=bias)
    sample = normal(5, 4)
    assert compared(model, theirs, tmp_path, sample=sample)["verification"]["status"] == "passed"
    sample[4, 0] = 9
    assert first_difference(compared(model, theirs, tmp_path, sample=sample)) == "relu"


def test_a_file_with_other_inputs_is_refused_with_both_sides(tmp_path):
    with pytest.raises(ExportError, match=r"file takes 'a: float32 \[\?, 4\]'.*model 'image: float32 \[\?, 8, 8, 3\]'"):
        compared(residual(), ours(towers()), tmp_path, strip=False)
    assert onnx.load(tmp_path / "theirs.onnx") == ours(towers())
