import csv
import io

import keras
import numpy as np
import onnx
import pytest
from keras import layers

import tb_onnx_names
from tb_onnx_names.checks.timing import time_nodes
from tb_onnx_names.mapping.summary import summary
from tb_onnx_names.mapping.table import to_csv
from tb_onnx_names.mapping.tree import tree
from tests.support.onnx_models import floats, parse


@pytest.fixture(scope="module", params=[None, "float16"])
def profiled(request, tmp_path_factory):
    """One convolution has over a hundred times the work of any other layer."""
    image = keras.Input((32, 32, 3), name="image")
    thin = layers.Conv2D(32, 1, name="thin")(image)
    heavy = [layers.Conv2D(32, 11, padding="same", name="conv"), layers.BatchNormalization(name="bn")]
    x = keras.Sequential([*heavy, layers.ReLU(name="relu")], name="block")(thin)
    x = layers.ReLU(name="last")(layers.Add(name="skip")([x, thin]))
    model = keras.Model(image, layers.Dense(4, name="logits")(layers.GlobalAveragePooling2D(name="pool")(x)))
    path = tmp_path_factory.mktemp("timing") / "m.onnx"
    return tb_onnx_names.export(model, path, profile=True, precision=request.param).mapping


def test_the_time_of_a_fused_kernel_goes_to_its_heaviest_layer(profiled):
    times = {scope["path"]: scope["time_us"] for scope in profiled["scopes"]}
    assert times["block/conv"] > profiled["profile"]["time_us"] / 2
    assert times["block/bn"] == 0
    assert times["block"] == pytest.approx(times["block/conv"] + times["block/relu"], abs=0.1)
    whole = sum(time for path, time in times.items() if "/" not in path)
    assert whole == pytest.approx(profiled["profile"]["time_us"], rel=0.01)
    assert profiled["profile"]["inputs"] == {"image": [1, 32, 32, 3]}


def test_the_tree_and_the_table_show_the_times(profiled):
    assert any(line.startswith("Slowest") and line.split()[1] == "block/conv" for line in summary(profiled))
    assert " ms " in next(line for line in tree(profiled) if line.startswith("block"))
    rows = csv.DictReader(io.StringIO(to_csv(profiled).decode("utf-8-sig"), newline=""))
    assert sum(float(row["node_time_us"] or 0) for row in rows) == pytest.approx(profiled["profile"]["time_us"], 0.01)


@pytest.mark.parametrize("name", ["conv_quant", "conv_token_1", "conv/TransformerBlock"])
def test_a_name_that_ends_as_those_of_the_runtime_keeps_its_time(name, tmp_path):
    text = f"""g (float[1, 32, 32, 32] x) => (float[1, 32, 32, 32] y) {{
        ["light"] conv = Conv (x, small)
        ["heavy"] "{name}" = Conv <pads = [5, 5, 5, 5]> (conv, large)
        ["last"] y = Conv ("{name}", small)
    }}"""
    onnx.save(parse(text, small=floats(32, 32, 1, 1), large=floats(32, 32, 11, 11)), tmp_path / "m.onnx")
    timing = time_nodes(tmp_path / "m.onnx", [{"x": floats(1, 32, 32, 32)}])
    assert max(timing.nodes, key=timing.nodes.get) == "heavy"


def test_a_loop_does_not_count_the_time_of_its_body_again(tmp_path):
    text = """g (float[256, 256] x) => (float[256, 256] y) {
        ["loop"] y = Loop (turns, go, x) <body = b (int64 i, bool c, float[256, 256] a) => (bool d, float[256, 256] z) {
            ["again"] d = Identity (c)
            ["product"] z = MatMul (a, w)
        }>
    }"""
    onnx.save(parse(text, turns=np.int64(5), go=True, w=floats(256, 256) / 16), tmp_path / "m.onnx")
    timing = time_nodes(tmp_path / "m.onnx", [{"x": floats(256, 256)}])
    assert timing.nodes["product"] > 2 * timing.nodes["loop"]


def test_inputs_that_the_file_does_not_take_are_refused(tmp_path):
    onnx.save(parse('g (float[2] x) => (float[2] y) { ["n"] y = Neg (x) }'), tmp_path / "m.onnx")
    with pytest.raises(tb_onnx_names.ExportError, match="cannot be timed.*--sample"):
        time_nodes(tmp_path / "m.onnx", [{"x": floats(3)}])
