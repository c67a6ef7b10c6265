"""What ONNX's node tests leave out: older opsets, free sizes, stored operands, other layouts and rarer types."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_onnx_names import prepare
from tests.support.onnx_models import assert_matches_runtime, floats, ints, one_node, parse

X, MATRIX = floats(2, 4, 6, 5), floats(3, 4)
CHANNELS = [floats(4, seed=seed) ** 2 + 0.5 for seed in range(4)]
PICKS = np.random.default_rng(0).integers(-4, 4, (2, 3, 6, 5))
ORDERS = np.argsort(X, 1)[:, :2]
BYTES = (X * 40).astype(np.int8)

# The opsets to try, the op, its inputs and its attributes.
CASES = [
    ((7, 12), "Add", [X, floats(4, 1, 1)], {}),
    ((7,), "Mul", [X, floats(5)], {"fed": 2}),
    ((7,), "Sub", [X, floats(4, 6, 1)], {"fed": 2}),
    ((7, 9, 16), "PRelu", [X, floats(4, 1, 1)], {}),
    ((7, 10), "Clip", [X], {"min": -0.5, "max": 0.25}),
    ((11, 12), "Clip", [X, None, np.float32(0.5)], {}),
    ((13,), "Clip", [X * 9, np.float32(0), np.float32(6)], {}),
    ((7, 9, 11, 12, 13), "Softmax", [X], {"axis": 1}),
    ((7, 11, 13), "LogSoftmax", [X], {"axis": 2}),
    ((7, 13), "Hardmax", [X], {"axis": 2}),
    ((7, 8, 9, 15), "BatchNormalization", [X, *CHANNELS], {}),
    ((9,), "BatchNormalization", [MATRIX, *CHANNELS], {"fed": 5}),
    ((7,), "BatchNormalization", [X, *(floats(4, 6, 5, seed=seed) ** 2 for seed in range(4))], {"spatial": 0}),
    ((7,), "InstanceNormalization", [X, *CHANNELS[:2]], {}),
    ((21,), "GroupNormalization", [X, *CHANNELS[:2]], {"num_groups": 2}),
    ((17,), "LayerNormalization", [X + 100, floats(6, 5), floats(6, 5)], {"axis": 2, "outputs": 3}),
    ((23,), "RMSNormalization", [X, floats(5)], {}),
    ((7,), "LRN", [X], {"size": 3, "alpha": 0.5}),
    ((7,), "LpNormalization", [X], {"axis": 1}),
    ((9, 13), "MeanVarianceNormalization", [X], {}),
    ((7, 9, 11), "Gemm", [MATRIX, floats(5, 4), floats(1, 5)], {"transB": 1, "alpha": 0.5}),
    ((7,), "MatMul", [X, floats(5)], {}),
    ((12,), "Einsum", [X, floats(2, 1, 5, 3)], {"equation": "bhij, bhjk -> bhik"}),
    ((7, 10, 12), "Dropout", [X], {}),
    ((7, 9), "Slice", [X], {"starts": [1, -3], "ends": [1000, -1], "axes": [1, 2]}),
    ((10, 11), "Slice", [X, ints(-1, -99), ints(-(2**63), -99), ints(1, 3), ints(-2, -1)], {}),
    ((13,), "Slice", [X, ints(1), ints(2**63 - 1), ints(-3)], {"fed": 3}),
    ((7, 10), "Pad", [X], {"pads": [0, 1, 2, 0, 0, 0, -1, 3], "value": 1.5}),
    ((7,), "Pad", [X], {"pads": [0, 0, 2, 1, 0, 0, 1, 3], "mode": "reflect"}),
    ((11,), "Pad", [X, ints(0, 0, 2, 1, 0, 0, 1, 3)], {"mode": "edge", "fed": 2}),
    ((7, 11), "Split", [X], {"axis": 1, "split": [1, 3], "outputs": 2}),
    ((7, 13), "Split", [X], {"axis": 2, "outputs": 3}),
    ((18,), "Split", [X], {"axis": 3, "num_outputs": 2, "outputs": 2}),
    ((7, 11), "Squeeze", [X[:, :, :1]], {"axes": [2]}),
    ((13,), "Squeeze", [X[:, :1, :, :1]], {}),
    ((7, 11), "Unsqueeze", [X], {"axes": [0, 3]}),
    ((13,), "Unsqueeze", [X, ints(-1, 1)], {}),
    ((7, 11), "Flatten", [X], {"axis": 2}),
    ((7,), "Reshape", [X, ints(0, -1, 0)], {}),
    ((7,), "Reshape", [X, ints(0, -1, 0)], {"fed": 2}),
    ((7,), "Transpose", [X], {"perm": [3, 0, 1, 2]}),
    ((7,), "Concat", [X, X + 1], {"axis": 1}),
    ((7,), "Tile", [X, ints(1, 2, 1, 3)], {}),
    ((8,), "Expand", [X[:, :1], ints(3, 1, 4, 1, 1)], {}),
    ((7, 15), "Shape", [X], {}),
    ((15,), "Shape", [X], {"start": 1, "end": -1}),
    ((7,), "Size", [X], {}),
    ((7, 11), "Gather", [X, ints(3, -1)], {"axis": 1}),
    ((11,), "Gather", [X, PICKS[0, 0]], {"axis": 2, "fed": 2}),
    ((11,), "GatherElements", [X, PICKS], {"axis": 1}),
    ((11, 12), "GatherND", [X, ints([1, -1], [0, 2])], {}),
    ((9,), "Scatter", [X, ORDERS, X[:, :2] * 2], {"axis": 1}),
    ((11,), "ScatterElements", [X, ORDERS - 4, X[:, :2] * 2], {"axis": 1}),
    ((11,), "ScatterND", [X, ints([1, -1]), X[0, :1] * 2], {}),
    ((9, 11), "OneHot", [ORDERS, ints(4), np.float32([2, 5])], {"axis": 1}),
    ((9,), "NonZero", [X > 1], {}),
    ((9,), "Where", [X > 0, floats(4, 1, 1), np.float32(2)], {}),
    ((9,), "Compress", [X, np.array([True, False, True])], {"axis": 1}),
    ((7, 9), "TopK", [X], {"k": 2, "axis": 1, "outputs": 2}),
    ((11,), "TopK", [X, ints(3)], {"largest": 0, "outputs": 2}),
    ((7, 12), "ArgMax", [X], {"axis": 1, "keepdims": 0}),
    ((12,), "ArgMin", [X.round()], {"axis": 2, "select_last_index": 1}),
    ((7, 11), "ReduceMean", [X], {"axes": [2], "keepdims": 0}),
    ((7, 12), "ReduceSum", [X], {"axes": [0, 1]}),
    ((7,), "ReduceL2", [X], {}),
    ((18,), "ReduceLogSumExp", [X * 50, ints(-1, 1)], {"keepdims": 0}),
    ((11,), "CumSum", [X, np.int64(1)], {"reverse": 1}),
    ((7,), "GlobalMaxPool", [X], {}),
    ((7, 10, 11), "AveragePool", [X], {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}),
    ((7, 8, 10, 12), "MaxPool", [X], {"kernel_shape": [2, 2], "strides": [2, 2]}),
    ((12,), "MaxPool", [BYTES], {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1]}),
    ((7, 11), "Conv", [X, floats(3, 4, 3, 3)], {"pads": [1, 1, 1, 1], "strides": [2, 2]}),
    ((7, 11), "ConvTranspose", [X, floats(4, 2, 3, 3)], {"strides": [2, 2], "output_shape": [12, 10]}),
    ((7, 8), "Upsample", [X], {"scales": [1.0, 1.0, 2.0, 1.5]}),
    ((9,), "Upsample", [X, np.float32([1, 1, 2, 2])], {"mode": "linear"}),
    ((10,), "Resize", [X, np.float32([1, 1, 0.6, 1.7])], {}),
    ((10,), "Resize", [X, np.float32([1, 1, 0.6, 1.7])], {"mode": "linear"}),
    (
        (11,),
        "Resize",
        [X, floats(0), floats(0), ints(2, 4, 9, 9)],
        {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"},
    ),
    ((18,), "Resize", [X, None, None, ints(2, 4, 4, 2)], {"mode": "cubic", "antialias": 1, "exclude_outside": 1}),
    ((7, 11), "DepthToSpace", [floats(2, 8, 3, 2)], {"blocksize": 2}),
    ((11,), "DepthToSpace", [floats(2, 12, 3, 2)], {"blocksize": 2, "mode": "CRD"}),
    ((7,), "SpaceToDepth", [floats(2, 3, 4, 6)], {"blocksize": 2}),
    ((16,), "GridSample", [X, floats(2, 3, 3, 2)], {"padding_mode": "reflection"}),
    ((16,), "GridSample", [X, floats(2, 3, 3, 2)], {"padding_mode": "border", "mode": "bicubic"}),
    ((16,), "RoiAlign", [X, np.float32([[0, 1, 4, 5], [-3, 2, 2, 9]]), ints(1, 0)], {"output_width": 2}),
    ((10, 13), "QuantizeLinear", [X, np.float32(0.013), np.uint8(100)], {}),
    ((13,), "DequantizeLinear", [BYTES, CHANNELS[0], np.int8([1, 2, 3, 4])], {}),
    ((11,), "DynamicQuantizeLinear", [X], {"outputs": 3}),
    ((10,), "MatMulInteger", [BYTES.view(np.uint8), BYTES[0, 0].T, np.uint8(3), np.int8(-2)], {}),
    ((14,), "Trilu", [X, np.int64(-1)], {}),
    ((10,), "Mod", [PICKS, np.int64(3)], {}),
    ((7,), "Div", [PICKS, np.int64(-3)], {}),
    ((7, 12), "Pow", [X**2, np.float32(0.7)], {}),
    ((7, 8), "Mean", [X, X * 2, X * 3], {}),
    ((7, 9), "Cast", [X * 3], {"to": onnx.TensorProto.INT32}),
    ((9,), "Cast", [np.float32([0.1, -2, 1e20, np.inf, np.nan])], {"to": onnx.TensorProto.STRING}),
    ((9,), "Cast", [np.array(["1.5", "-INF", "1e3"], object)], {"to": onnx.TensorProto.FLOAT}),
    ((11,), "Unique", [np.array(["b", "", "ab", "a", "b"], object)], {"outputs": 4}),
    ((17,), "DFT", [floats(2, 6, 1), np.int64(8)], {"onesided": 1}),
    ((17,), "STFT", [floats(2, 30, 1), np.int64(4), floats(8)], {}),
    ((23,), "Attention", [X, X + 1, X * 2], {"is_causal": 1}),
    ((7, 16), "LeakyRelu", [X], {"alpha": 1.5}),
    *(((7,), op_type, [X], {}) for op_type in ["Elu", "Selu", "HardSigmoid", "Softsign", "Tanh"]),
    *(((18,), op_type, [X * 100], {}) for op_type in ["Softplus", "Mish", "HardSwish", "Celu", "Shrink"]),
    ((10,), "ThresholdedRelu", [X], {}),
    ((12,), "GreaterOrEqual", [X, floats(5)], {}),
]


@pytest.mark.parametrize(("opsets", "op_type", "inputs", "attributes"), CASES, ids=[case[1] for case in CASES])
def test_op_matches_onnx_runtime(opsets, op_type, inputs, attributes):
    for opset in opsets:
        assert_matches_runtime(*one_node(op_type, inputs, opset=opset, **attributes))
    for free in (False, True):
        assert_matches_runtime(*one_node(op_type, inputs, opset=opsets[-1], turned=True, free=free, **attributes))


@given(
    st.sampled_from([("RNN", 1), ("GRU", 3), ("LSTM", 4)]),
    st.sampled_from(["forward", "reverse", "bidirectional"]),
    st.lists(st.booleans(), min_size=6, max_size=6),
)
def test_recurrent(kind, direction, switches):
    (op_type, gates), sides = kind, 2 if direction == "bidirectional" else 1
    bias, lengths, initial, special, clip, free = switches
    inputs = [floats(5, 3, 2), floats(sides, gates * 4, 2), floats(sides, gates * 4, 4) / 2]
    inputs += [floats(sides, gates * 8) if bias else None, np.int32([5, 2, 0]) if lengths else None]
    inputs += [floats(sides, 3, 4, seed=seed) if initial else None for seed in range(2 if op_type == "LSTM" else 1)]
    attributes = {"direction": direction, "hidden_size": 4, "clip": 0.8 if clip else None}
    if special and op_type == "LSTM":
        inputs.append(floats(sides, 12))
        attributes |= {"activations": ["HardSigmoid", "Tanh", "Softsign"] * sides, "input_forget": int(bias)}
        attributes |= {"activation_alpha": [0.3] * sides, "activation_beta": [0.4] * sides}
    if special and op_type == "GRU":
        attributes["linear_before_reset"] = 1
    assert_matches_runtime(
        *one_node(op_type, inputs, opset=7, outputs=2 + (op_type == "LSTM"), free=free, **attributes)
    )


def test_division_by_a_constant_is_exact():
    model = parse("g (float[n] x) => (float[n] y) { q = Div (x, divisor) y = Floor (q) }", divisor=np.float32(41))
    np.testing.assert_array_equal(prepare(model).run(np.arange(100) * 41).y, np.arange(100))


def test_the_spectrum_of_a_steady_signal_is_not_rounded_to_zero():
    signal, window = 1 + floats(1, 4000, 1) * np.float32(1e-7), np.hanning(21)[:-1].astype(np.float32)
    model, feeds = one_node("STFT", [signal, np.int64(5), window])
    want = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(signal[0, :, 0], 20)[::5] * window.astype(float))
    np.testing.assert_allclose(prepare(model).run(feeds)[0][0] @ [1, 1j], want, rtol=1e-4, atol=1e-14)


@pytest.mark.parametrize("dtype", [np.float16, np.uint16, np.complex64])
def test_types_that_lack_tensorflows_usual_kernels(dtype):
    x = np.array([[1, 4]], dtype)
    model, feeds = one_node("Tile", [x, ints(2, 1)])
    assert prepare(model).run(feeds)[0].tolist() == [[1, 4], [1, 4]]
    model, feeds = one_node(
        "Resize", [x, None, None, ints(1, 4)], mode="linear", coordinate_transformation_mode="align_corners"
    )
    (y,) = prepare(model).run(feeds)
    assert (y.dtype, y.tolist()) == (dtype, [[1, 2, 3, 4]])


def test_a_model_older_than_ir_3_is_read_in_opset_1():
    text = """g (float[2, 3, 4] x, float[3] bias) => (float[2, 12] y) {
        sum = Add <broadcast = 1, axis = 1> (x, bias)
        y = Reshape <shape = [2, 12]> (sum)
    }"""
    model = parse(text, bias=floats(3))
    model.ir_version = 2
    del model.opset_import[:]
    rep, x = prepare(model), floats(2, 3, 4)
    assert rep.inputs == ["x"]
    np.testing.assert_allclose(rep.run(x).y, (x + floats(3)[:, None]).reshape(2, 12))


def test_lookups():
    text = """g (string[n] word, float[n] number) => (int64[n] id, string[n] name) {
        id = ai.onnx.ml.LabelEncoder <keys_strings = ["a", "é"], values_int64s = [5, 7], default_int64 = 1> (word)
        name = ai.onnx.ml.LabelEncoder <keys_floats = [0.0, 0.1], values_strings = ["none", "some"]> (number)
    }"""
    feeds = {"word": np.array(["é", "b", "a", ""], object), "number": np.float32([0.1, -0.0, 3, 0])}
    assert_matches_runtime(parse(text), feeds)


def test_random_ops_draw_from_their_distributions():
    text = """g (float[20000] p) => (float[20000] coin, float[20000] normal, float[20000] uniform) {
        coin = Bernoulli <seed = 1.0> (p)
        normal = RandomNormalLike <mean = 3.0, scale = 2.0, seed = 2.0> (p)
        uniform = RandomUniform <low = 4.0, high = 6.0, shape = [20000], seed = 3.0> ()
    }"""
    coin, normal, uniform = prepare(parse(text)).run(np.full(20000, 0.2))
    np.testing.assert_allclose([coin.mean(), normal.mean(), normal.std(), uniform.mean()], [0.2, 3, 2, 5], atol=0.05)
