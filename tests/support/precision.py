"""Exports in a lower precision, and holds the file to what users may rely on, with the framework as the reference."""

import json
from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort

import tb_onnx_names
from tests.support.contract import assert_shapes_hold, assert_well_formed, run_onnx


def lowered(source, tmp_path, precision, **options):
    """Returns the ONNX model and the mapping."""
    result = tb_onnx_names.export(source, tmp_path / "lowered.onnx", precision=precision, **options)
    model, mapping = onnx.load(result.path), result.mapping
    assert mapping == json.loads((tmp_path / "lowered.mapping.json").read_text(encoding="utf-8"))
    assert_well_formed(model, mapping)
    assert mapping["precision"]["bytes"] == result.path.stat().st_size
    assert mapping["precision"]["error"] <= mapping["precision"]["max_error"]
    ports = [*model.graph.input, *model.graph.output]
    types = [onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type).name for port in ports]
    assert types == [port["dtype"].replace("string", "object") for port in (*mapping["inputs"], *mapping["outputs"])]
    return model, mapping


def relative(got, want):
    want = np.asarray(want, np.float64)
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def error_on(model, source, x):
    """Of a model with one input and one output."""
    feeds = {model.graph.input[0].name: x}
    assert_shapes_hold(model, feeds)
    return relative(run_onnx(model, feeds)[0], source(x))


def precisions(mapping):
    return {scope["path"]: scope["precision"] for scope in mapping["scopes"] if "precision" in scope}


def scope(mapping, path):
    return next(each for each in mapping["scopes"] if each["path"] == path)


def stored(model):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def kernels(model, tmp_path):
    """The types of the nodes that ONNX Runtime really runs, apart from its changes of layout."""
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return Counter(node.op_type for node in onnx.load(tmp_path / "optimized.onnx").graph.node)
