"""Makes the inputs that the model and the file are both run on."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import onnx

from tb_onnx_names.checks.domains import Domain, domains
from tb_onnx_names.checks.inputs import generated
from tb_onnx_names.checks.sample import Feeds, Input, Limit, inputs_with_rows, read_parts, row_count
from tb_onnx_names.comparison.inputs import Link, file_inputs, fixed_sizes
from tb_onnx_names.comparison.original import Original
from tb_onnx_names.comparison.subject import Subject
from tb_onnx_names.errors import ExportError

_SAMPLE = Limit(rows=2048, values=2**23)
_BATCH_VALUES, _BATCH_ROWS = 2**19, 64
"""How much of a sample is run at once, since every tensor of the file is kept."""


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
                theirs[unread.name] = np.full(shape, "" if unread.dtype == object else 0, unread.dtype)
        return theirs

    def _narrowed(self, specs: list[Input]) -> list[Input]:
        """With the sizes that the file fixes, such as a batch of 1, and whole numbers where it takes only those."""
        links = {link.port.name: link for link in self.links}
        fixed: dict[int | str, int] = {}
        for spec in specs:
            for dim, size in zip(spec.dims, fixed_sizes(links[spec.name]) if spec.name in links else (), strict=False):
                if isinstance(dim, str) and size and fixed.setdefault(dim, size) != size:
                    raise ExportError(
                        f"The file fixes one size of the model at both {fixed[dim]} and {size}, in '{spec.name}'. "
                        "If they may differ, name them apart with --shape."
                    )
        narrowed = []
        for spec in specs:
            dtype = _type_for_both(spec.dtype, links[spec.name].theirs.dtype) if spec.name in links else spec.dtype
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


def _type_for_both(ours: np.dtype, theirs: np.dtype) -> np.dtype:
    """The file's type, if that holds only whole numbers and the model's holds more."""
    holds_more = ours.kind == "f" or ours.itemsize > theirs.itemsize
    return theirs if theirs.kind in "biu" and holds_more else ours


def _squeezed(array: np.ndarray, low: float, high: float) -> np.ndarray:
    """Spreads generated floats over the middle of a range, or over all of one that starts at 0, as pixels do."""
    if array.dtype.kind != "f":
        return array
    random = np.random.default_rng(zlib.crc32(array.tobytes()))
    if -low < high / 10:
        return random.uniform(max(low, 0), high, array.shape).astype(array.dtype)
    return np.clip(random.normal((low + high) / 2, (high - low) / 8, array.shape), low, high).astype(array.dtype)
