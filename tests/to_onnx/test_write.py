import os
import resource
import signal

import onnx
import onnxruntime as ort
import pytest
from keras import layers

import tb_onnx_names
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.to_onnx import write as stream
from tests.support.contract import assert_close
from tests.support.networks import chain, cnn, normal, shake


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def earlier(tmp_path):
    tb_onnx_names.export(chain((3,), layers.Dense(2)), tmp_path / "model.onnx", verify=False)
    return contents(tmp_path)


def test_two_exports_give_the_same_bytes_and_hold_no_path(tmp_path):
    cnn().save(tmp_path / "net.keras")
    results = [tb_onnx_names.export(tmp_path / "net.keras", tmp_path / name / "model.onnx") for name in "ab"]
    assert [file.name for file in results[0].files] == ["model.onnx", "model.mapping.json"]
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert not any(os.fsencode(tmp_path) in data for data in contents(tmp_path / "a").values())


@pytest.mark.parametrize(("opset", "ir_version"), [(13, 7), (18, 8), (21, 10)])
def test_the_ir_version_is_the_lowest_for_the_opset(opset, ir_version, tmp_path):
    model = onnx.load(tb_onnx_names.export(cnn(), tmp_path / "model.onnx", opset=opset).path)
    assert model.ir_version == ir_version
    assert all(node.metadata_props for node in model.graph.node)


def test_another_checkpoint_reuses_the_conversion_and_gives_what_a_fresh_export_gives(tmp_path):
    net = cnn()
    net.save(tmp_path / "first.keras")
    shake(net, seed=5).save(tmp_path / "second.keras")
    tb_onnx_names.export(tmp_path / "second.keras", tmp_path / "fresh" / "model.onnx")
    memory, stages = Memory(), []
    tb_onnx_names.export(tmp_path / "first.keras", tmp_path / "first" / "model.onnx", memory=memory)
    rebound = tmp_path / "rebound" / "model.onnx"
    tb_onnx_names.export(tmp_path / "second.keras", rebound, progress=stages.append, memory=memory)
    assert stages == ["load", "write", "verify"]
    assert contents(tmp_path / "rebound") == contents(tmp_path / "fresh") != contents(tmp_path / "first")


def test_weights_past_the_size_of_one_file_go_beside_it_and_leave_with_it(tmp_path, monkeypatch):
    net, x = chain((300,), layers.Dense(300), layers.Dense(2)), normal(2, 300)
    with monkeypatch.context() as patch:
        patch.setattr(stream, "MOST_BYTES", 100_000)
        result = tb_onnx_names.export(net, tmp_path / "model.onnx")
    assert [file.name for file in result.files] == ["model.onnx", "model.mapping.json", "model.onnx.data"]
    assert result.path.stat().st_size < 10_000
    onnx.checker.check_model(result.path, full_check=True)
    assert_close(ort.InferenceSession(result.path).run(None, {"x": x})[0], net(x))
    tb_onnx_names.export(net, tmp_path / "model.onnx")
    assert sorted(contents(tmp_path)) == ["model.mapping.json", "model.onnx"]


def test_a_full_disk_leaves_the_earlier_export_whole(tmp_path, earlier):
    net = chain((600,), layers.Dense(600))
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(tb_onnx_names.ExportError, match="Cannot write .*model.onnx"):
            tb_onnx_names.export(net, tmp_path / "model.onnx")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert contents(tmp_path) == earlier


@pytest.mark.parametrize("move", range(4))
def test_an_interrupt_between_any_two_moves_leaves_the_earlier_export_whole(tmp_path, earlier, monkeypatch, move):
    real, moves = os.replace, []

    def interrupted(source, target):
        real(source, target)
        moves.append(source)
        lying = {
            name: (tmp_path / name).read_bytes() == data for name, data in earlier.items() if (tmp_path / name).exists()
        }
        assert "model.onnx" not in lying or lying["model.onnx"] == lying["model.mapping.json"]
        if len(moves) == move + 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tb_onnx_names.export(cnn(), tmp_path / "model.onnx", verify=False)
    assert contents(tmp_path) == earlier


def test_a_refusal_leaves_no_new_folder(tmp_path):
    with pytest.raises(tb_onnx_names.ExportError):
        tb_onnx_names.export(tmp_path / "nothing", tmp_path / "new" / "deep" / "model.onnx")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["net.keras", ".", "net.keras/model.onnx"])
def test_the_source_is_never_overwritten(tmp_path, name):
    cnn().save(tmp_path / "net.keras")
    before = contents(tmp_path)
    with pytest.raises(tb_onnx_names.ExportError):
        tb_onnx_names.export(tmp_path / "net.keras", tmp_path / name)
    assert contents(tmp_path) == before


def test_the_current_folder_is_no_name_for_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tb_onnx_names.ExportError, match=r"such as 'model\.onnx'"):
        tb_onnx_names.export("net.keras", ".")


def test_a_folder_that_is_yet_to_be_made_is_no_file_name(tmp_path):
    with pytest.raises(tb_onnx_names.ExportError, match="names a folder"):
        tb_onnx_names.export(cnn(), f"{tmp_path}/out/")
    assert list(tmp_path.iterdir()) == []


def test_an_untrained_file_says_so(tmp_path):
    cnn().save(tmp_path / "net.keras")
    result = tb_onnx_names.export(tmp_path / "net.keras", tmp_path / "model.onnx", untrained=True)
    assert {each.key: each.value for each in onnx.load(result.path).metadata_props} == {"untrained": "true"}
    assert result.mapping["source"]["untrained"]
