"""The round trip of the demo's network, and the classifier of image files."""

import numpy as np
import onnx
import pytest
import tensorflow as tf
from PIL import Image
from tb_onnx_names.demo import classify_images, round_trip
from tb_onnx_names.demo.class_index import read_class_index

from tb_onnx_names import ExportError
from tb_onnx_names.mapping import files
from tests.support.onnx_models import parse


def test_the_demos_network_comes_back_with_its_values_and_scopes(tmp_path, capsys):
    round_trip.main(tmp_path)
    assert float(capsys.readouterr().out.partition("Keras model: ")[2].split()[0]) < 1e-5
    exported = files.read(tmp_path / "cnn.mapping.json")
    imported = files.read(tmp_path / "logs/cnn_from_onnx" / files.IMPORT_MAPPING)
    assert imported["verification"]["status"] == "passed"
    assert {node["scope"] for node in imported["nodes"]} == {node["scope"] for node in exported["nodes"]}
    ops = {op.name: op.type for op in tf.saved_model.load(tmp_path / "saved_model").graph.get_operations()}
    assert ops["block1/conv/Conv/Conv2D"] == "Conv2D"
    assert "Transpose" not in ops.values()


@pytest.mark.parametrize(
    "text",
    [
        '{"2": ["n00000003", "café"], "0": ["n00000001", "tench, Tinca"], "1": ["n00000002", "great shark"]}',
        '\ufeff{"id2label": {"0": "tench, Tinca", "1": "great shark", "2": "café"}, "layers": 3}',
        '{"café": 2, "tench, Tinca": 0, "great shark": 1}',
        '["tench, Tinca", "great shark", "café"]',
        "{0: 'tench, Tinca',\n 1: 'great shark',\n 2: 'café'}",
        "tench, Tinca\r\ngreat shark \r\ncafé\r\n\r\n",
        "n00000001 tench, Tinca\nn00000002 great shark\nn00000003 café",
        'index,name\n0,"tench, Tinca"\n1,great shark\n2,café\n,\n',
        "name;index\ntench, Tinca;0\ngreat shark;1\ncafé;2",
        'id,name,checked\n0,"tench,\nTinca",yes\n1,great\xa0shark,no\n2,café,no',
        '// ImageNet\n["tench, Tinca", "great shark", "café"]',
        "1: tench, Tinca\n2: great shark\n3: café",
        "0 tench, Tinca\n1 great shark\n2 café",
        "0\tn00000001\ttench, Tinca\n1\tn00000002\tgreat shark\n2\tn00000003\tcafé",
    ],
)
def test_class_indexes_as_people_save_them(tmp_path, text):
    (tmp_path / "index").write_bytes(text.encode())
    assert read_class_index(tmp_path / "index") == ["tench, Tinca", "great shark", "café"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no class"),
        (b"0,\n1,", "class 0 has no name"),
        (b"0,a\n2,b", "class 1 is missing"),
        (b"0,a\n0,b", "twice"),
        ("a\nb".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unclear_class_index_is_refused(tmp_path, content, message):
    (tmp_path / "index").write_bytes(content)
    with pytest.raises(ExportError, match=message):
        read_class_index(tmp_path / "index")


@pytest.mark.parametrize(
    ("shape", "axes", "flags"), [("n, 3, h, w", [2, 3], []), ("2, 8, 8, 3", [1, 2], ["--preprocess", "tf"])]
)
def test_images_are_classified_in_either_layout(tmp_path, monkeypatch, capsys, shape, axes, flags):
    monkeypatch.chdir(tmp_path)
    text = f"g (float[{shape}] x) => (float[n, 3] y) {{ y = ReduceMean <keepdims = 0> (x, axes) }}"
    onnx.save(parse(text, axes=np.array(axes)), "colors.onnx")
    (tmp_path / "classes.txt").write_text("red\ngreen\nblue\n")
    Image.new("RGBA", (30, 20), "lime").save("a.png")
    Image.new("RGB", (20, 300), "blue").save("b.jpg")
    assert classify_images.main(["colors.onnx", "classes.txt", "a.png", "b.jpg", "--top", "1", *flags]) == 0
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines()[1:]] == [
        "a.png",
        "green",
        "b.jpg",
        "blue",
    ]
    (tmp_path / "classes.txt").write_text("name\nred\ngreen\nblue\n")
    assert classify_images.main(["colors.onnx", "classes.txt", "a.png", *flags]) == 1
    assert "has 3 classes, but 'classes.txt' names 4" in capsys.readouterr().err
