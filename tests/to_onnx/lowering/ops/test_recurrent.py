import keras
import numpy as np
import onnx
import pytest
import tf_keras
from tf_keras.src.layers import rnn as legacy_rnn

import tb_onnx_names
from tests.support.contract import assert_close, assert_exports, node_types, run_onnx
from tests.support.keras_models import both_generations, floats, results, scrambled

NODES = {"LSTM": "LSTM", "GRU": "GRU", "SimpleRNN": "RNN"}
MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [0, 0, 1, 1, 1], [0, 1, 0, 1, 0], [0, 0, 0, 0, 0]], bool)
every_kind = pytest.mark.parametrize("kind", NODES)

ONE_WAY = [
    {},
    {"return_sequences": True, "return_state": True, "use_bias": False},
    {"return_sequences": True, "go_backwards": True, "activation": "relu"},
    {"go_backwards": True, "return_state": True, "dropout": 0.5, "activation": "linear"},
    {"zero_output_for_mask": True, "activation": "softsign"},
    {"zero_output_for_mask": True, "return_sequences": True, "activation": "hard_sigmoid"},
]


def export_all(k, layers, masked, with_state, tmp_path, **options):
    """One model that calls each layer on the same input, whose length is free."""
    x, mask, state = k.Input((None, 4), name="x"), k.Input((None,), dtype="bool", name="mask"), k.Input((3,))
    outputs = []
    for layer in layers:
        inner = getattr(layer, "forward_layer", layer)
        count = (2 if isinstance(inner, k.layers.LSTM) else 1) * (1 if inner is layer else 2)
        initial = [state * (index + 1.0) for index in range(count)] if with_state else None
        result = layer(x, initial_state=initial, **{"mask": mask} if masked else {})
        outputs += result if isinstance(result, list | tuple) else [result]
    used = [(x, floats(5, 5, 4))] + [(mask, MASK)] * masked + [(state, floats(5, 3))] * with_state
    model = scrambled(k.Model([tensor for tensor, _ in used], outputs))
    feeds = [value for _, value in used]
    options["input_signature"] = ["x=batch,steps,4"] + ["mask=batch,steps"] * masked
    return node_types(assert_exports(model, feeds, results(model, *feeds), tmp_path, **options)[0])


@every_kind
@pytest.mark.parametrize(
    ("k", "masked", "with_state"), [(keras, 0, 0), (keras, 1, 1), (tf_keras, 0, 1), (tf_keras, 1, 0)]
)
def test_a_layer_is_one_node(k, kind, masked, with_state, tmp_path):
    layers = [getattr(k.layers, kind)(3, **options) for options in ONE_WAY]
    types = export_all(k, layers, masked, with_state, tmp_path)
    assert (types.count(NODES[kind]), types.count("Loop")) == (len(layers), 0)


@every_kind
@pytest.mark.parametrize(("k", "masked", "with_state"), [(keras, 0, 1), (keras, 1, 0), (tf_keras, 1, 1)])
def test_both_directions_are_one_node(k, kind, masked, with_state, tmp_path):
    variants = [("concat", True), ("concat", False), ("sum", True), ("mul", False), ("ave", True), (None, True)]
    layers = [
        k.layers.Bidirectional(getattr(k.layers, kind)(3, return_sequences=steps, return_state=not steps), mode)
        for mode, steps in variants
    ]
    types = export_all(k, layers, masked, with_state, tmp_path)
    assert (types.count(NODES[kind]), types.count("Loop")) == (len(layers), 0)


@both_generations
def test_gates_resets_and_unlike_directions(k, tmp_path):
    layers = [
        k.layers.GRU(3, reset_after=False, recurrent_activation="hard_sigmoid"),
        k.layers.Bidirectional(k.layers.LSTM(3, recurrent_activation="hard_sigmoid", activation="linear")),
        k.layers.Bidirectional(k.layers.SimpleRNN(3, activation="linear")),
        k.layers.Bidirectional(k.layers.GRU(3), backward_layer=k.layers.LSTM(3, go_backwards=True)),
        k.layers.RNN(k.layers.LSTMCell(3)),
    ]
    types = export_all(k, layers, True, False, tmp_path, opset=13)
    assert [types.count(name) for name in ("GRU", "LSTM", "RNN", "Loop")] == [2, 3, 1, 0]


@both_generations
def test_what_no_node_computes_becomes_a_loop(k, tmp_path):
    layers = [k.layers.LSTM(3, activation="swish"), k.layers.RNN([k.layers.GRUCell(3), k.layers.LSTMCell(3)])]
    assert export_all(k, layers, True, False, tmp_path).count("Loop") == 2


@both_generations
def test_state_becomes_inputs_and_outputs(k, tmp_path):
    x = k.Input((3, 4), batch_size=2, name="x")
    y = k.layers.LSTM(5, stateful=True, return_sequences=True, name="memory")(x)
    model = scrambled(k.Model(x, k.layers.GRU(2, stateful=True, name="last")(y)))
    for layer in model.layers[1:]:
        layer.reset_states()
    model.save(str(tmp_path / "model.keras"))
    states = {"memory/state_h": np.zeros((2, 5), "f"), "memory/state_c": np.zeros((2, 5), "f")}
    states["last/state"] = np.zeros((2, 2), "f")
    exported = tb_onnx_names.export(tmp_path / "model.keras", tmp_path / "model.onnx")
    assert [port["name"] for port in exported.mapping["inputs"]] == ["x", *states]
    outputs = ["last", "memory/next_state_h", "memory/next_state_c", "last/next_state"]
    assert [port["name"] for port in exported.mapping["outputs"]] == outputs
    for seed in range(3):
        data = floats(2, 3, 4, seed=seed)
        output, *after = run_onnx(onnx.load(exported.path), {"x": data, **states})
        states = dict(zip(states, after, strict=True))
        assert_close(output, results(model, data)[0])


def test_cudnn_makes_no_difference(tmp_path):
    files = []
    for use_cudnn in True, False:
        layer = keras.layers.LSTM(3, use_cudnn=use_cudnn, name="memory")
        model = scrambled(keras.Sequential([keras.Input((5, 4), name="x"), layer], name="net"))
        files.append(tb_onnx_names.export(model, tmp_path / "model.onnx").path.read_bytes())
    assert files[0] == files[1]


@pytest.mark.parametrize("kind", ["CuDNNLSTM", "CuDNNGRU"])
def test_layers_that_need_a_gpu_are_exported_without_one(kind, tmp_path):
    layer = getattr(legacy_rnn, kind)(3, return_sequences=True, name="memory")
    model = scrambled(tf_keras.Sequential([tf_keras.Input((5, 4)), layer]))
    model.save(tmp_path / "model.h5")
    options = {"reset_after": True} if kind == "CuDNNGRU" else {}
    plain = getattr(tf_keras.layers, kind[5:])(3, return_sequences=True, **options)
    reference, data = tf_keras.Sequential([tf_keras.Input((5, 4)), plain]), floats(2, 5, 4)
    reference.load_weights(tmp_path / "model.h5")
    assert_exports(tmp_path / "model.h5", [data], results(reference, data), tmp_path)
