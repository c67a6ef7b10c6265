"""Lets the installed Keras 3 build a model that another release saved, if no setting that it lacks matters."""

import inspect
from functools import cache

import keras

from tb_onnx_names.errors import ExportError

_UNUSED_AT = {
    "antialias": False,
    "is_stable": True,
    "lora_alpha": None,
    "oov_method": "floormod",
    "output_padding": None,
    "quantization_config": None,
    "ragged": False,
    "renorm": False,
    "salt": None,
    "sliding_window": None,
    "use_gate": False,
}
"""The settings that Keras has gained since 3.8, each with the value at which a layer computes what it did before."""

_ONLY_FOR_TRAINING = ("input_axes", "output_axes", "renorm_clipping", "renorm_momentum")


def drop_unknown(kind: type, settings: dict[str, object], called: str) -> None:
    """Takes out of a configuration the later settings that one of Keras's own classes does not know here."""
    if kind is keras.layers.RandomRotation:  # Keras 3.0 to 3.5 saved this. The layer does nothing at inference.
        settings.pop("value_range", None)
    for key in settings.keys() & {*_UNUSED_AT, *_ONLY_FOR_TRAINING}:
        if classes_that_take(kind, key):
            continue
        if key in _UNUSED_AT and settings[key] not in (None, _UNUSED_AT[key]):
            raise ExportError(
                f"{called} has the setting '{key}', which Keras {keras.__version__} does not know. Export it with the "
                "release of Keras that saved it, or a later one."
            )
        del settings[key]


@cache
def classes_that_take(kind: type, setting: str) -> list[type]:
    """Of a class and its bases, to which it hands on what it does not take itself. The most basic comes last."""
    with_constructor = [base for base in kind.__mro__ if "__init__" in vars(base)]
    return [base for base in with_constructor if setting in inspect.signature(vars(base)["__init__"]).parameters]
