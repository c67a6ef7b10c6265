"""What a Keras model knows of its own inputs and outputs."""

import dis
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import tensorflow as tf

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import InputSpec
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.arguments import Arguments, Given, Parameters, declared, name_for
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.first_call import FIRST_CALLS
from tb_onnx_names.sources.keras.patches.first_layer import first_layer
from tb_onnx_names.sources.keras.structures import Nest, leaves, specs_in, specs_of, with_leaves, with_specs


def output_names(model: Layer) -> list[str] | None:
    """The keys of a functional model's outputs, or the names of the layers that make them."""
    graph = generations.symbolic_ports(model)
    return None if graph is None else [name for name, _ in _named(graph.outputs)]


def model_arguments(model: Layer, signature: Sequence[Nest], was_compiled: bool) -> Arguments:
    """The model's own inputs, as far as it knows them, with what `input_signature` says of them."""
    parameters, fixed = Parameters(model.call), False
    if graph := generations.symbolic_ports(model):
        fixed = not _has_made_up_input(model, graph.inputs)
        specs = (specs_of(tensor, name, free_batch=not fixed) for name, tensor in _named(graph.inputs))
        own = parameters.given([with_leaves(graph.inputs, specs)], {})
    elif call := FIRST_CALLS.get(model) or generations.recorded_call(model):
        own = _from_call(parameters.given(*call))
    else:
        own = _from_shapes(model, parameters)
        # `fit` calls a model with one argument.
        if own and not signature and not (was_compiled and _trains_as_keras_does(model)):
            _refuse_unrecorded(model, parameters, own)
    arguments = parameters.arguments(declared(own, signature, parameters, model.name, fixed=fixed))
    return with_specs(arguments, map(_with_named_batch, specs_in(arguments)))


def method_arguments(model: Layer, name: str, signature: Sequence[Nest]) -> Arguments:
    """The inputs of another method than `call`. Keras records nothing of those."""
    method = getattr(model, name)
    code = getattr(method, "python_function", method)
    parameters = Parameters(code)
    required = [key for key, each in parameters.named.items() if each.default is each.empty and key != "training"]
    own: Given = {}
    if its_signature := getattr(method, "input_signature", None):
        given = parameters.given(its_signature, {})
        own = {key: specs_of(value, getattr(value, "name", None) or name_for(key)) for key, value in given.items()}
    elif not signature and len(required) == 1:
        own = _from_first_layer(code, required[0])
    if not own and not signature:
        takes = required or [key for key in parameters.named if key != "training"]
        what = listed(takes) if takes else "each input that it reads"
        example = takes[0] if takes else "NAME"
        raise ExportError(
            f"The method '{name}' of '{model.name}' does not record the shapes of its inputs. Declare {what} with "
            f"input_signature, or with --shape, such as --shape {example}=batch,10."
        )
    given = declared(own, signature, parameters, name, fixed=bool(its_signature))
    if missing := [key for key in required if key not in given]:
        raise ExportError(
            f"The method '{name}' of '{model.name}' also takes {listed(missing)}. Declare that too with "
            f"input_signature, or as in --shape {missing[0]}=batch,10, or {missing[0]}=:int32 for one number."
        )
    if "training" in parameters.named:
        given.setdefault("training", False)
    arguments = parameters.arguments(given)
    return with_specs(arguments, map(_with_named_batch, specs_in(arguments)))


def _from_first_layer(method: Callable[[object], object], parameter: str) -> Given:
    """`encode(x)` takes what the encoder takes, if all that it does at first is to call the encoder on `x`."""
    layer = first_layer(method)
    if layer is None:
        return {}
    try:
        positional, keywords = model_arguments(layer, (), was_compiled=True)
    except ExportError:
        return {}
    if len(positional) != 1 or keywords:
        return {}
    (taken,) = positional
    return {parameter: replace(taken, name=parameter) if isinstance(taken, InputSpec) else taken}


def _from_call(given: Given) -> Given:
    """Only the arguments that were tensors. The first call may have been one of training, with other settings."""
    own = {}
    for key, value in given.items():
        specs = [leaf for _, leaf in leaves(value)]
        if key != "training" and specs and all(isinstance(spec, tf.TensorSpec) for spec in specs):
            own[key] = specs_of(value, name_for(key), free_batch=True)
    return own


def _from_shapes(model: Layer, parameters: Parameters) -> Given:
    """Keras keeps no types with the shapes that a model was built for."""
    own: Given = {}
    for position, (key, shapes) in enumerate(generations.built_shapes(model).items()):
        name = key.removesuffix("_shape")
        if name not in parameters.named:  # It is a parameter of `build`, such as `input_shape`.
            name = parameters.in_order[position].name if position < len(parameters.in_order) else ""
        if name and shapes is not None:
            nest = _untyped(shapes)
            own[name] = with_leaves(nest, (replace(spec, name=key) for key, spec in leaves(nest, name)))
    return own


def _untyped(shapes: Nest) -> Nest:
    if isinstance(shapes, Mapping):
        return {key: _untyped(item) for key, item in shapes.items()}
    if shapes is None:
        return None
    if not isinstance(shapes, list | tuple | tf.TensorShape):
        raise ExportError(f"The model's build_config holds {shapes!r}, which is no shape. Save the model again.")
    if all(isinstance(dim, int | None) for dim in shapes):
        return InputSpec(None, (None, *shapes[1:]) if len(shapes) else ())
    return [_untyped(item) for item in shapes]


def _refuse_unrecorded(model: Layer, parameters: Parameters, own: Given) -> None:
    """Keras records only the first argument, or those that `build` takes. Any other may have been given as well."""
    unknown = []
    for name, parameter in parameters.named.items():
        is_open = parameter.default is None and name not in own and name != "training"
        if is_open and _reads(type(model).call, name):
            unknown.append(name)
    if unknown:
        known = listed(str(spec.name) for spec in specs_in(own))
        raise ExportError(
            f"Keras does not record whether '{model.name}' was called with {listed(unknown)}. Declare its inputs with "
            f"input_signature, or with --shape: {known} alone, or with {listed(unknown)}."
        )


def _reads(call: object, name: str) -> bool:
    """Whether the user's code ever looks at one of its parameters."""
    code = getattr(inspect.unwrap(call), "__code__", None)  # type: ignore[arg-type]
    if code is None or generations.is_builtin(call):
        return False
    loads = [step.argval for step in dis.get_instructions(code) if "LOAD_FAST" in step.opname]
    return name in code.co_cellvars or name in tf.nest.flatten(loads)


def _trains_as_keras_does(model: Layer) -> bool:
    return generations.is_builtin(getattr(type(model), "train_step", None))


def _with_named_batch(spec: InputSpec) -> InputSpec:
    if spec.shape and spec.shape[0] is None:
        return replace(spec, shape=("batch", *spec.shape[1:]))
    return spec


def _has_made_up_input(model: Layer, inputs: Nest) -> bool:
    """A Sequential model without an Input makes one up, with the size of the first batch that it sees."""
    is_sequential = any(isinstance(model, package.Sequential) for package in generations.imported())
    is_made_up = all(re.fullmatch(r"input_layer(_\d+)?|.*_input", name) for name, _ in _named(inputs))
    is_stateful = any(getattr(each, "stateful", False) for each in generations.all_layers(model))
    return is_sequential and is_made_up and not is_stateful


def _named(tensors: Nest) -> Iterator[tuple[str, object]]:
    """A tensor in a list has the name of its layer, even where the list lies under a key."""
    if isinstance(tensors, Mapping):
        for key, item in tensors.items():
            if tf.nest.is_nested(item):
                yield from _named(item)
            else:
                yield str(key), item
    elif isinstance(tensors, Sequence):
        for item in tensors:
            yield from _named(item)
    else:
        yield generations.maker_of(tensors).name, tensors
