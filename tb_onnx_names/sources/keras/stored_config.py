"""Reads the configuration of a stored model, from its own file or from the JSON that its run logged."""

import json
import os
from typing import NamedTuple

import keras

from tb_onnx_names.options import Options
from tb_onnx_names.runs.candidates import Boundary
from tb_onnx_names.runs.stored import Stored
from tb_onnx_names.sources.keras.config import Config, checked
from tb_onnx_names.sources.keras.files import KerasFile, reading
from tb_onnx_names.sources.keras.vocabularies import VocabularyFiles


class StoredConfig(NamedTuple):
    model: Config
    training: str
    """The JSON of how the model was compiled, which nothing has checked. Empty if that is not known."""


def read_config(stored: Stored, file: KerasFile | None, options: Options) -> StoredConfig:
    whole = file if file and file.is_whole_model else None
    with reading(whole.label if whole else stored.label):
        if whole:
            text, version = whole.config()
            tree, training = json.loads(text), whole.training_config()
        else:
            assert stored.graph is not None
            tree, training = json.loads(stored.graph.data), None
            # Keras 3 logs no version, so the installed one stands for it. Only Keras 2 has this key for an input.
            is_keras_2 = b'"batch_input_shape"' in stored.graph.data
            version = tree.get("keras_version", "2" if is_keras_2 else keras.__version__)
        if tree.get("compile_config"):
            training = json.dumps(tree["compile_config"])
        return StoredConfig(checked(tree, version, options, _vocabulary_files(stored)), training or "")


def _vocabulary_files(stored: Stored) -> VocabularyFiles:
    beside_the_model = [os.path.dirname(stored.checkpoint.path)] if stored.checkpoint else []
    return VocabularyFiles((*beside_the_model, *stored.roots), Boundary(stored.roots))
