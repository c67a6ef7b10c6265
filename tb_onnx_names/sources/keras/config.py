"""Checks a stored model's configuration before Keras sees it, and settles which code each name in it stands for."""

import json
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.options import Options
from tb_onnx_names.program.edit import join
from tb_onnx_names.sources.keras import generations, newer_settings, older_layers
from tb_onnx_names.sources.keras.builtin_code import operation_module
from tb_onnx_names.sources.keras.code import BY_NAME_ALONE, Code
from tb_onnx_names.sources.keras.code_refusals import NeedsCode, called, missing, untrusted
from tb_onnx_names.sources.keras.patches.table import private
from tb_onnx_names.sources.keras.stand_in import stand_in
from tb_onnx_names.sources.keras.vocabularies import VocabularyFiles

_DATA = frozenset(
    {"__keras_tensor__", "__tensor__", "__numpy__", "__bytes__", "__ellipsis__", "__slice__", "__tuple__"}
    | {"TensorShape", "TypeSpec", "CompositeTensor"}
)
"""The class names under which Keras writes plain values."""
_WRAPPERS = frozenset({"TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"})
"""Keras's layers that load another file, or another framework's code."""
_NEVER_NEEDED = re.compile(r"(^|_)(regularizer|constraint)$")
"""The keys of what one of Keras's own layers is built without."""
_FOR_TRAINING = re.compile(r"(^|_)(init|(initializer|regularizer|constraint|optimizer)s?|loss(es|_fn)?|metrics)$")
"""The keys of a serialized object that inference does without."""
_MAY_COMPUTE = re.compile(r"(^|_)(init|(initializer|constraint)s?)$")
"""Of those, the ones that a layer of the user's may call itself, to make a constant or to clip a weight."""
_OF_A_WEIGHT = re.compile(
    r"(kernel|bias|activity|recurrent|embeddings|gamma|beta|alpha|depthwise|pointwise|moving_mean|moving_variance)_"
    r"(initializer|regularizer|constraint)"
)
"""Under these, a string is the name of such an object. Under other keys it may be any setting of the user's."""


@dataclass(frozen=True)
class Config:
    """Equal configurations build equal models."""

    generation: int
    text: str
    objects: dict[str, Any]
    """The class or function for each name in it."""
    trusted: bool


def checked(tree: Any, version: str, options: Options, vocabularies: VocabularyFiles) -> Config:
    """`version` is that of the Keras which saved the model."""
    generation = 3 if version.startswith("3") else 2
    checker = _Checker(Code(generation, version, options), generation, vocabularies)
    text = json.dumps(checker.check(tree, None))
    return Config(generation, text, checker.objects, options.trust_code)


class _Checker:
    """Walks a configuration, and rewrites each name of a class or function to a key of `objects`.

    Keras writes an object as a dict with `class_name` and `config`. Its newer format adds `module`. Everywhere here,
    `layer` is the path of the layer that a value lies in, for messages. It is None above the model.
    """

    def __init__(self, code: Code, generation: int, vocabularies: VocabularyFiles) -> None:
        self._code, self._generation, self._vocabularies = code, generation, vocabularies
        self._shared: dict[Any, int] = {}
        """A small number for each `shared_object_id`, which is an address in the process that saved the file."""
        self._owner: Any = None
        """The class whose settings are being checked."""
        self._settings: Any = None
        """Those settings."""
        self.objects = code.visible_to_keras()

    def check(self, node: Any, layer: str | None) -> Any:
        """Edits the tree in place, and returns what takes the node's place."""
        if type(node) is list:
            for index, item in enumerate(node):
                if type(item) in (dict, list):
                    node[index] = self.check(item, layer)
        elif type(node) is dict:
            if _class_name(node) or node.keys() >= {"class_name", "config"}:
                return self._object(node, layer)
            for key, value in node.items():
                if type(value) in (dict, list, str):
                    node[key] = self._entry(key, value, layer)
        return node

    def _entry(self, key: str, value: Any, layer: str | None) -> Any:
        """What takes the place of one value of a dict. What only training needs must never block an export."""
        if key == "compile_config":
            return None
        is_text = type(value) is str
        is_for_training = not is_text and _FOR_TRAINING.search(key)
        is_in_users_class = self._owner and not generations.is_builtin(self._owner)
        if is_in_users_class:
            if is_for_training and not _MAY_COMPUTE.search(key):
                return self._or_stand_in(value, layer)
        elif _NEVER_NEEDED.search(key) and (_is_object(value) or _OF_A_WEIGHT.fullmatch(key)):
            return None
        elif is_for_training or _OF_A_WEIGHT.fullmatch(key):
            return self._or_default(key, value, layer)
        return self._text(key, value, layer) if is_text else self.check(value, layer)

    def _text(self, key: str, text: str, layer: str | None) -> Any:
        """A string may be the path of a vocabulary, or the name of an activation of the user's."""
        if key == "vocabulary":
            return self._vocabulary(text, layer)
        # A layer of the user's is given the very string, since its code may compare it with another.
        is_activation = key.endswith("activation") and generations.is_builtin(self._reader_of(key))
        if is_activation and self._generation == 3:
            function = self._code.find_activation(text)
            return self._reference(text, function) if function else text
        return text

    def _reader_of(self, key: str) -> type | None:
        """The most basic of the owner's classes that takes this setting."""
        takers = newer_settings.classes_that_take(self._owner, key) if self._owner else []
        return takers[-1] if takers else None

    def _or_stand_in(self, value: Any, layer: str | None) -> Any:
        """A layer of the user's may compute with a setting such as `loss_fn`, or ask whether it is None."""
        if type(value) is list:
            return [self._or_stand_in(item, layer) for item in value]
        if type(value) is dict and _class_name(value) in (None, "__tuple__"):
            return {key: self._or_stand_in(item, layer) for key, item in value.items()}
        try:
            return self.check(value, layer)
        except NeedsCode as refusal:
            return self._reference(f"stand-in {len(self.objects)}", stand_in(self._generation, str(refusal)))

    def _or_default(self, key: str, value: Any, layer: str | None) -> Any:
        """For a training setting of one of Keras's layers. Keras's own initializers stay, for `untrained`."""
        try:
            if type(value) is str:
                self._code.keras.initializers.get(value)
            return self.check(value, layer)
        except (NeedsCode, ValueError, TypeError):
            if "init" not in key:
                return None
            return "ones" if "variance" in key or "gamma" in key else "glorot_uniform"

    def _object(self, node: dict[str, Any], layer: str | None) -> Any:
        """Checks a dict that has a `class_name`: a function, a plain value, or an instance of a class."""
        name, module = node["class_name"], node.get("module")
        config: Any = node.get("config")
        if name == "__lambda__":
            return self._lambda(config, layer)
        if name == "function":
            return self._reference(config, self._function(module, config, layer))
        outer = self._owner, self._settings
        if name in _DATA:  # Keras 2 would import a module that stood beside a name that it does not know.
            node.pop("module", None)
        elif name == "__typespec__":
            if not str(module).startswith("tensorflow.python.") or not str(node.get("spec_name")).endswith("Spec"):
                raise untrusted(layer, f"names the type '{module}.{node.get('spec_name')}'")
            node["registered_name"] = None
        else:
            layer = _path_inside(layer, config)
            self._owner, self._settings = self._class(node, layer), config
        if "shared_object_id" in node:
            node["shared_object_id"] = self._shared.setdefault(node["shared_object_id"], len(self._shared))
        try:
            for key, value in node.items():
                if type(value) in (dict, list):
                    node[key] = self._entry(key, value, layer)
        finally:
            self._owner, self._settings = outer
        return node

    def _class(self, node: dict[str, Any], layer: str | None) -> Any:
        """Finds the class of an object, and makes sure that Keras will take that one."""
        name, module = node["class_name"], node.get("module")
        config: Any = node.get("config")
        if self._generation == 2 and name in ("CuDNNLSTM", "CuDNNGRU"):  # These run on a GPU only.
            name = node["class_name"] = name.removeprefix("CuDNN")
        # In HDF5, only its lack of a type tells the operation `x + y` from the layer Add.
        is_operation = "module" not in node and "inbound_nodes" in node and "dtype" not in config
        if self._generation == 3 and is_operation and (module := operation_module(name)):
            node["module"] = module
        if "module" in node and module is None and node.get("registered_name"):
            module = "__main__"  # Keras writes None for that.
        found = self._code.find_class(module, name, node.get("registered_name"))
        if found is None and name in _WRAPPERS:
            raise untrusted(layer, f"is a {name}, which loads another file or another framework's code")
        if found is None:
            raise missing(layer, "class", name, module, self._code.trusted)
        if "module" in node:  # Keras is given no module, so it cannot import one.
            node["module"], node["registered_name"] = None, f"{module}>{name}"
            self.objects[node["registered_name"]] = found
        elif found is not getattr(self._code.keras.layers, name, None):
            self.objects[name] = found
        if self._generation == 3 and generations.is_builtin(found) and isinstance(config, dict):
            newer_settings.drop_unknown(found, config, called(layer))
        if self._generation == 2 or "module" not in node:
            self._older_layer(found.__name__, config, layer)
        return found

    def _older_layer(self, name: str, config: Any, layer: str | None) -> None:
        if what := older_layers.reason_for_trust(name, config):
            self._require_trust(layer, what)
        for module, function in older_layers.named_functions(name, config):
            self.objects[function] = self._function(module or BY_NAME_ALONE, function, layer)

    def _function(self, module: str | None, name: str, layer: str | None) -> Any:
        if function := self._code.find_function(module, name):
            return function
        raise missing(layer, "function", name, module, self._code.trusted)

    def _lambda(self, config: Any, layer: str | None) -> Any:
        """The names that a lambda reads are not stored with it. It gets the usual ones, and the user's."""
        self._require_trust(layer, "holds a Python lambda")
        keras = self._code.keras
        names = {"tf": tf, "np": np, "keras": keras, "K": keras.backend, "ops": getattr(keras, "ops", None)}
        stored = (config["code"], config["defaults"], config["closure"]) if "code" in config else config["value"]
        function = private("keras.src.utils.python_utils.func_load")(stored, globs=names | self._code.given)
        return self._reference(f"lambda {len(self.objects)}", function)

    def _reference(self, name: str, function: Any) -> dict[str, Any]:
        """What stands for a function in the configuration, so that Keras takes it from `objects`."""
        key = f"{getattr(function, '__module__', '')}>{name}"
        self.objects[key] = function
        return {"module": None, "class_name": "function", "config": key, "registered_name": key}

    def _vocabulary(self, text: str, layer: str | None) -> str | list[str] | list[int]:
        """Keras 2 is given the path that was checked. Keras 3 opens no such file in its safe mode, and gets a list."""
        if not generations.is_builtin(self._reader_of("vocabulary")) and not self._vocabularies.may_be_a_path(text):
            return text
        if self._generation == 2:
            return str(self._vocabularies.find(text, called(layer)))
        special_tokens = {str(self._settings[key]) for key in self._settings.keys() & {"mask_token", "oov_token"}}
        if issubclass(self._owner, self._code.keras.layers.TextVectorization):
            special_tokens = {"", "[UNK]"}
        lines = self._vocabularies.lines(text, called(layer), special_tokens)
        holds_numbers = issubclass(self._owner, self._code.keras.layers.IntegerLookup)
        return list(map(int, lines)) if holds_numbers else lines

    def _require_trust(self, layer: str | None, what: str) -> None:
        if not self._code.trusted:
            raise untrusted(layer, what)


def _class_name(value: Any) -> str | None:
    """None for plain data, such as a model's outputs, one of which may be called `class_name`."""
    name = value.get("class_name") if type(value) is dict else None
    return name if type(name) is str else None


def _is_object(value: Any) -> bool:
    """Whether it is an instance of a class, or a named function. Keras's marks, such as `__tuple__`, are neither."""
    name = _class_name(value)
    return bool(name and not name.startswith("__"))


def _path_inside(layer: str | None, config: Any) -> str | None:
    """The path of an object with these settings inside `layer`. Only a layer adds its name, and not the model."""
    if not isinstance(config, dict):
        return layer
    if layer is None:
        return ""
    is_layer = "name" in config and ("dtype" in config or "layers" in config)
    return join(layer, str(config["name"])) if is_layer else layer
