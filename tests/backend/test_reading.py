"""Files that are damaged, too large, or reach outside their folder."""

import os
import re

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

from tb_onnx_names import ExportError, prepare
from tests.support.onnx_models import floats, parse, small_cnn

WEIGHTS = floats(400)


def with_external_data(folder, **entries):
    folder.mkdir(exist_ok=True)
    model = parse("g (float[400] x) => (float[400] y) { y = Add (x, w) }", w=WEIGHTS)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="data")
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_is_read_beside_the_model_also_through_a_hubs_links(tmp_path):
    path = with_external_data(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "data"):
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    for source in (path, tmp_path / "snapshot/model.onnx", onnx.load(path)):
        np.testing.assert_array_equal(prepare(source).run(np.zeros(400)).y, WEIGHTS)


@pytest.mark.parametrize("location", ["../secret", "{root}/secret", "link", "folder/secret"])
def test_external_data_cannot_lie_outside_the_models_folder(tmp_path, location):
    (tmp_path / "secret").write_bytes(WEIGHTS.tobytes())
    path = with_external_data(tmp_path / "model", location=location.format(root=tmp_path))
    (path.parent / "link").symlink_to(tmp_path / "secret")
    (path.parent / "folder").symlink_to(tmp_path)
    with pytest.raises(ExportError, match="'w' is stored in .*, outside the model's folder"):
        prepare(path)


def test_external_data_that_was_not_loaded_is_not_looked_for_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ExportError, match="not loaded. Give the model's path"):
        prepare(onnx.load(with_external_data(tmp_path), load_external_data=False))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone"}, "missing"),
        ({"location": "pipe"}, "missing"),
        ({"offset": "8"}, "cut short"),
        ({"offset": "soon"}, "cannot be read"),
        ({"length": "12"}, "'w' is damaged"),
    ],
)
def test_damaged_external_data_is_named(tmp_path, entries, message):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ExportError, match=message):
        prepare(with_external_data(tmp_path, **entries))


@pytest.mark.parametrize(
    "content",
    [b"", b"version https://git-lfs.github.com/spec/v1\n", small_cnn().SerializeToString()[:900]],
    ids=["empty", "pointer", "cut"],
)
def test_a_file_that_is_no_model_is_named(tmp_path, content):
    (tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(ExportError, match=r"net\.onnx.*cut short"):
        prepare(tmp_path / "net.onnx")


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=3))
def test_changed_bytes_give_a_model_or_a_refusal(tmp_path_factory, changes):
    model = small_cnn()
    data = bytearray(model.SerializeToString())
    weights = {
        at for tensor in model.graph.initializer for at in range(*re.search(re.escape(tensor.raw_data), data).span())
    }
    places = [at for at in range(len(data)) if at not in weights]
    for place, byte in changes:
        data[places[place % len(places)]] = byte
    path = tmp_path_factory.getbasetemp() / "changed.onnx"
    path.write_bytes(data)
    try:
        assert prepare(path).mapping["nodes"]
    except ExportError as error:
        assert str(error)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add (x, ghost)", "nothing makes the tensor 'ghost'"),
        ("z = Neg (x)", "nothing makes its output 'y'"),
        ("y = Neg (z) z = Neg (y)", "form a cycle"),
        ("y = Neg (x) y = Abs (x)", "two nodes make the tensor 'y'"),
        ("y = Cast <to = 7> (x)", "declares its output 'y' as FLOAT, but its nodes make INT64"),
    ],
)
def test_a_graph_that_does_not_add_up_is_refused(body, message):
    with pytest.raises(ExportError, match=message):
        prepare(parse(f"g (float[2] x) => (float[2] y) {{ {body} }}"))


def with_functions(bodies):
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    functions = " ".join(f"{header} F{index} (a) => (c) {{ {body} }}" for index, body in enumerate(bodies))
    return parse(f"g (float[2] x) => (float[2] y) {{ y = local.F0 (x) }} {functions}")


def test_functions_cannot_recurse_nest_or_multiply_without_end():
    with pytest.raises(ExportError, match="calls itself"):
        prepare(with_functions(["b = local.F0 (a) c = local.F0 (b)"]))
    with pytest.raises(ExportError, match="nest more than 24 deep"):
        prepare(with_functions([*(f"c = local.F{index + 1} (a)" for index in range(30)), "c = Neg (a)"]))
    doubling = (f"b = local.F{index + 1} (a) c = local.F{index + 1} (b)" for index in range(22))
    with pytest.raises(ExportError, match="more than 500,000 nodes"):
        prepare(with_functions([*doubling, "c = Neg (a)"]))


def test_a_small_file_cannot_ask_for_huge_constants():
    model = parse("g () => (float[n] y) { y = Neg (w) }")
    values, indices = helper.make_tensor("w", 1, [1], [1.0]), helper.make_tensor("i", 7, [1], [0])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [10**12]))
    with pytest.raises(ExportError, match="holds at most 2,000,000,000"):
        prepare(model)
    doubling = " ".join(f"c{index + 1} = Concat <axis = 0> (c{index}, c{index})" for index in range(40))
    text = f"g () => (float[n] c40, float[m] filled) {{ {doubling} filled = ConstantOfShape (size) }}"
    assert prepare(parse(text, c0=floats(1), size=np.array([10**12]))).graph.as_graph_def().ByteSize() < 10**6
