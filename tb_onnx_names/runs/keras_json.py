"""Reads the layers out of a Keras 2 or 3 model's JSON, as data: nothing that it names is imported."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

LARGEST_JSON = 64 << 20
DEEPEST_NESTING = 100
Json = dict[str, Any]
"""A JSON object from a file, whose values may be anything."""
_SIZES = ("units", "filters", "kernel_size", "strides", "input_dim", "output_dim", "num_heads", "key_dim")


class Layer(NamedTuple):
    path: str
    type: str
    config: Json
    is_operation: bool
    """A plain operation of a Keras 3 model, such as `x + y`, is listed like a layer and has no scope."""


def parse(data: bytes | str) -> Json:
    """Raises ValueError unless the text describes a Keras object."""
    if len(data) > LARGEST_JSON:
        raise ValueError(f"its JSON has {len(data):,} bytes, and the limit is {LARGEST_JSON:,}")
    try:
        model = json.loads(data)
    except RecursionError as error:
        raise ValueError("its JSON is nested too deeply") from error
    if not _is_object(model):
        raise ValueError("its JSON is no Keras model")
    return dict(model)


def layers(model: Json, scope: str = "", depth: int = 0) -> Iterator[Layer]:
    """Yields each layer, followed by those of a nested model."""
    if depth > DEEPEST_NESTING:
        raise ValueError(f"its models are nested more than {DEEPEST_NESTING} deep")
    config = model["config"]
    entries = config.get("layers") if isinstance(config, dict) else config
    for entry in filter(_is_object, entries if isinstance(entries, list) else ()):
        own = entry["config"] if isinstance(entry["config"], dict) else {}
        path = f"{scope}{own.get('name') or entry.get('name') or entry['class_name']}"
        yield Layer(path, entry["class_name"], own, str(entry.get("module")).startswith("keras.src.ops"))
        yield from layers(entry, path + "/", depth + 1)


def named_layers(structure: object) -> list[str]:
    """The layers that a nest of `[layer, call, output]` references names, in order."""
    names, pending = [], [structure]
    while pending:
        match pending.pop():
            case [str(name), int(), int(), *_]:
                names.append(name)
            case list(items):
                pending += reversed(items)
            case dict(items):
                pending += reversed(items.values())
    return names


def architecture(model: Json) -> int | None:
    """Equal for a logged model and a stored copy of it, and different for other layers. None if it lists none."""
    described = tuple(
        (layer.path, layer.type.rpartition(">")[2], repr([_plain(layer.config.get(key)) for key in _SIZES]))
        for layer in layers(model)
        if layer.type != "InputLayer"  # a Sequential model gains one when it is built
    )
    return hash(described) if described else None


def _plain(value: object) -> object:
    """Keras writes a tuple as a list, or wraps it, depending on the format."""
    match value:
        case {"class_name": "__tuple__", "items": items} | {"class_name": "__tuple__", "config": items}:
            return items
    return value


def _is_object(value: object) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("class_name"), str)
        and isinstance(value.get("config"), dict | list)
    )
