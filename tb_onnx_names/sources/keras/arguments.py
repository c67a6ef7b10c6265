"""Decides which parameter of a model or function each declared input goes to."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import Parameter
from typing import NamedTuple

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import InputSpec
from tb_onnx_names.program.port_forms import INTEGER_TYPES
from tb_onnx_names.sources.keras.structures import Nest, leaves, specs_in, with_distinct_names, with_leaves, with_specs

Given = dict[str | int, Nest]
"""What a call is given, by parameter. A number stands for that position, where `*args` takes it."""


class Arguments(NamedTuple):
    """Of one call. Their leaves are `InputSpec`s, which have no type where it is not known yet."""

    positional: tuple[Nest, ...]
    keywords: dict[str, Nest]


class Parameters:
    """Those of the code that is exported."""

    def __init__(self, call: Callable[..., object]) -> None:
        every = inspect.signature(call).parameters.values()
        self.named = {each.name: each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
        self.in_order = [each for each in self.named.values() if each.kind != each.KEYWORD_ONLY]
        kinds = {each.kind for each in every}
        self.takes_only_keywords = not self.in_order and Parameter.VAR_POSITIONAL not in kinds
        self.takes_any_keyword = Parameter.VAR_KEYWORD in kinds

    def given(self, positional: Sequence[Nest], keywords: dict[str, Nest]) -> Given:
        names: list[str | int] = [each.name for each in self.in_order]
        names += range(len(names), len(positional))
        given: Given = dict(zip(names, positional, strict=False))
        given.update(keywords.items())
        return given

    def arguments(self, given: Given) -> Arguments:
        """By position as far as none is left out, since Keras wants a layer's first argument so."""
        left, positional = with_distinct_names(given), []
        places: list[str | int] = [each.name for each in self.in_order]
        places += [key for key in given if isinstance(key, int)]
        for key in places:
            if key not in left:
                break
            positional.append(left.pop(key))
        keywords = {name: left.pop(name) for name in self.named if name in left}
        return Arguments(tuple(positional), keywords | {str(key): value for key, value in left.items()})

    def takes(self, entry: Nest) -> bool:
        """Whether an entry of `input_signature` has the name of a parameter."""
        return isinstance(entry, InputSpec) and entry.name in self.named


def name_for(key: str | int) -> str:
    """The name of an input that has none but its parameter's."""
    return key if isinstance(key, str) else f"input_{key}"


def declared(own: Given, signature: Sequence[Nest], parameters: Parameters, name: str, *, fixed: bool) -> Given:
    """Lays the option `input_signature` over the inputs that the code is known to take.

    Unless those are `fixed`, it may add to them or declare others. `name` is the model's, for messages.
    """
    own = with_distinct_names(own)
    own_specs = specs_in(own)
    own_names = {spec.name for spec in own_specs}
    added: Given = {}
    for entry in signature:
        is_new = parameters.takes(entry) and entry.name not in own_names and not specs_in(own.get(entry.name))
        if is_new and not fixed:
            added[entry.name] = entry
    rest = [entry for entry in signature if entry not in added.values()]
    if own_specs and (merged := _laid_over(own, rest, fixed)):
        return merged | added
    if fixed:
        strangers = [spec.name for spec in specs_in(signature) if spec.name and spec.name not in own_names]
        gives = listed(strangers) or f"{len(specs_in(signature))}, and not each with a name"
        raise ExportError(
            f"'{name}' has the inputs {listed(str(spec.name) for spec in own_specs)}, but input_signature (--shape) "
            f"gives {gives}. Use the model's names, or give one TensorSpec for each of its inputs."
        )
    if not specs_in(signature):
        raise ExportError(
            f"'{name}' does not record the shapes of its inputs. Declare them with input_signature, or with --shape "
            "NAME=DIMS, such as --shape image=batch,28,28,1."
        )
    plain_values = {key: value for key, value in own.items() if not specs_in(value)}
    return plain_values | _distributed(signature, parameters, name)


def _laid_over(own: Given, entries: Sequence[Nest], fixed: bool) -> Given | None:
    """An entry belongs to the input or parameter of its name. Others go in order, if every input has an entry.

    None if the entries describe other inputs than these.
    """
    own_specs, specs = specs_in(own), specs_in(entries)
    inputs = {spec.name: spec.name for spec in own_specs}
    of_parameter = {key: value.name for key, value in own.items() if isinstance(value, InputSpec)}
    by_input: dict[str | None, InputSpec] = {}
    others = []
    for spec in specs:
        # A shape as typed on the command line has no type, and its name is meant to be that of an input.
        may_rename = not fixed or spec.dtype is not None
        if target := inputs.get(spec.name) or (may_rename and of_parameter.get(spec.name or "")):
            by_input[target] = spec
        else:
            others.append(spec)
    if others:
        if len(specs) != len(own_specs):
            return None
        if fixed and any(spec.name and not spec.dtype for spec in others):
            return None
        if not fixed and not all(isinstance(entry, InputSpec) for entry in entries):  # A nest brings its own structure.
            return None
    in_order = iter(others)
    merged = (_merged(spec, by_input.get(spec.name) or next(in_order, None), fixed) for spec in own_specs)
    return with_specs(own, merged)


def _distributed(signature: Sequence[Nest], parameters: Parameters, name: str) -> Given:
    """An entry goes to the parameter of its name. The others fill the remaining parameters, or share the only one."""
    given: Given = {entry.name: entry for entry in signature if parameters.takes(entry)}
    rest = [entry for entry in signature if not parameters.takes(entry)]
    if rest and parameters.takes_only_keywords:
        return given | _by_keyword(rest, parameters, name)
    for_inputs = [each for each in parameters.in_order if each.name != "training" and not _is_keras_mask(each)]
    free = [each for each in for_inputs if each.name not in given]
    required = [each for each in for_inputs if each.default is each.empty]
    takes_one = len(for_inputs) == 1 or len(required) == 1
    if takes_one and len(rest) > len(free):
        first = for_inputs[0].name
        shared = [entry for entry in signature if entry in rest or entry == given.get(first)]
        keys = [getattr(entry, "name", None) for entry in shared]
        given[first] = dict(zip(keys, shared, strict=True)) if all(keys) else shared
    else:
        for entry, parameter in zip(rest, free, strict=False):
            if getattr(entry, "name", None) and parameter.default is not parameter.empty and len(rest) < len(free):
                optional = listed(each.name for each in free if each.default is not each.empty)
                raise ExportError(
                    f"'{name}' has no parameter '{entry.name}', so that input could be any of {optional}. Declare "
                    "it under its parameter's name, and give it another with --rename."
                )
            given[parameter.name] = entry
        # What is left over goes to `*args`.
        given.update(enumerate(rest[len(free) :], len(parameters.in_order)))
    return {key: _named(entry, name_for(key)) for key, entry in given.items()}


def _by_keyword(entries: Sequence[Nest], parameters: Parameters, name: str) -> Given:
    """For code that takes nothing by position, such as `def score(self, **features)`."""
    keywords = [getattr(entry, "name", None) for entry in entries]
    if not parameters.takes_any_keyword or not all(keywords):
        known = f", which are {listed(parameters.named)}" if parameters.named else ""
        raise ExportError(
            f"'{name}' takes its inputs only by keyword. Declare each under the name of its keyword{known}, such as "
            f"--shape {next(iter(parameters.named), 'KEYWORD')}=batch,10."
        )
    return {str(keyword): entry for keyword, entry in zip(keywords, entries, strict=True)}


def _is_keras_mask(parameter: Parameter) -> bool:
    """Keras fills it in by itself."""
    return parameter.name == "mask" and parameter.default is not parameter.empty


def _named(entry: Nest, name: str) -> Nest:
    return with_leaves(entry, (replace(spec, name=spec.name or key) for key, spec in leaves(entry, name)))


def _merged(own: InputSpec, given: InputSpec | None, fixed: bool) -> InputSpec:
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
    # Code that declares its type is traced on it. The file casts other integers to that.
    is_cast = fixed and own.dtype and given.dtype in INTEGER_TYPES
    return InputSpec(given.name or own.name, shape, own.dtype if is_cast else given.dtype or own.dtype)
