"""Exports a source and holds the result to what users may rely on. It trusts nothing that the product reports."""

import importlib
import json
import re

import numpy as np
import onnx
import onnxruntime as ort

import tb_onnx_names

EXTENSIONS = "ai.onnx.contrib"
LEFTOVER = re.compile(r"__\d+|PartitionedCall|const_fold_opt|ReadVariableOp|:\d+$|^unk_|^val_\d|^$")


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                yield from all_nodes(attribute.g)


def node_types(model):
    return [node.op_type for node in all_nodes(model.graph)]


def run_onnx(model, feeds, names=None):
    """The named tensors, which need not be outputs, or else all outputs."""
    tapped = onnx.ModelProto()
    tapped.CopyFrom(model)
    for name in set(names or ()) - {value.name for value in model.graph.output}:
        tapped.graph.output.add(name=name)
    return session_of(tapped).run(names, feeds)


def session_of(model, log_level=3):
    options = ort.SessionOptions()
    options.log_severity_level = log_level
    options.intra_op_num_threads = 1
    if EXTENSIONS in {opset.domain for opset in model.opset_import}:
        options.register_custom_ops_library(importlib.import_module("onnxruntime_extensions").get_library_path())
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def assert_close(got, want, tolerance=1e-4):
    want = np.asarray(want)
    assert got.shape == want.shape
    if want.dtype.kind in "OSU":
        assert [str(each) for each in got.flat] == [
            each.decode() if isinstance(each, bytes) else each for each in want.flat
        ]
    elif want.dtype.kind in "biu":
        np.testing.assert_array_equal(got, want)
    else:
        want = want.astype(np.float64)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want[np.isfinite(want)]).max(initial=0))


def scope_values(model, mapping, feeds, path):
    """What the file computes for each output of a scope, in TensorFlow's layout."""
    (scope,) = (each for each in mapping["scopes"] if each["path"] == path)
    values = [run_onnx(model, feeds, [output["onnx"]])[0] for output in scope["outputs"]]
    return [
        value.transpose(output.get("perm", range(value.ndim)))
        for value, output in zip(values, scope["outputs"], strict=True)
    ]


def assert_exports(source, feeds, expected, tmp_path, *, scopes=None, tolerance=1e-4, **options):
    """`feeds` and `expected` are dicts in the order of the inputs and outputs, or lists where names do not matter.
    `scopes` holds the expected values of scopes, by path. Returns the ONNX model and the mapping."""
    result = tb_onnx_names.export(source, tmp_path / "exported.onnx", **options)
    model = onnx.load(result.path)
    mapping = json.loads((tmp_path / "exported.mapping.json").read_text(encoding="utf-8"))
    assert mapping == result.mapping
    assert mapping["verification"]["status"] == ("passed" if options.get("verify", True) else "skipped")
    assert_well_formed(model, mapping, options.get("extensions", False))

    inputs = [value.name for value in model.graph.input]
    feeds = feeds if isinstance(feeds, dict) else dict(zip(inputs, feeds, strict=True))
    assert inputs == list(feeds)
    assert_shapes_hold(model, feeds)
    if isinstance(expected, dict):
        assert [value.name for value in model.graph.output] == list(expected)
        expected = expected.values()
    for got, want in zip(run_onnx(model, feeds), expected, strict=True):
        assert_close(got, want, tolerance)
    for path, want in (scopes or {}).items():
        assert_close(scope_values(model, mapping, feeds, path)[0], want, tolerance)
    return model, mapping


def assert_shapes_hold(model, feeds):
    """Each tensor of the main graph has the shape that is declared for it, and each name stands for one size."""
    made = [*model.graph.value_info, *model.graph.output]
    made = [value for value in made if value.type.tensor_type.elem_type != onnx.TensorProto.BFLOAT16]  # NumPy has none.
    stacked = {name for node in model.graph.node if node.op_type == "Loop" for name in node.output}
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    del bare.graph.value_info[:]
    names = [value.name for value in made]
    # Python cannot take a text that is a part of a character, so only the shapes of texts are read.
    texts = [value.name for value in made if value.type.tensor_type.elem_type == onnx.TensorProto.STRING]
    bare.graph.node.extend(onnx.helper.make_node("Shape", [name], [f"shape of {name}"]) for name in texts)
    results = run_onnx(bare, feeds, [f"shape of {name}" if name in texts else name for name in names])
    arrays = feeds | {name: np.empty(got) if name in texts else got for name, got in zip(names, results, strict=True)}
    sizes = {}
    for value in (*model.graph.input, *made):
        never_ran = value.name in stacked and not np.size(arrays[value.name])  # Then no runtime knows the sizes.
        if value.type.tensor_type.HasField("shape") and not never_ran:
            shape, dims = np.shape(arrays[value.name]), value.type.tensor_type.shape.dim
            declared = [
                sizes.setdefault(dim.dim_param, size) if dim.dim_param else dim.dim_value
                for dim, size in zip(dims, shape, strict=True)
            ]
            assert tuple(declared) == shape, value


def assert_well_formed(model, mapping, extensions=False):
    onnx.checker.check_model(model, full_check=True)
    domains = {opset.domain for opset in model.opset_import} - {"", "ai.onnx.ml"}
    assert domains <= ({EXTENSIONS} if extensions else set())
    nodes = list(all_nodes(model.graph))
    assert len({node.name for node in nodes}) == len(nodes)
    ports = [*model.graph.input, *model.graph.output]
    names = [name for node in nodes for name in (node.name, *node.output)]
    names += [tensor.name for tensor in model.graph.initializer]
    for graph in [model.graph, *(each.g for node in nodes for each in node.attribute if each.HasField("g"))]:
        declared = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}
        assert all(declared[name].elem_type for node in graph.node for name in node.output)
        names += [
            dim.dim_param for each in declared.values() for dim in each.shape.dim if not dim.HasField("dim_value")
        ]
    assert not [name for name in names if LEFTOVER.search(name)]

    assert [entry["name"] for entry in mapping["nodes"]] == [node.name for node in nodes]
    for node, entry in zip(nodes, mapping["nodes"], strict=True):
        assert entry["ops"]
        assert {each.key: each.value for each in node.metadata_props} == {"namespace": entry["scope"]}
        prefix = entry["scope"] + "/" if entry["scope"] else ""
        assert re.fullmatch(rf"{re.escape(prefix + node.op_type)}(_\d+)?", node.name)
    assert len({op["name"] for op in mapping["ops"]}) == len(mapping["ops"])
    for op in mapping["ops"]:
        assert op["fate"] in (("converted", "fused") if op["nodes"] else ("folded", "removed"))
    forward = {(op["name"], node) for op in mapping["ops"] for node in op["nodes"]}
    assert forward == {(op, node["name"]) for node in mapping["nodes"] for op in node["ops"]}

    tensors = {name for node in model.graph.node for name in node.output} - {value.name for value in ports}
    for scope in mapping["scopes"]:
        if scope["path"] in tensors:
            assert [output["onnx"] for output in scope["outputs"]] == [scope["path"]]
