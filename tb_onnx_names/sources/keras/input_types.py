"""Finds the types of inputs that nobody declared or recorded: from evidence, or because no other type would differ."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import Dim
from tb_onnx_names.program import execute
from tb_onnx_names.program.edit import readers
from tb_onnx_names.program.examples import examples
from tb_onnx_names.program.likeness import is_alike
from tb_onnx_names.program.program import Op, Program
from tb_onnx_names.program.refusals import refuse_marked, refuse_unsafe
from tb_onnx_names.sources.keras.arguments import Arguments
from tb_onnx_names.sources.keras.structures import specs_in, with_types
from tb_onnx_names.sources.keras.trace import CannotTrace, Traced
from tb_onnx_names.sources.seeded import seeded_weights

Trace = Callable[..., Traced]
"""Traces the model on the `Arguments` given. Takes `autograph`, to try just that way."""

_TAKEN_BY = {"StringLookup": "string", "TextVectorization": "string", "IntegerLookup": "int64", "Embedding": "int32"}
_HASHING = ("Hashing", "HashedCrossing")
_RESHAPING = {"Identity", "Reshape", "ExpandDims", "Squeeze", "Transpose"}
_SLICING = {"StridedSlice", "Slice", "Split", "SplitV", "Unpack"}
_MOST_PROBES = 8
"""How many inputs are tried as bytes one by one, where the model does not take them all so."""


def trace_typed(trace: Trace, arguments: Arguments, usual: str) -> Traced:
    """Traces with a type for every input. `usual` is the float type that the model computes in."""
    unknown = [str(spec.name) for spec in specs_in(arguments) if spec.dtype is None]
    if not unknown:
        return _on_declared_types(trace, arguments, usual)
    traced = _first_that_traces(trace, arguments, unknown, usual)
    if evident := _evident_types(traced.program, unknown):
        traced = trace(with_types(traced.arguments, evident))
    assumed = [spec for spec in specs_in(traced.arguments) if spec.name in unknown and spec.name not in evident]
    _refuse_if_bytes_differ(trace, traced, [str(spec.name) for spec in assumed if spec.dtype != "string"])
    return traced


def _on_declared_types(trace: Trace, arguments: Arguments, usual: str) -> Traced:
    """Code that cannot take the declared bytes or int64 is traced on floats or int32, and the file casts."""
    try:
        return trace(arguments)
    except CannotTrace:
        specs = specs_in(arguments)
        as_floats = {str(spec.name): usual for spec in specs if spec.dtype in ("uint8", "int8", "uint16", "int16")}
        as_int32 = {str(spec.name): "int32" for spec in specs if spec.dtype == "int64"}
        trials = [types for types in (as_floats, as_int32) if types]
        if len(trials) == 2:
            trials.append(as_floats | as_int32)
        for types in trials:
            with suppress(CannotTrace):
                return trace(with_types(arguments, types))
        raise


def _first_that_traces(trace: Trace, arguments: Arguments, unknown: list[str], usual: str) -> Traced:
    """Code that gathers with an input, or looks it up in a table, cannot be traced on floats."""
    try:
        return trace(with_types(arguments, dict.fromkeys(unknown, usual)))
    except CannotTrace as error:
        for dtype in "int32", "int64", "string":
            with suppress(CannotTrace):
                return trace(with_types(arguments, dict.fromkeys(unknown, dtype)))
        raise ExportError(
            f"{error} The type of {listed(unknown)} is not recorded. Declare it as in --shape NAME=DIMS:int32."
        ) from error


def _evident_types(program: Program, unknown: Collection[str]) -> dict[str, str]:
    """The type that a lookup or an embedding wants of an input that goes into it. Keras would take floats too."""
    read_by, evident = readers(program.ops), {}
    for port in program.inputs:
        if port.name not in unknown:
            continue
        uses = list(_uses(port.tensor.name, read_by, program.scope_types))
        of_whole = {use.taken_for for use in uses if use.is_whole}
        every = {use.taken_for for use in uses}
        if "string" in every:
            evident[port.name] = "string"
        # A column of ids may lie among columns of floats, which hold small numbers exactly but not large ones.
        elif "int64" in of_whole or ("int64" in every and every <= {"int64", "int32"}):
            evident[port.name] = "int64"
        elif "int32" in of_whole:
            evident[port.name] = "int32"
        elif "hashed" in of_whole or every == {"hashed"}:
            why = "it is hashed, so it may be text or integers"
            raise _ask_for_type([port.name], why, port.dims, "int64", "string")
        elif any(use.is_rounded and use.taken_for != "number" for use in uses):
            why = "mixed precision would round it as a float, before it is used as an integer"
            raise _ask_for_type([port.name], why, port.dims, "int32", port.tensor.dtype.name)
    return evident


class _Use(NamedTuple):
    """One op that computes with an input."""

    taken_for: str
    """The type that a layer wants, or else "hashed", "integer" or "number"."""
    is_whole: bool
    """Whether it reads all of the input, and not a slice."""
    is_rounded: bool
    """Whether the input was cast to a float of 16 bits before."""


def _uses(tensor: str, read_by: Mapping[str, Sequence[Op]], scope_types: Mapping[str, str]) -> Iterator[_Use]:
    """Looks through the ops that only reshape an input, slice it or cast it to another float type."""
    pending = [(tensor, True, False)]
    while pending:
        tensor, is_whole, is_rounded = pending.pop()
        for op in read_by.get(tensor, ()):
            layer_class = scope_types.get(op.scope, "")
            cast_to = op.outputs[0].dtype if op.type == "Cast" else None
            if layer_class in _TAKEN_BY:
                yield _Use(_TAKEN_BY[layer_class], is_whole, is_rounded)
            elif layer_class in _HASHING:
                yield _Use("hashed", is_whole, is_rounded)
            elif op.type in _RESHAPING:
                pending += [(each.name, is_whole, is_rounded) for each in op.outputs]
            elif op.type in _SLICING:
                pending += [(each.name, False, is_rounded) for each in op.outputs]
            elif cast_to is not None and cast_to.is_floating:
                pending.append((op.outputs[0].name, is_whole, is_rounded or cast_to.size == 2))
            elif cast_to is not None and cast_to.is_integer:
                yield _Use("integer", is_whole, is_rounded)
            elif op.type != "Shape":
                yield _Use("number", is_whole, is_rounded)


def _ask_for_type(names: list[str], why: str, shape: Sequence[Dim] | None, one: str, other: str) -> ExportError:
    """`shape` is that of the first input. `one` and `other` are the types that it may have."""
    example = f"--shape {names[0]}=" + ",".join(str(dim or "?") for dim in shape or ())
    return ExportError(
        f"The type of {listed(names)} is not recorded, and {why}. Declare it with input_signature, or as in "
        f"{example}:{one} or {example}:{other}."
    )


def _refuse_if_bytes_differ(trace: Trace, traced: Traced, assumed: list[str]) -> None:
    """Some code goes by an input's type, as `tf.image.convert_image_dtype` does. Tracing it on bytes shows that."""
    if not assumed:
        return
    trials = [assumed]
    if len(assumed) > 1:
        trials += [[name] for name in assumed[:_MOST_PROBES]]
    for names in trials:
        try:
            other = trace(with_types(traced.arguments, dict.fromkeys(names, "uint8")), autograph=traced.autograph)
        except ExportError:
            continue
        if _differ(traced.program, other.program):
            spec = next(spec for spec in specs_in(traced.arguments) if spec.name == names[0])
            why = f"'{traced.program.name}' computes something else for uint8 than for {spec.dtype}"
            raise _ask_for_type(names, why, spec.shape, "uint8", str(spec.dtype))
        if names is assumed:
            return


def _differ(program: Program, on_bytes: Program) -> bool:
    """Keras takes other ways to the same result for integers, so unlike ops are settled by running both."""
    if is_alike(program, on_bytes, but_for_types=True):
        return False
    with suppress(ExportError):
        for each in program, on_bytes:
            refuse_unsafe(each.ops)
            refuse_marked(each.ops)
        for feeds in islice(examples(on_bytes), 12):
            # Large values would overflow as bytes, where the user would not have used any.
            small = {name: values % 4 + 1 if values.dtype == np.uint8 else values for name, values in feeds.items()}
            with suppress(tf.errors.OpError):
                pairs = zip(_results(program, small), _results(on_bytes, small), strict=False)
                return not all(_is_close(one, other) for one, other in pairs)
    return True


def _results(program: Program, feeds: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    return execute.run(program, feeds, seeded_weights(program), [port.tensor.name for port in program.outputs])


def _is_close(one: np.ndarray, other: np.ndarray) -> bool:
    if one.shape != other.shape or one.dtype == object:
        return np.array_equal(one, other)
    return np.allclose(one, other, rtol=1e-3, atol=0, equal_nan=True)
