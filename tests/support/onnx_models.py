"""Small ONNX models for the back end's tests, and their comparison with ONNX Runtime."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tb_onnx_names import prepare
from tb_onnx_names.checks import runtime


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def parse(text, opset=18, **initializers):
    """A graph, and any functions, in ONNX's text syntax."""
    opsets = f'"": {opset}, "ai.onnx.ml": 3, "local": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(a), name) for name, a in initializers.items())
    return model


def one_node(op_type, inputs, *, opset=18, outputs=1, fed=1, free=False, turned=False, **attributes):
    """A model and its feeds. The first `fed` inputs are fed, with `free` sizes or fixed ones, and the rest are stored.

    With `turned`, the first input is fed with its channels last, and transposed.
    """
    names = ["" if array is None else f"in{index}" for index, array in enumerate(inputs)]
    arrays = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    feeds = {name: arrays.pop(name) for name in names[:fed] if name}
    results = [f"out{index}" for index in range(outputs)]
    nodes = [helper.make_node(op_type, names, results, **attributes)]
    if turned and (rank := feeds["in0"].ndim) > 1:
        order = [0, *range(2, rank), 1] if rank > 2 else [1, 0]
        feeds["turned"] = np.ascontiguousarray(feeds.pop("in0").transpose(order))
        nodes.insert(0, helper.make_node("Transpose", ["turned"], ["in0"], perm=np.argsort(order).tolist()))
    declared = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(array.dtype),
            [None] * array.ndim if free and name in ("in0", "turned") else array.shape,
        )
        for name, array in feeds.items()
    ]
    stored = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    graph = helper.make_graph(nodes, op_type, declared, list(map(helper.make_empty_tensor_value_info, results)), stored)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), feeds


def assert_matches_runtime(model, *all_feeds, tolerance=1e-4, **options):
    """Returns the prepared model."""
    rep, session = prepare(model, **options), runtime.session(model)
    for feeds in all_feeds:
        wanted = runtime.run(session, feeds)
        for name, got in zip(rep.outputs, rep.run(feeds), strict=True):
            pairs = zip(got, wanted[name], strict=True) if isinstance(got, list) else [(got, wanted[name])]
            for one, want in pairs:
                assert (one.dtype, one.shape) == (want.dtype, want.shape), name
                if want.dtype.kind == "f":
                    np.testing.assert_allclose(one, want, rtol=tolerance, atol=tolerance, err_msg=name)
                else:
                    np.testing.assert_array_equal(one, want, err_msg=name)
            if not isinstance(got, list):
                assert rep.tensor_dict[name].shape.is_compatible_with(got.shape), name
    return rep


def small_cnn():
    """Named as PyTorch names its nodes."""
    text = """net (float[batch, 3, height, width] "input.1") => (float[batch, 5] "Out/probabilities:0") {
        ["/stem/conv/Conv"] a = Conv <pads = [1, 1, 1, 1]> ("input.1", "stem.weight", "stem.bias")
        ["/stem/bn/BatchNormalization"] b = BatchNormalization (a, scale, shift, mean, variance)
        ["/stem/Relu"] c = Relu (b)
        ["/pool/MaxPool"] d = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (c)
        ["/layer1/0/conv1/Conv"] e = Conv <pads = [1, 1, 1, 1], group = 8> (d, depthwise)
        ["/layer1/0/Add"] f = Add (d, e)
        ["/layer1/0/act/HardSwish"] g = HardSwish (f)
        ["/layer1/Concat"] h = Concat <axis = 1> (g, d)
        ["/head/GlobalAveragePool"] i = GlobalAveragePool (h)
        ["/head/Flatten"] j = Flatten (i)
        ["/head/fc/Gemm"] k = Gemm <transB = 1> (j, dense, offset)
        ["/Softmax"] "Out/probabilities:0" = Softmax (k)
    }"""
    stem = {"stem.weight": floats(8, 3, 3, 3), "stem.bias": floats(8)}
    norm = {"scale": floats(8, seed=1), "shift": floats(8, seed=2), "mean": floats(8, seed=3)}
    rest = {"depthwise": floats(8, 1, 3, 3), "dense": floats(5, 16) / 50, "offset": floats(5)}
    return parse(text, **stem, **norm, variance=floats(8, seed=4) ** 2 + 1, **rest)
