"""Loads a Keras model from a file, or from the JSON that a run logged and a file of weights."""

import json
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.program import Loaded, Weights
from tb_onnx_names.runs.candidates import Boundary
from tb_onnx_names.runs.stored import Checkpoint, Stored
from tb_onnx_names.sources.keras import by_attribute, by_layer, by_object, generations
from tb_onnx_names.sources.keras.binding import REMEDY, Binding, dtype_of
from tb_onnx_names.sources.keras.build import Built
from tb_onnx_names.sources.keras.code import only_computes
from tb_onnx_names.sources.keras.config import Config, checked
from tb_onnx_names.sources.keras.files import KerasFile
from tb_onnx_names.sources.keras.inference import SEED
from tb_onnx_names.sources.keras.trace import Traced, cause_of, trace_model
from tb_onnx_names.sources.lazy_weights import LazyWeights
from tb_onnx_names.sources.seeded import variable_shapes


@dataclass(frozen=True, eq=False)
class _Known:
    """A model that holds no weights, and its trace."""

    key: tuple[Any, ...]
    built: Built
    traced: Traced


_recent: deque[_Known] = deque(maxlen=2)
"""Another checkpoint of one of these gets the same program, which the pipeline has converted already."""


def load(stored: Stored, options: Options, weights: bool) -> Loaded:
    checkpoint = stored.checkpoint
    reads = checkpoint if weights and not options.untrained else None
    if weights and not options.untrained and checkpoint is None:
        raise ExportError(f"'{stored.label}' has no weights. Give a checkpoint with --weights, or pass --untrained.")
    with KerasFile(checkpoint, stored.roots) if checkpoint else nullcontext() as file:
        config = _config(stored, file, options)
        trackable = checkpoint is not None and checkpoint.kind == "tf_checkpoint"
        key = config, options.input_signature, trackable
        known = next((each for each in _recent if each.key == key), None)
        if known:  # Until it is known that loading left it as it was.
            _recent.remove(known)
        built = known.built if known else _build(config, trackable, stored.label)
        traced = known.traced if known else None
        if not built.model.built:  # Its first call makes its variables.
            traced = _trace(built, options, needs_vocabulary=reads is not None)
        binding = _bind(built, reads, file) if reads and file else None
        is_changed = binding is not None and binding.changed_model
        if traced is None or is_changed:
            traced = _trace(built, options, needs_vocabulary=reads is not None)
        if not (is_changed or traced.has_tables or _has_live_code(config, options)):
            _recent.append(_Known(key, built, traced))
        if reads and file:
            with _reading(file.label):
                file.check()
    source = Source(
        kind=f"Keras {config.generation} model", checkpoint=reads.label if reads else None, untrained=options.untrained
    )
    return Loaded(traced.program, _weights(built, traced, binding) if weights else {}, source)


def _config(stored: Stored, file: KerasFile | None, options: Options) -> Config:
    checkpoint, folders = stored.checkpoint, stored.roots
    with _reading(file.label if file and _is_whole(checkpoint) else stored.label):
        if file and _is_whole(checkpoint):
            text, version = file.config()
            tree = json.loads(text)
        else:
            assert stored.graph is not None
            tree = json.loads(stored.graph.data)
            version = tree.get("keras_version", "3")
        if checkpoint:
            folders = (os.path.dirname(checkpoint.path), *folders)
        return checked(tree, 3 if version.startswith("3") else 2, options, folders, Boundary(stored.roots))


def _has_live_code(config: Config, options: Options) -> bool:
    """The caller may change a class in place between two exports, or a global that it reads, as notebooks do."""
    has_users = not all(generations.is_builtin(each) or only_computes(each) for each in config.objects.values())
    return bool(options.custom_objects) or (has_users and not options.imports)


def _is_whole(checkpoint: Checkpoint | None) -> bool:
    return checkpoint is not None and checkpoint.kind in ("keras", "hdf5_model")


def _build(config: Config, trackable: bool, label: str) -> Built:
    try:
        return Built(config, trackable)
    except ExportError:
        raise
    except Exception as error:
        raise ExportError(
            f"Keras {config.generation} cannot build the model of '{label}': {cause_of(error)}. If it uses code of "
            "your own, name its module with --import, or log the model with tb_onnx_names.log_model."
        ) from error


def _trace(built: Built, options: Options, needs_vocabulary: bool) -> Traced:
    with built.without_values():
        return trace_model(built.model, options.input_signature, needs_vocabulary=needs_vocabulary)


def _bind(built: Built, checkpoint: Checkpoint, file: KerasFile) -> Binding:
    binding = Binding(built, checkpoint.label)
    with _reading(checkpoint.label), built.without_values() as hooks:
        binding.watch(hooks)
        is_hdf5 = checkpoint.kind.startswith("hdf5")
        if checkpoint.kind == "tf_checkpoint":
            by_object.bind(binding, checkpoint.path)
        else:
            (by_layer if is_hdf5 else by_attribute).bind(binding, file, check_names=not _is_whole(checkpoint))
        if is_hdf5 or generations.generation_of(built.model) == 2:  # Elsewhere, a Keras 3 layer does that as it loads.
            binding.finalize()
    return binding


def _weights(built: Built, traced: Traced, binding: Binding | None) -> Weights:
    names = {op: variable.name for op, variable in traced.program.variables.items()}
    if binding is None:
        variable_shapes(traced.program)
        return LazyWeights({op: partial(built.initial_value, v, names[op]) for op, v in traced.variables.items()})
    # What reads a seed is refused later, with the reason.
    variables = {op: v for op, v in traced.variables.items() if v.name != SEED}
    if missing := [names[op] for op, v in variables.items() if generations.key_of(v) not in binding.arrays]:
        raise ExportError(
            f"{binding.label} holds no value for {listed(missing)}. Keras saves only what a layer makes with "
            f"add_weight as it is built. {REMEDY}"
        )
    arrays = binding.arrays
    return LazyWeights(
        {op: partial(np.asarray, arrays[generations.key_of(v)], dtype_of(v)) for op, v in variables.items()}
    )


@contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except ExportError:
        raise
    except Exception as error:  # json, zipfile, h5py and Keras raise a dozen unrelated types for damaged bytes.
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else cause_of(error)
        raise ExportError(
            f"'{label}' cannot be read as a Keras model or its weights ({cause}). Save it again, or choose another "
            "checkpoint with --weights."
        ) from error
