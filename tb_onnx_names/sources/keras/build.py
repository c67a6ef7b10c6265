"""Builds a model from its checked configuration."""

import json
import sys
from contextlib import ExitStack
from dataclasses import dataclass

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.config import Config
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches import corrections, keras2_shortcuts, keras2_twins, shortcuts, twins
from tb_onnx_names.sources.keras.patches.fresh_state import start_fresh
from tb_onnx_names.sources.keras.patches.table import private
from tb_onnx_names.sources.keras.patches.variables import HollowVariables


@dataclass(frozen=True, eq=False)
class Built:
    """A model whose variables have no values."""

    model: Layer
    variables: HollowVariables


def build_hollow(config: Config, trackable: bool) -> Built:
    """`trackable` is needed to read a TensorFlow checkpoint, and rules out the shortcuts."""
    variables = HollowVariables(config.generation)
    with variables.active() as hooks:
        start_fresh(hooks)
        corrections.while_building(hooks)
        if not trackable:
            shortcuts.while_building(hooks)
            if config.generation == 3:
                twins.copy_equal_layers(hooks)
            else:
                keras2_shortcuts.while_building(hooks)
                keras2_twins.find_equal_layers(hooks)
        return Built(deserialize(config), variables)


def deserialize(config: Config) -> Layer:
    """Keras's own way from a configuration to a model."""
    package = generations.package(config.generation)
    serialization = private(f"{package.__name__}.src.saving.serialization_lib")
    with ExitStack() as stack:
        # Keras walks a model's graph by recursion, one call to a layer.
        stack.callback(sys.setrecursionlimit, sys.getrecursionlimit())
        sys.setrecursionlimit(sys.getrecursionlimit() + config.text.count('"inbound_nodes"'))
        stack.enter_context(package.saving.custom_object_scope(config.objects))
        stack.enter_context(serialization.ObjectSharingScope())
        stack.enter_context(serialization.SafeModeScope(not config.trusted))
        tree = json.loads(config.text)
        if "module" in tree:
            model = serialization.deserialize_keras_object(tree, config.objects)
        else:
            model = _from_older_config(config)
    if not generations.is_model(model):
        raise TypeError(f"it describes a {type(model).__name__}, and no model")
    return model


def _from_older_config(config: Config) -> Layer:
    """HDF5 files hold a form that names no modules."""
    if config.generation == 2:
        tree = private("tf_keras.src.saving.legacy.saved_model.json_utils.decode")(config.text)
        with private("tf_keras.src.saving.legacy.serialization.SharedObjectLoadingScope")():
            return generations.package(2).layers.deserialize(tree, config.objects)
    tree = private("keras.src.legacy.saving.json_utils.decode")(config.text)
    with private("keras.src.legacy.saving.saving_options.keras_option_scope")(use_legacy_config=True):
        return private("keras.src.legacy.saving.saving_utils.model_from_config")(tree, config.objects)
