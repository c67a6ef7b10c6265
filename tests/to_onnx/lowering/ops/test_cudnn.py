"""Keras is made to believe in a GPU while it saves. The expected values are its own, on the CPU."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from keras.src.backend.tensorflow import rnn

from tests.support.contract import assert_exports, node_types
from tests.support.graphs import data, refusal


def saved_on_a_gpu(model, folder, cuda=True):
    model.set_weights([data(*w.shape, seed=i) / 2 for i, w in enumerate(model.get_weights())])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rnn, "_is_gpu_available", lambda: True)
        patch.setattr(tf.sysconfig, "get_build_info", lambda: {"is_cuda_build": cuda, "is_rocm_build": not cuda})
        model.export(folder, verbose=False)
    assert b"CudnnRNNV3" in (folder / "saved_model.pb").read_bytes()
    return folder


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_layer_is_one_node_with_its_weights_names(kind, tmp_path):
    model = keras.Sequential([keras.Input((None, 2), name="x"), getattr(layers, kind)(3, name="memory")])
    folder, x = saved_on_a_gpu(model, tmp_path / "saved"), data(2, 5, 2)
    exported, mapping = assert_exports(folder, {"x": x}, {"memory": model(x)}, tmp_path)
    (node,) = (node for node in exported.graph.node if node.op_type == kind)
    assert [name.rpartition("/")[2] for name in node.input[1:5]] == ["kernel", "recurrent_kernel", "bias", ""]
    assert mapping["outputs"][0]["shape"] == ["batch", 3]


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_masks_directions_and_states(kind, masked, tmp_path):
    layer = getattr(layers, kind)
    ids, state = keras.Input((None,), dtype="int32", name="ids"), keras.Input((3,), name="state")
    words = layers.Embedding(9, 2, mask_zero=masked)(ids)
    initial = [state, -state] if kind == "LSTM" else [state]
    backwards = layer(3, go_backwards=True, return_state=True, return_sequences=True, zero_output_for_mask=True)
    outputs = [*backwards(words, initial_state=initial), layers.Bidirectional(layer(4, return_sequences=True))(words)]
    model = keras.Model([ids, state], outputs)
    folder = saved_on_a_gpu(model, tmp_path / "saved")
    feeds = [np.int32([[1, 5, 0, 0], [8, 2, 3, 4], [0, 7, 0, 6], [0, 0, 0, 0], [0, 0, 2, 1]]), data(5, 3)]
    exported, mapping = assert_exports(folder, feeds, model(feeds), tmp_path)
    assert node_types(exported).count(kind) == 3
    assert {port["shape"][0] for port in mapping["outputs"]} == {"batch"}


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_gates_in_the_order_for_rocm_are_refused(kind, tmp_path):
    model = keras.Sequential([keras.Input((4, 2)), getattr(layers, kind)(3)])
    assert "ROCm" in refusal(saved_on_a_gpu(model, tmp_path / "saved", cuda=False), tmp_path)


def raw(folder, op, params, depth=1, **attrs):
    def call(x):
        state = tf.zeros([depth, tf.shape(x)[1], 3])
        return op(input=x, input_h=state, input_c=state, params=root.params, **attrs)[0]

    root = tf.Module()
    root.params = tf.Variable(params, name="params")
    tf.saved_model.save(root, str(folder), tf.function(call).get_concrete_function(tf.TensorSpec([None, None, 2])))
    return folder


@pytest.mark.parametrize("op", [tf.raw_ops.CudnnRNN, tf.raw_ops.CudnnRNNV2])
def test_time_major_ops_with_one_variable_of_parameters(op, tmp_path):
    kernel, recurrent, biases, x = data(2, 12), data(3, 12, seed=1), data(2, 12, seed=2), data(5, 4, 2)
    layer = layers.LSTM(3, return_sequences=True)
    layer.build((None, None, 2))
    layer.set_weights([kernel, recurrent, biases.sum(0)])
    folder = raw(tmp_path / "saved", op, np.concatenate([kernel.T, recurrent.T, biases], axis=None))
    assert_exports(folder, [x], [layer(x.transpose(1, 0, 2)).numpy().transpose(1, 0, 2)], tmp_path)


@pytest.mark.parametrize(
    ("form", "named"),
    [
        ({"rnn_mode": "rnn_relu"}, "rnn_relu"),
        ({"direction": "bidirectional", "depth": 2}, "bidirectional"),
        ({"input_mode": "skip_input"}, "skip_input"),
        ({"depth": 2}, "2 layers"),
    ],
)
def test_other_forms_are_refused_by_name(form, named, tmp_path):
    assert named in refusal(raw(tmp_path / "saved", tf.raw_ops.CudnnRNN, data(84), **form), tmp_path)
