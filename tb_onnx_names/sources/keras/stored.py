"""Loads a Keras model from a file, or from the JSON that a run logged and a file of weights."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import numpy as np

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.program import Loaded, Weights
from tb_onnx_names.runs.candidates import Boundary
from tb_onnx_names.runs.stored import Checkpoint, Stored
from tb_onnx_names.sources.keras import by_attribute, by_layer, by_object, generations
from tb_onnx_names.sources.keras.binding import REMEDY, Binding, dtype_of
from tb_onnx_names.sources.keras.build import Built, build_hollow
from tb_onnx_names.sources.keras.code import only_computes
from tb_onnx_names.sources.keras.config import Config, checked
from tb_onnx_names.sources.keras.files import KerasFile
from tb_onnx_names.sources.keras.inference import SEED
from tb_onnx_names.sources.keras.patches.table import raise_if_about_versions
from tb_onnx_names.sources.keras.trace import Traced, cause_of, trace_model
from tb_onnx_names.sources.lazy_weights import LazyWeights
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.sources.seeded import variable_shapes


def load(stored: Stored, options: Options, weights: bool, memory: Memory) -> Loaded:
    checkpoint = stored.checkpoint
    if weights and not options.untrained and checkpoint is None:
        raise ExportError(f"'{stored.label}' has no weights. Give a checkpoint with --weights, or pass --untrained.")
    read_from = checkpoint if weights and not options.untrained else None
    with KerasFile(checkpoint, stored.roots) if checkpoint else nullcontext() as file:
        config = _config(stored, file, options)
        trackable = checkpoint is not None and checkpoint.kind == "tf_checkpoint"
        built = memory.model(
            (config, trackable, options.input_signature), lambda: _build(config, trackable, stored.label)
        )
        trace = partial(_trace, built, options, needs_vocabulary=read_from is not None)
        is_reusable = False
        try:
            if not built.model.built:  # Its first call makes its variables.
                memory.step("trace", built, trace)
            binding = _bind(built, read_from, file) if read_from and file else None
            holds_checkpoint = binding is not None and binding.changed_model
            traced = trace() if holds_checkpoint else memory.step("trace", built, trace)
            is_reusable = not (holds_checkpoint or traced.has_tables or _has_users_code(config))
        finally:
            if not is_reusable:
                memory.release()
        if read_from and file:
            with _reading(file.label):
                file.check()
    label = read_from.label if read_from else None
    source = Source(kind=f"Keras {config.generation} model", checkpoint=label, untrained=options.untrained)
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


def _has_users_code(config: Config) -> bool:
    """Such code may read a global or a file, so it can trace differently the next time."""
    return not all(generations.is_builtin(each) or only_computes(each) for each in config.objects.values())


def _is_whole(checkpoint: Checkpoint | None) -> bool:
    return checkpoint is not None and checkpoint.kind in ("keras", "hdf5_model")


def _build(config: Config, trackable: bool, label: str) -> Built:
    try:
        return build_hollow(config, trackable)
    except ExportError:
        raise
    except Exception as error:
        raise_if_about_versions(error)
        raise ExportError(
            f"Keras {config.generation} cannot build the model of '{label}': {cause_of(error)}. If it uses code of "
            "your own, name its module with --import, or log the model with tb_onnx_names.log_model."
        ) from error


def _trace(built: Built, options: Options, needs_vocabulary: bool) -> Traced:
    with built.variables.active():
        return trace_model(built.model, options.input_signature, needs_vocabulary=needs_vocabulary)


def _bind(built: Built, checkpoint: Checkpoint, file: KerasFile) -> Binding:
    binding = Binding(built, checkpoint.label)
    with _reading(checkpoint.label), built.variables.loading(binding.assign):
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
        return LazyWeights(
            {op: partial(built.variables.initial_value, v, names[op]) for op, v in traced.variables.items()}
        )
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
        raise_if_about_versions(error)
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else cause_of(error)
        raise ExportError(
            f"'{label}' cannot be read as a Keras model or its weights ({cause}). Save it again, or choose another "
            "checkpoint with --weights."
        ) from error
