"""Pairs the file's inputs with the model's by name, shape and type, and makes the inputs that both are run on."""

import math
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import onnx

from tb_onnx_names.checks.domains import Domain, domains
from tb_onnx_names.checks.inputs import generated
from tb_onnx_names.checks.sample import Feeds, Input, Limit, inputs_with_rows, read_parts, row_count
from tb_onnx_names.comparison.layouts import Perm, port_perms
from tb_onnx_names.comparison.original import Original
from tb_onnx_names.comparison.subject import Subject
from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping.onnx_file import declared_shape
from tb_onnx_names.mapping.schema import Shape
from tb_onnx_names.program.program import Port

_SAMPLE = Limit(rows=2048, values=2**23)
_BATCH_VALUES, _BATCH_ROWS = 2**19, 64
"""How much of a sample is run at once, since every tensor of the file is kept."""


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
        if elem_type not in onnx.helper.get_all_tensor_dtypes():
            raise ExportError(f"The input '{value.name}' of '{subject.path.name}' is no tensor. Only tensors are fed.")
        is_read = bool(subject.flow.readers.get(value.name)) or value.name in subject.outputs
        dtype = onnx.helper.tensor_dtype_to_np_dtype(elem_type)
        inputs.append(FileInput(value.name, dtype, declared_shape(value.type), is_read))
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
    ours, theirs = link.port.tensor.shape or (), _turned(link)
    if len(ours) != len(theirs) or any(a and b and a != b for a, b in zip(ours, theirs, strict=True)):
        return math.inf
    return sum(bool(a) != bool(b) for a, b in zip(ours, theirs, strict=True))


def _turned(link: Link) -> list[int | None]:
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


class Feeder:
    """Makes inputs that both sides take. They are by the model's names and in its layout, until `for_file`."""

    def __init__(self, original: Original, subject: Subject, links: Sequence[Link]) -> None:
        self._subject, self.links = subject, links
        self._own = original.specs
        self._specs = self._narrowed(list(self._own.values()))

    def offers(self, sample: object) -> list[Iterator[Feeds]]:
        """For each trial, the inputs to offer it. A sample makes a trial of each of its batches."""
        if sample is not None:
            return [iter([batch]) for batch in self._batches(sample)]
        return [self.generated(trial) for trial in (0, 1)]

    def generated(self, trial: int, is_interchangeable: bool = False) -> Iterator[Feeds]:
        """With `is_interchangeable`, indices are so small that any input can take those of any other."""
        found = domains(self._subject.model)
        known = {link.port.name: found[link.theirs.name] for link in self.links}
        bounds = [domain.bound for domain in known.values() if domain.bound]
        if is_interchangeable and bounds:
            known = {name: Domain(min(bounds)) if domain.bound else domain for name, domain in known.items()}
        weights = [tensor.dims for tensor in self._subject.stored.values()]
        for feeds in generated(self._specs, known, weights, trial):
            for link in self.links:
                if limits := _calibrated_range(self._subject, link.theirs.name):
                    feeds[link.port.name] = _squeezed(feeds[link.port.name], *limits)
            yield self._in_own_types(feeds)

    def for_file(self, feeds: Feeds) -> Feeds:
        theirs = {}
        for link in self.links:
            array = feeds[link.port.name]
            array = array.transpose(np.argsort(link.perm)) if link.perm else array
            theirs[link.theirs.name] = np.asarray(array, link.theirs.dtype, order="C")
        for unread in file_inputs(self._subject):
            if unread.name not in theirs:
                shape = [size if isinstance(size, int) else 1 for size in unread.shape or ()]
                theirs[unread.name] = (
                    np.zeros(shape, unread.dtype) if unread.dtype != object else np.full(shape, "", object)
                )
        return theirs

    def _narrowed(self, specs: list[Input]) -> list[Input]:
        """With the sizes that the file fixes, such as a batch of 1, and whole numbers where it takes only those."""
        links = {link.port.name: link for link in self.links}
        fixed: dict[int | str, int] = {}
        for spec in specs:
            for dim, size in zip(spec.dims, _turned(links[spec.name]) if spec.name in links else (), strict=False):
                if isinstance(dim, str) and size and fixed.setdefault(dim, size) != size:
                    raise ExportError(
                        f"The file fixes one size of the model at both {fixed[dim]} and {size}, in '{spec.name}'. "
                        "If they may differ, name them apart with --shape."
                    )
        narrowed = []
        for spec in specs:
            is_whole = spec.name in links and links[spec.name].theirs.dtype.kind in "biu" and spec.dtype.kind != "b"
            dtype = spec.dtype
            if is_whole and (dtype.kind == "f" or links[spec.name].theirs.dtype.itemsize < dtype.itemsize):
                dtype = links[spec.name].theirs.dtype
            narrowed.append(Input(spec.name, dtype, tuple(fixed.get(dim, dim) for dim in spec.dims)))
        return narrowed

    def _in_own_types(self, feeds: Feeds) -> Feeds:
        return {name: feeds[name].astype(spec.dtype, copy=False) for name, spec in self._own.items()}

    def _batches(self, sample: object) -> Iterator[Feeds]:
        with_rows = inputs_with_rows(self._specs)
        firsts = [spec.dims[0] for spec in self._specs if spec.name in with_rows]
        for part in self._read(sample):
            count = row_count(part, self._specs)
            if not count:
                yield self._in_own_types(part)
                continue
            row_size = sum(part[name].size for name in with_rows) // count
            rows = firsts[0] if isinstance(firsts[0], int) else min(max(_BATCH_VALUES // row_size, 1), _BATCH_ROWS)
            for start in range(0, count, rows):
                yield self._in_own_types(part | {name: part[name][start : start + rows] for name in with_rows})

    def _read(self, sample: object) -> list[Feeds]:
        """A sample is by the model's names and layout. Failing that, it may be by the file's."""
        try:
            return read_parts(sample, self._specs, _SAMPLE)
        except ExportError:
            specs = {spec.name: spec for spec in self._specs}
            theirs = []
            for link in self.links:
                spec = specs[link.port.name]
                dims = tuple(spec.dims[axis] for axis in np.argsort(link.perm)) if link.perm else spec.dims
                theirs.append(Input(link.theirs.name, spec.dtype, dims))
            if len(theirs) == len(specs):
                with suppress(ExportError):
                    return [self.for_model(part) for part in read_parts(sample, theirs, _SAMPLE)]
            raise

    def for_model(self, theirs: Feeds) -> Feeds:
        """The model's inputs for the file's. One that the file lacks is left out."""
        feeds = {}
        for link in self.links:
            array = theirs[link.theirs.name]
            feeds[link.port.name] = array.transpose(link.perm) if link.perm else array
        return feeds


def _calibrated_range(subject: Subject, name: str) -> tuple[float, float] | None:
    """The values that a quantized file was made for. It clips all others."""
    family = subject.flow.family(name)
    for node in subject.nodes if subject.precision == "int8" else ():
        if node.op_type == "QuantizeLinear" and node.input[0] in family and len(node.input) > 2:
            scale, zero = subject.scalars.get(node.input[1]), subject.scalars.get(node.input[2])
            if scale and zero is not None:
                levels = onnx.helper.tensor_dtype_to_np_dtype(subject.stored[node.input[2]].data_type)
                if levels.kind in "iu":
                    return (np.iinfo(levels).min - zero) * scale, (np.iinfo(levels).max - zero) * scale
    return None


def _squeezed(array: np.ndarray, low: float, high: float) -> np.ndarray:
    """Spreads generated floats over the middle of a range, or over all of one that starts at 0, as pixels do."""
    if array.dtype.kind != "f":
        return array
    random = np.random.default_rng(zlib.crc32(array.tobytes()))
    if -low < high / 10:
        return random.uniform(max(low, 0), high, array.shape).astype(array.dtype)
    return np.clip(random.normal((low + high) / 2, (high - low) / 8, array.shape), low, high).astype(array.dtype)
