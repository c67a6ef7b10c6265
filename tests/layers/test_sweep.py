"""Every Keras layer and activation is exported correctly, or refused by name.

SWEEP_OPSETS=13,20,23,28 runs every case at each of those opsets too.
"""

import inspect
import os

import keras
import pytest

import tb_onnx_names
from tb_onnx_names.options import DEFAULT_OPSET, NEWEST_OPSET, OLDEST_OPSET
from tests.layers.cases import CASES, core
from tests.support.contract import node_types
from tests.support.sweep import Fresh, check

BASE_CLASSES = {"Layer", "Wrapper", "InputLayer"}
LEFT_OUT = {"FlaxLayer", "JaxLayer", "TorchModuleWrapper", "TFSMLayer", "MaxNumBoundingBoxes", "Equalization"}
HASHED = {"Hashing", "HashedCrossing", "TextVectorization"}

EXPORTED = [case for case in CASES if not case.refused]


def _runs():
    yield from ((case, DEFAULT_OPSET) for case in EXPORTED)
    if opsets := os.environ.get("SWEEP_OPSETS"):
        yield from ((case, int(opset)) for opset in opsets.split(",") for case in EXPORTED)
    else:
        yield from ((case, OLDEST_OPSET) for case in EXPORTED[::11])
        yield from ((case, NEWEST_OPSET) for case in EXPORTED[5::11])


@pytest.mark.parametrize(
    ("case", "opset"), list(_runs()), ids=lambda each: f"opset{each}" if isinstance(each, int) else str(each)
)
def test_a_layer_computes_what_keras_computes(case, opset, tmp_path):
    model = check(case, tmp_path, live=opset != DEFAULT_OPSET, opset=opset)
    if case.nodes and opset == DEFAULT_OPSET:
        assert node_types(model) == case.nodes


@pytest.mark.parametrize("case", [case for case in CASES if case.refused], ids=str)
def test_a_refusal_names_the_layer(case, tmp_path):
    assert case.kind in HASHED or case.note == "training"
    reason = rf"'layer' \({case.kind}\)" if case.kind in HASHED else "'layer'.* training"
    with pytest.raises(tb_onnx_names.ExportError, match=reason):
        tb_onnx_names.export(case.model(), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_the_sweep_lists_every_layer():
    classes = {each for each in vars(keras.layers).values() if inspect.isclass(each) and issubclass(each, keras.Layer)}
    inner = {value.kind for case in CASES for value in case.config.values() if isinstance(value, Fresh)}
    listed = {case.kind for case in CASES} | inner | BASE_CLASSES | LEFT_OUT
    assert not classes - {getattr(keras.layers, name) for name in listed}


def test_the_sweep_lists_every_activation():
    functions = {each.__name__ for each in vars(keras.activations).values() if inspect.isfunction(each)}
    listed = {*core.ACTIVATIONS, *dict(core.WITH_ARGUMENTS)}
    assert functions - listed == {"get", "serialize", "deserialize"}


def test_equalization_is_left_out_because_keras_cannot_build_it():
    x = keras.Input((8, 8, 3))
    with pytest.raises(ValueError, match="part of a cycle"):
        keras.Model(x, keras.layers.Equalization()(x))
