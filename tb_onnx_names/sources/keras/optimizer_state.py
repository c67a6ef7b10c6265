"""Finds the variables of the optimizer that was saved beside a model, in each kind of file."""

import re
from typing import Any

import numpy as np

from tb_onnx_names.runs.stored import Checkpoint
from tb_onnx_names.sources.keras.by_layer import listed_in
from tb_onnx_names.sources.keras.by_object import CheckpointTensor
from tb_onnx_names.sources.keras.files import KerasFile
from tb_onnx_names.sources.tf_checkpoint import Reader

Array = Any
"""Anything that NumPy can read."""

_PLACES = ("optimizer/inner_optimizer/vars", "optimizer/_optimizer/vars", "optimizer/vars")
"""The first two are for an optimizer that scales its loss."""
_IN_A_CHECKPOINT = re.compile(r"(.*)/_variables/(\d+)/\.ATTRIBUTES/VARIABLE_VALUE")


def optimizer_state(checkpoint: Checkpoint, file: KerasFile) -> list[Array]:
    """The stored values of the optimizer's variables, in its own order. None of them is read yet."""
    if checkpoint.kind == "tf_checkpoint":
        return _in_checkpoint(checkpoint)
    if checkpoint.kind.startswith("hdf5"):
        group = file.roots[0].group("optimizer_weights")
        return [group.array(name) for name in listed_in(group, "weight_names")] if group else []
    for place in _PLACES:
        groups = [group for root in file.roots if (group := root.group(place))]
        arrays = {int(name): group.array(name) for group in groups for name in group.names() if name.isdecimal()}
        if arrays:
            return [arrays[position] for position in sorted(arrays)]
    return []


def _in_checkpoint(checkpoint: Checkpoint) -> list[Array]:
    reader = Reader(checkpoint.path)
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    found = sorted((match[1], int(match[2]), key) for key in shapes if (match := _IN_A_CHECKPOINT.fullmatch(key)))
    if len({optimizer for optimizer, _, _ in found}) != 1:
        return []
    # The step is stored under a name of its own.
    keys = [key for key in shapes if key.startswith(f"{found[0][0]}/_iterations/")] + [key for _, _, key in found]
    return [
        CheckpointTensor(tuple(shapes[key]), np.dtype(dtypes[key].as_numpy_dtype), reader, key, checkpoint.label)
        for key in keys
    ]
