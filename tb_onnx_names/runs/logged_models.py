"""Where `log_model` and `Callback` put a model in a run, and what can be told of it without TensorFlow.

The first model of a step is the folder `onnx_names/<step>`. Any other model of that step is `onnx_names/<step>-<name>`.
"""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from tb_onnx_names.runs import events, files
from tb_onnx_names.runs.stored import Stamp

LOGGED_MODELS = "onnx_names"
MODEL_FILE = "model.json"
DIGEST_FILE = "layers.sha256"
"""Of a Keras model that lists its layers: `digests.of_keras` of its JSON, to compare with what a training logs."""
_STEP_FOLDER = re.compile(r"(?<![^/])([0-9]+)(-[^/]*)?$")


class Summary(NamedTuple):
    name: str
    ports: str
    """The types and shapes of its inputs and outputs, in a form that is only good for comparing."""


def step_of(folder_name: str) -> int | None:
    found = _STEP_FOLDER.match(folder_name)
    return int(found[1]) if found else None


def without_name(label: str) -> str:
    """`onnx_names/5` for `onnx_names/5-critic`."""
    return _STEP_FOLDER.sub(r"\1", label)


def folder_names(step: int, model_name: str) -> Iterator[str]:
    """What a model's folder may be called, the best first. Only `model.json` tells whose a folder is."""
    named = f"{step}-" + re.sub(r"[^a-z0-9_-]", "_", model_name.lower())[:60]
    yield from (str(step), named)
    for number in count(2):
        yield f"{named}-{number}"


def summary(model_file: Stamp) -> Summary:
    """Raises ValueError if the file is damaged. The rest of it is checked when it is exported."""
    match json.loads(files.read(model_file, events.LARGEST_GRAPH)):
        case {"name": str(name), "inputs": list(inputs), "outputs": list(outputs)}:
            return Summary(name, repr([_type_and_shape(port) for port in inputs + outputs]))
    return Summary("", "")


def keras_digest(folder: str) -> str | None:
    file = files.stamp(files.join(folder, DIGEST_FILE))
    return files.read(file, file.size).decode("ascii", "replace") if file and file.size == 64 else None


def _type_and_shape(port: object) -> object:
    match port:
        case {"tensor": [_, dtype, shape]}:
            return dtype, shape
    return None
