"""Pairs the file's inputs with the model's by name, shape and type."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import onnx

from tb_onnx_names.checks.sample import MOST_VALUES
from tb_onnx_names.comparison.layouts import Perm, port_perms
from tb_onnx_names.comparison.original import Original
from tb_onnx_names.comparison.subject import READABLE, Subject
from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping.onnx_file import declared_shape
from tb_onnx_names.mapping.schema import Shape
from tb_onnx_names.program.program import Port


class FileInput(NamedTuple):
    name: str
    dtype: np.dtype
    shape: Shape
    is_read: bool
    """Keras's own export leaves inputs in the file that nothing reads."""


@dataclass(frozen=True)
class Link:
    """An input of the model, and the file's input that takes the same values."""

    port: Port
    theirs: FileInput
    perm: Perm = ()
    is_by_name: bool = False


def has_same_name(port: Port, name: str) -> bool:
    """Converters keep TensorFlow's `:0`, or the signature's name."""
    return port.name == name or port.name == re.sub(r"^serving_default_|:0$", "", name)


def described(name: str, dtype: object, shape: Sequence[int | str | None] | None) -> str:
    """A port, as the messages about pairing show it. `listed` adds the quotes."""
    sizes = "…" if shape is None else ", ".join(str(size) if isinstance(size, int) else "?" for size in shape)
    return f"{name}: {dtype} [{sizes}]"


def file_inputs(subject: Subject) -> list[FileInput]:
    inputs = []
    for value in subject.inputs:
        elem_type = value.type.tensor_type.elem_type
        if not READABLE.fullmatch(subject.types[value.name]):
            raise ExportError(
                f"The input '{value.name}' of '{subject.path.name}' is a {subject.types[value.name]}, which ONNX "
                "Runtime cannot be given from Python. Make the file with an input of an ordinary type, such as float32."
            )
        is_read = bool(subject.flow.readers.get(value.name)) or value.name in subject.outputs
        dtype = onnx.helper.tensor_dtype_to_np_dtype(elem_type)
        shape = declared_shape(value.type)
        if math.prod(size for size in shape or () if isinstance(size, int)) > MOST_VALUES:
            raise ExportError(
                f"The input '{value.name}' of '{subject.path.name}' has more than {MOST_VALUES} values, the limit "
                "for a comparison. Make the file with smaller or free sizes."
            )
        inputs.append(FileInput(value.name, dtype, shape, is_read))
    return inputs


def possible_links(port: Port, theirs: FileInput) -> list[Link]:
    """One for each layout in which the shapes can agree, the best fit first."""
    if (theirs.dtype == object) != (port.tensor.dtype.name == "string"):
        return []
    perms = [()] if theirs.shape is None else port_perms(len(theirs.shape))
    links = [Link(port, theirs, perm) for perm in perms]
    return sorted((link for link in links if _misfit(link) < math.inf), key=_misfit)


def _misfit(link: Link) -> float:
    """The number of sizes that one side fixes and the other leaves free. Infinite if the shapes cannot agree."""
    ours, theirs = link.port.tensor.shape or (), fixed_sizes(link)
    if len(ours) != len(theirs) or any(a and b and a != b for a, b in zip(ours, theirs, strict=True)):
        return math.inf
    return sum(bool(a) != bool(b) for a, b in zip(ours, theirs, strict=True))


def fixed_sizes(link: Link) -> list[int | None]:
    """The file's fixed sizes, in TensorFlow's layout."""
    if link.theirs.shape is None:
        return [None] * len(link.port.tensor.shape or ())
    sizes = [size if isinstance(size, int) else None for size in link.theirs.shape]
    return [sizes[axis] for axis in link.perm] if link.perm else sizes


def first_links(original: Original, subject: Subject) -> list[Link]:
    """By name where that fits. Else by type and shape, and then by order, which `input_search` may correct."""
    ports, inputs = original.program.inputs, file_inputs(subject)
    linked: dict[str, Link] = {}
    for port in ports:
        for theirs in inputs:
            if has_same_name(port, theirs.name) and (links := possible_links(port, theirs)):
                linked.setdefault(theirs.name, replace(links[0], is_by_name=True))
    named = {link.port.name for link in linked.values()}

    def choices(port: Port) -> list[Link]:
        links = [found[0] for theirs in inputs if (found := possible_links(port, theirs))]
        dtype = original.specs[port.name].dtype
        return sorted(links, key=lambda link: (not link.theirs.is_read, link.theirs.dtype != dtype, _misfit(link)))

    def place(port: Port, visited: set[str]) -> bool:
        """Takes a free input, or else one whose holder can move on to another."""
        for link in sorted(choices(port), key=lambda link: link.theirs.name in linked):
            name, holder = link.theirs.name, linked.get(link.theirs.name)
            if name not in visited and not (holder and holder.is_by_name):
                visited.add(name)
                if holder is None or place(holder.port, visited):
                    linked[name] = link
                    return True
        return False

    def is_read(port: Port) -> bool:
        return bool(original.flow.readers.get(port.tensor.name)) or port.tensor.name in original.outputs

    unnamed = sorted((port for port in ports if port.name not in named), key=lambda port: not is_read(port))
    left_over = [port for port in unnamed if not place(port, set()) and is_read(port)]
    if left_over or any(theirs.is_read and theirs.name not in linked for theirs in inputs):
        ours = [described(port.name, port.tensor.dtype.name, port.tensor.shape) for port in ports]
        raise ExportError(
            f"The inputs of '{subject.path.name}' do not fit the model's. The file takes "
            f"{listed(described(*each[:3]) for each in inputs) or 'none'}, and the model {listed(ours) or 'none'}. "
            "If the file is only a part of the model, cut the model with --input. Otherwise it is another model's."
        )
    return sorted(linked.values(), key=lambda link: ports.index(link.port))
