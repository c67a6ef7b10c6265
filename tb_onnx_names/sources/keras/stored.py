"""Loads a Keras model from a file, or from the JSON that a run logged and a file of weights."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from tb_onnx_names.errors import ChoiceError, ExportError, listed
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.program import Loaded, Weights
from tb_onnx_names.runs.stored import Checkpoint, Stored
from tb_onnx_names.sources.keras import averages, by_attribute, by_layer, by_object, generations
from tb_onnx_names.sources.keras.binding import REMEDY, Binding, dtype_of
from tb_onnx_names.sources.keras.build import Built, build_hollow
from tb_onnx_names.sources.keras.builtin_code import only_computes
from tb_onnx_names.sources.keras.config import Config
from tb_onnx_names.sources.keras.files import KerasFile, reading
from tb_onnx_names.sources.keras.methods import note_signatures, only_method, trace_methods
from tb_onnx_names.sources.keras.optimizer_state import Array, optimizer_state
from tb_onnx_names.sources.keras.own_loader import OwnLoader
from tb_onnx_names.sources.keras.own_optimizer import declared_optimizer
from tb_onnx_names.sources.keras.parts import Part, Parts
from tb_onnx_names.sources.keras.patches.table import raise_if_about_versions
from tb_onnx_names.sources.keras.stored_config import read_config
from tb_onnx_names.sources.keras.trace import Traced, cause_of
from tb_onnx_names.sources.lazy_weights import LazyWeights
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.sources.seeded import variable_shapes

_BEYOND_KERAS = (
    "Keras's own loader would give these weights to the wrong layers, since the model was frozen in other places "
    "when it was saved. Their names decided."
)


def load(stored: Stored, options: Options, weights: bool, memory: Memory) -> Loaded:
    checkpoint = stored.checkpoint
    if weights and not options.untrained and checkpoint is None:
        raise ExportError(f"'{stored.label}' has no weights. Give a checkpoint with --weights, or pass --untrained.")
    with KerasFile(checkpoint, stored.roots) if checkpoint else nullcontext() as file:
        load = _Load(stored, file, options, memory)
        try:
            loaded = load.with_weights() if weights and not options.untrained else load.without_weights(weights)
        except BaseException:
            memory.release()
            raise
    if not load.is_reusable:
        memory.release()
    return loaded


class _Load:
    """One load of a stored model."""

    def __init__(self, stored: Stored, file: KerasFile | None, options: Options, memory: Memory) -> None:
        self._stored, self._file, self._options, self._memory = stored, file, options, memory
        self._config, self._training = read_config(stored, file, options)
        self._source = Source(
            kind=f"Keras {self._config.generation} model", checkpoint=None, untrained=options.untrained
        )
        self._holds_checkpoint = False
        """Whether the model took in something of this checkpoint, such as a vocabulary."""
        self.is_reusable = not _has_users_code(self._config)
        """Whether the model and its trace would serve another checkpoint."""

    def without_weights(self, seeded: bool) -> Loaded:
        """For a preview, or for `untrained`."""
        traced = self._traced(needs_vocabulary=False)
        if seeded:
            variable_shapes(traced.program)
            initial, names = self._built.variables.initial_value, traced.program.variables
            values = {op: partial(initial, variable, names[op].name) for op, variable in traced.variables.items()}
            return Loaded(traced.program, LazyWeights(values), self._source)
        # A preview tells of the choice that an export would ask for, and of no other fault of the weights.
        try:
            if not self._options.untrained and self._optimizer_state:
                self._averages(self._bound())
        except ChoiceError:
            raise
        except ExportError:
            self.is_reusable = False
        return Loaded(traced.program, {}, self._source)

    def with_weights(self) -> Loaded:
        checkpoint, file = self._stored.checkpoint, self._file
        assert checkpoint and file
        self._source["checkpoint"] = checkpoint.label
        own_loader = OwnLoader(self._config, checkpoint, self._stored.roots) if self._options.verify else None
        if not self._part.layer.built or self._part.is_own_method:  # A layer's first call makes its variables.
            self._traced(needs_vocabulary=True)
        binding = self._bound()
        averaged = self._averages(binding)
        optimizer = declared_optimizer(self._training, self._config.generation) if own_loader and averaged else None
        if own_loader and not binding.is_beyond_keras:
            own_loader.load(binding, optimizer)
        traced = self._traced(needs_vocabulary=True)
        with reading(file.label):
            file.check()
        loaded = Loaded(traced.program, _weights(traced, binding.arrays | averaged, binding.label), self._source)
        if binding.is_beyond_keras:
            return replace(loaded, reference=_BEYOND_KERAS)
        if own_loader is None:
            return loaded
        reference = own_loader.reference(traced, self._built.model)
        if averaged and optimizer is None:
            described = f"{reference.description}, on the weights beside the averages"
            reference = replace(reference, description=described, weights=_weights(traced, binding.arrays, file.label))
        return replace(loaded, reference=reference)

    @cached_property
    def _built(self) -> Built:
        checkpoint = self._stored.checkpoint
        trackable = checkpoint is not None and checkpoint.kind == "tf_checkpoint"
        key = self._config, trackable, self._options.input_signature
        return self._memory.model(key, lambda: _build(self._config, trackable, self._stored.label))

    @cached_property
    def _part(self) -> Part:
        parts = Parts(self._built.model)
        note_signatures(self._source, self._options.signature, parts.offered)
        return parts.chosen(self._options.signature)

    def _traced(self, needs_vocabulary: bool) -> Traced:
        part = self._part

        def trace() -> Traced:
            with self._built.variables.active():
                methods = trace_methods(
                    part,
                    self._options,
                    was_compiled=bool(self._training),
                    needs_vocabulary=needs_vocabulary,
                )
            return only_method(methods, part)

        arguments = self._built, self._options.signature, self._holds_checkpoint
        traced = self._memory.step("trace", arguments, trace)
        self.is_reusable &= not traced.has_tables
        return traced

    def _bound(self) -> Binding:
        assert self._stored.checkpoint and self._file
        binding = _bind(self._built, self._stored.checkpoint, self._file)
        self._holds_checkpoint = binding.changed_model
        self.is_reusable &= not binding.changed_model
        return binding

    @cached_property
    def _optimizer_state(self) -> list[Array]:
        """Empty where it is known to hold no averages."""
        if not (self._stored.checkpoint and self._file) or (self._training and not self._uses_averages):
            return []
        with reading(self._file.label):
            return optimizer_state(self._stored.checkpoint, self._file)

    @property
    def _uses_averages(self) -> bool:
        return '"use_ema": true' in self._training

    def _averages(self, binding: Binding) -> dict[int, Array]:
        """Those to export in place of the weights, if any."""
        wanted, found = self._options.averaged, None
        if self._optimizer_state:
            with reading(binding.label):
                found = averages.choose(binding, self._optimizer_state, self._uses_averages, wanted)
        if found and wanted is not None:
            self._source["averaged"] = wanted
        return found if found and wanted else {}


def _has_users_code(config: Config) -> bool:
    """Such code may read a global or a file, so it can trace differently the next time."""
    return not all(generations.is_builtin(each) or only_computes(each) for each in config.objects.values())


def _build(config: Config, trackable: bool, label: str) -> Built:
    try:
        return build_hollow(config, trackable)
    except ExportError:
        raise
    except Exception as error:
        raise_if_about_versions(error)
        raise ExportError(
            f"Keras {config.generation} cannot build the model of '{label}': {cause_of(error)}. If it uses code of "
            "your own, name its module with --import. Or log the model with tb_onnx_names.log_model."
        ) from error


def _bind(built: Built, checkpoint: Checkpoint, file: KerasFile) -> Binding:
    binding = Binding(built, checkpoint.label)
    with reading(checkpoint.label), built.variables.loading(binding.assign):
        is_hdf5 = checkpoint.kind.startswith("hdf5")
        if checkpoint.kind == "tf_checkpoint":
            by_object.bind(binding, checkpoint.path)
        else:
            layout = by_layer if is_hdf5 else by_attribute
            layout.bind(binding, file, check_names=not file.is_whole_model)
        if is_hdf5 or generations.generation_of(built.model) == 2:  # Elsewhere, a Keras 3 layer does that as it loads.
            binding.finalize()
    return binding


def _weights(traced: Traced, arrays: Mapping[int, Array], label: str) -> Weights:
    """`arrays` is by the key of each variable."""
    readers, missing = {}, []
    for op, variable in traced.variables.items():
        if generations.key_of(variable) in arrays:
            readers[op] = partial(np.asarray, arrays[generations.key_of(variable)], dtype_of(variable))
        else:
            missing.append(traced.program.variables[op].name)
    if missing:
        raise ExportError(
            f"'{label}' holds no value for {listed(missing)}. Keras saves only what a layer makes with add_weight as "
            f"it is built. {REMEDY}"
        )
    return LazyWeights(readers)
