"""The inputs that a model is called with, and the names and order of its inputs and outputs."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import tensorflow as tf

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import InputSpec
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer

Arguments = tuple[Any, ...]
"""The positional arguments of a call, each an `InputSpec` or a dict, list or tuple of them."""

FIRST_CALLS: WeakKeyDictionary[Any, Arguments] = WeakKeyDictionary()
"""What `Callback` saw each model called with."""


def leaves(structure: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf with its innermost key, in the order that the user wrote: `tf.nest` would sort a dict."""
    if hasattr(structure, "_asdict"):
        structure = structure._asdict()
    if isinstance(structure, Mapping):
        for key, item in structure.items():
            yield from leaves(item, str(key))
    elif isinstance(structure, list | tuple):
        for index, item in enumerate(structure):
            yield from leaves(item, f"{name}_{index}" if name and len(structure) > 1 else name)
    elif structure is not None:
        yield name, structure


def with_leaves(structure: Any, values: Iterator[Any]) -> Any:
    """The same structure, holding other leaves."""
    if hasattr(structure, "_asdict"):
        return type(structure)(*(with_leaves(item, values) for item in structure))
    if isinstance(structure, Mapping):
        return {key: with_leaves(item, values) for key, item in structure.items()}
    if isinstance(structure, list | tuple):
        items = [with_leaves(item, values) for item in structure]
        return tuple(items) if isinstance(structure, tuple) else items
    return None if structure is None else next(values)


def specs_in(arguments: Arguments) -> list[InputSpec]:
    return [leaf for _, leaf in leaves(arguments) if isinstance(leaf, InputSpec)]


def with_specs(arguments: Arguments, values: Iterator[Any]) -> Arguments:
    """Replaces each `InputSpec`. A function may also have been traced with plain values, which stay."""
    replaced = (next(values) if isinstance(leaf, InputSpec) else leaf for _, leaf in leaves(arguments))
    return with_leaves(arguments, replaced)


def specs_of(structure: Any, name: str, free_batch: bool = False) -> Any:
    """Describes tensors or their specs. Each is named by its key, or else after `name`."""

    def spec(key: str, tensor: Any) -> InputSpec:
        shape = None if tf.TensorShape(tensor.shape).rank is None else tuple(tensor.shape)
        return InputSpec(key, (None, *shape[1:]) if shape and free_batch else shape, tf.as_dtype(tensor.dtype).name)

    return with_leaves(structure, (spec(key, tensor) for key, tensor in leaves(structure, name)))


def output_names(model: Layer) -> list[str] | None:
    """The keys of a functional model's outputs, or the names of the layers that make them."""
    graph = _graph_of(model)
    return None if graph is None else [name for name, _ in _named(graph[1])]


def knows_types(model: Layer) -> bool:
    """Of its inputs, a subclassed model remembers only the shapes, unless it is of Keras 2 and was called here."""
    return bool(getattr(model, "_saved_model_arg_spec", None) or _graph_of(model) or model in FIRST_CALLS)


def model_arguments(model: Layer, signature: Arguments) -> Arguments:
    """The model's own inputs, as far as it knows them, with what `input_signature` says of them."""
    graph = _graph_of(model)
    is_inferred = graph is not None and _has_inferred_input(model, graph[0])
    if graph:
        specs = (specs_of(tensor, name, free_batch=is_inferred) for name, tensor in _named(graph[0]))
        own: Arguments = (with_leaves(graph[0], specs),)
    else:
        own = FIRST_CALLS.get(model) or _built_with(model)
    arguments = declared(own, signature, model.call, model.name, fixed=graph is not None and not is_inferred)
    specs = (replace(spec, shape=_with_batch(spec.shape)) for _, spec in leaves(arguments))
    return with_leaves(arguments, specs)


def declared(own: Arguments, signature: Arguments, call: Callable[..., Any], name: str, fixed: bool) -> Arguments:
    """Lays `signature` over `own`: by name, then in order. Unless the inputs are `fixed`, it may declare others."""
    ours, given = specs_in(own), specs_in(signature)
    names = {spec.name for spec in ours}
    by_name = {spec.name: spec for spec in given if spec.name in names}
    others = [spec for spec in given if spec.name not in names]
    is_nested = not all(isinstance(entry, InputSpec) for entry in signature)
    # A shape as typed on the command line has no dtype, and its name is meant to be that of an input.
    may_name = all(spec.dtype or not spec.name for spec in others) if fixed else not is_nested
    if ours and (not others or (len(given) == len(ours) and may_name)):
        rest = iter(others)
        return with_specs(own, (_merged(spec, by_name.get(spec.name) or next(rest, None)) for spec in ours))
    if fixed:
        raise ExportError(
            f"'{name}' has the inputs {listed(str(spec.name) for spec in ours)}, but input_signature (--shape) gives "
            f"{listed(spec.name or '?' for spec in others)}. Use those names, or give a TensorSpec for every input."
        )
    if not given:
        raise ExportError(
            f"'{name}' does not record the shapes of its inputs. Declare them with input_signature, or with --shape "
            "NAME=DIMS, such as --shape image=batch,28,28,1."
        )
    return _for_parameters(signature, call)


def parameters_of(call: Callable[..., Any]) -> list[inspect.Parameter]:
    positional = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = inspect.signature(call).parameters.values()
    return [p for p in parameters if p.kind in positional and p.name not in ("training", "mask") or _is_needed(p)]


def _is_needed(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD


def _for_parameters(signature: Arguments, call: Callable[..., Any]) -> Arguments:
    names = [parameter.name for parameter in parameters_of(call)]
    keys = [getattr(entry, "name", None) for entry in signature]
    if len(names) == 1 and len(signature) > 1:
        signature = (dict(zip(keys, signature, strict=True)) if all(keys) else list(signature),)
    elif sorted(map(str, keys)) == sorted(names[: len(keys)]):
        signature = tuple(signature[keys.index(name)] for name in names[: len(keys)])
    names += [f"input_{index}" for index in range(len(names), len(signature))]
    specs = (
        InputSpec(spec.name or key, spec.shape, spec.dtype or "float32")
        for name, entry in zip(names, signature, strict=False)
        for key, spec in leaves(entry, name)
    )
    return with_leaves(signature, specs)


def _merged(own: InputSpec, given: InputSpec | None) -> InputSpec:
    if given is None:
        return own
    if given.shape is None or own.shape is None:
        shape = own.shape if given.shape is None else given.shape
    elif len(given.shape) != len(own.shape):
        raise ExportError(
            f"The input '{own.name}' has the shape {own.shape}, so it cannot be given {given.shape}. Give one entry "
            "for each of its dimensions, the batch included."
        )
    else:
        shape = given.shape
    return InputSpec(given.name or own.name, shape, given.dtype or own.dtype)


def _with_batch(shape: Any) -> Any:
    return ("batch", *shape[1:]) if shape and shape[0] is None else shape


def _has_inferred_input(model: Layer, inputs: Any) -> bool:
    """A Sequential model without an Input makes one up, with the size of the first batch that it sees."""
    is_sequential = any(isinstance(model, package.Sequential) for package in generations.imported())
    is_made_up = all(re.fullmatch(r"input_layer(_\d+)?|.*_input", name) for name, _ in _named(inputs))
    return (
        is_sequential
        and is_made_up
        and not any(getattr(each, "stateful", False) for each in generations.all_layers(model))
    )


def _graph_of(model: Layer) -> tuple[Any, Any] | None:
    """The symbolic inputs and outputs of a functional or a built sequential model."""
    if generations.generation_of(model) == 3:
        graph = getattr(model, "_functional", None) or model
        return (graph._inputs_struct, graph._outputs_struct) if hasattr(graph, "_inputs_struct") else None
    return (model._nested_inputs, model._nested_outputs) if getattr(model, "_is_graph_network", False) else None


def _named(structure: Any) -> Iterator[tuple[str, Any]]:
    """A tensor in a list has the name of its layer, even where the list lies under a key."""
    if isinstance(structure, Mapping):
        for key, item in structure.items():
            yield from _named(item) if tf.nest.is_nested(item) else [(str(key), item)]
    elif isinstance(structure, Sequence):
        for item in structure:
            yield from _named(item)
    else:
        yield structure._keras_history[0].name, structure


def _built_with(model: Layer) -> Arguments:
    """What a subclassed model remembers of its first call."""
    names = [parameter.name for parameter in parameters_of(model.call)]
    if getattr(model, "_saved_model_arg_spec", None):
        specs, _ = model._saved_model_arg_spec
        return tuple(specs_of(spec, name, free_batch=True) for name, spec in zip(names, specs, strict=False))

    def spec(shape: Any) -> Any:
        if isinstance(shape, Mapping):
            return {key: spec(item) for key, item in shape.items()}
        if shape is None or all(isinstance(dim, int | None) for dim in shape):
            return None if shape is None else tf.TensorSpec(shape, model.dtype)
        return [spec(item) for item in shape]

    is_keras3 = generations.generation_of(model) == 3
    shapes = (model._build_shapes_dict or {}).values() if is_keras3 else filter(None, [model._build_input_shape])
    return tuple(specs_of(spec(shape), name, free_batch=True) for name, shape in zip(names, shapes, strict=False))
