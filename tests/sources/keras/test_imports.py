"""`--import PACKAGE` finds classes and functions in the package's submodules."""

import importlib
import json
import sys
import zipfile

import keras
import pytest

from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, floats, refusal, results

X = floats(2, 4)
BLOCK = """
import {keras}

def halved(x):
    return x / 2

class Block({keras}.layers.Layer):
    def call(self, x):
        return x * {factor}
"""
SCRIPT = """
raise AssertionError("A script of the package was run.")

class Trainer:
    def step(self, x):
        return x

def main():
    return Trainer()
"""
TOOLS = """
from shutil import rmtree
from shop import tools

def clear(x, folder):
    rmtree(folder)
    return x

def tidy(x, folder):
    return tools.clear(x, folder)
"""


@pytest.fixture
def saved(k, tmp_path, monkeypatch):
    """Saves a model that uses `shop.nets.blocks`, and forgets that the package was ever imported."""

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
            del sys.modules[name]

    def save(name):
        blocks = importlib.import_module("shop.nets.blocks")
        model = chain(k, blocks.Block(name="block"), k.layers.Dense(2, blocks.halved))
        model.save(str(tmp_path / name))
        forget()
        return tmp_path / name, results(model, X)

    (tmp_path / "shop/nets").mkdir(parents=True)
    block = BLOCK.format(keras=k.__name__, factor=3)
    for name, text in {"__init__": "", "train": SCRIPT, "nets/__init__": "", "nets/blocks": block}.items():
        (tmp_path / f"shop/{name}.py").write_text(text)
    (tmp_path / "shop/tools.py").write_text(TOOLS)
    (tmp_path / "shop/__main__.py").write_text(SCRIPT + block)
    monkeypatch.syspath_prepend(tmp_path)
    yield save
    forget()


@both_generations
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_package_covers_its_submodules_and_runs_none_of_its_scripts(saved, name, tmp_path):
    path, want = saved(name)
    assert_exports(path, [X], want, tmp_path, imports=["shop"])


@pytest.mark.parametrize("k", [keras])
def test_namesakes_are_told_apart_by_the_module_or_refused(saved, tmp_path):
    (new, want), (old, _) = saved("model.keras"), saved("model.h5")
    (tmp_path / "shop/__init__.py").write_text(BLOCK.format(keras="keras", factor=50))
    assert_exports(new, [X], want, tmp_path, imports=["shop"])
    del sys.modules["shop"]
    (tmp_path / "shop/__init__.py").rename(tmp_path / "shop/other.py")
    (tmp_path / "shop/__init__.py").write_text("")
    assert "'shop.nets.blocks' and 'shop.other'" in refusal(old, tmp_path, imports=["shop"])


@pytest.mark.parametrize("k", [keras])
@pytest.mark.parametrize("module", [b"shop.train", b"shop.__main__", b"shop.gone"])
def test_a_class_is_found_and_no_script_is_run_where_the_file_names_another_module(saved, module, tmp_path):
    path, want = saved("model.keras")
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "moved.keras", "w") as new:
        for name in old.namelist():
            data = old.read(name)
            new.writestr(name, data.replace(b"shop.nets.blocks", module) if name == "config.json" else data)
    assert_exports(tmp_path / "moved.keras", [X], want, tmp_path, imports=["shop"])


@both_generations
def test_a_missing_class_is_named_with_its_module(saved, tmp_path):
    path, _ = saved("model.keras")
    assert "the class 'Block' of the module 'shop.nets.blocks'" in refusal(path, tmp_path)
    assert "shop" not in sys.modules


@pytest.mark.parametrize("k", [keras])
@pytest.mark.parametrize("function", ["tools.clear", "tools.tidy", "train.main", "train.step"])
def test_a_file_gets_no_tool_of_the_package_called_and_no_script_run(saved, function, tmp_path):
    (folder := tmp_path / "kept").mkdir()
    module, name = function.split(".")
    chain(keras, keras.layers.Lambda(keras.ops.abs, output_shape=(4,))).save(tmp_path / "model.keras")
    with zipfile.ZipFile(tmp_path / "model.keras") as old, zipfile.ZipFile(tmp_path / "other.keras", "w") as new:
        tree = json.loads(old.read("config.json"))
        settings = tree["config"]["layers"][-1]["config"]
        settings["function"] |= {"module": f"shop.{module}", "config": name, "registered_name": name}
        settings["arguments"] = {"folder": str(folder)}
        for member in old.namelist():
            new.writestr(member, json.dumps(tree) if member == "config.json" else old.read(member))
    assert f"needs the function '{name}'" in refusal(tmp_path / "other.keras", tmp_path, imports=["shop"])
    assert folder.exists()


@pytest.mark.parametrize("k", [keras])
def test_a_module_that_exits_as_it_is_imported_is_refused(saved, tmp_path):
    path, _ = saved("model.keras")
    (tmp_path / "shop/quits.py").write_text("raise SystemExit(2)")
    assert "'shop.quits' cannot be imported: SystemExit" in refusal(path, tmp_path, imports=["shop.quits"])
