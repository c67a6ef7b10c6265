"""The inputs to verify on: the user's own, or seeded ones that the model can take."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx

from tb_onnx_names.errors import ExportError
from tb_onnx_names.verify.domains import Domain, domains
from tb_onnx_names.verify.sample import MOST_VALUES, Feeds, Input, inputs_of, read_sample

_SIZES = (
    [(7, 10), (19, 22), (35, 42), (32, 64), (64, 64), (75, 90), (128, 256), (224, 224),
     (512, 512), (2048, 1), (16000, 1), (2, 2)],
    [(12, 9), (26, 17), (48, 37), (64, 32), (96, 96), (96, 81), (256, 128), (256, 256),
     (1024, 1), (3000, 1), (20000, 1), (1, 1)],
)  # fmt: skip
"""For each of two trials, the sizes to offer until the model takes one. Free dimensions take the two in turn.
Odd and unequal sizes show most; a U-Net needs multiples of a power of two, and a spectrogram a long signal."""
_BATCHES = (2, 1)


def trials(model: onnx.ModelProto, sample: Any = None) -> list[Iterator[Feeds]]:
    """One entry to each trial. Each offers inputs until the caller finds some that the model takes."""
    inputs = inputs_of(model)
    if sample is not None:
        return [iter([read_sample(sample, inputs)])]
    found = domains(model)
    return [_offers(inputs, found, trial) for trial in range(len(_SIZES))]


def _offers(inputs: list[Input], found: Mapping[str, Domain], trial: int) -> Iterator[Feeds]:
    inner = list(dict.fromkeys(dim for each in inputs for dim in each.dims[1:] if isinstance(dim, str)))
    image = any(sum(isinstance(dim, str) for dim in each.dims[1:]) > 1 for each in inputs)
    signal = bool(inner) and not image
    choices = [dict(zip(inner, pair * len(inner), strict=False)) for pair in _SIZES[trial] if signal or pair[1] > 1]
    choices += [dict.fromkeys(inner, pair[0]) for pair in _SIZES[trial][:5]]
    shapes = dict.fromkeys(
        tuple(
            tuple(dim if isinstance(dim, int) else sizes.get(dim, _BATCHES[trial]) for dim in each.dims)
            for each in inputs
        )
        for sizes in choices
    )
    allowed = [each for each in shapes if sum(map(math.prod, each)) <= MOST_VALUES]
    if not allowed:
        raise ExportError(
            f"The inputs would hold more than {MOST_VALUES} values, the limit for verification. "
            "Fix smaller sizes with --shape, or skip it with --no-verify."
        )
    for cautious in (False, True):
        for each_shape in allowed:
            random = np.random.default_rng(trial)
            yield {
                each.name: np.asarray(_draw(random, each, shape, found[each.name], trial, cautious), each.dtype)
                for each, shape in zip(inputs, each_shape, strict=True)
            }


def _draw(
    random: np.random.Generator, spec: Input, shape: tuple[int, ...], domain: Domain, trial: int, cautious: bool
) -> Any:
    """Cautious values stay inside vocabularies and are 0 or 1 where nothing is known, for models that check theirs."""
    if domain.keys or spec.dtype == object:
        keys = [key.decode(errors="replace") if isinstance(key, bytes) else key for key in domain.keys]
        keys = [keys[index] for index in random.permutation(len(keys))[:6]] or ["1", "2.5", "30"]
        unknown = "not in the vocabulary" if isinstance(keys[0], str) else max(domain.keys) + 1
        return (
            np.resize(np.array(keys if cautious else [keys[0], unknown, *keys[1:]], object)[trial:], shape)
            if len(keys) > trial
            else np.full(shape, keys[0], object)
        )
    if spec.dtype.kind == "b" or (spec.dtype.kind in "iu" and "mask" in spec.name.lower()):
        return _with_padding(np.ones(shape), 0) if len(shape) > 1 else random.integers(2, size=shape)
    if domain.bound or spec.dtype.kind in "iu":
        bound = domain.bound or (
            2 if cautious else 256 if spec.dtype == np.uint8 else max([4, *map(int, domain.thresholds)]) + 2
        )
        values = random.integers(
            min(
                bound,
                2048
                if spec.dtype == np.float16
                else np.iinfo(spec.dtype).max + 1
                if spec.dtype.kind in "iu"
                else bound,
            ),
            size=shape,
        )
    elif len(domain.thresholds) > 1 and trial == 0:
        values = random.choice(domain.thresholds, shape) + random.normal(size=shape)
    else:  # The second trial is positive, so that a logarithm or a root is tried on numbers too.
        values = random.uniform(0.05, 0.95, shape) if trial or cautious else random.standard_normal(shape, np.float32)
    return _with_padding(values, domain.marks[0]) if domain.marks and len(shape) > 1 else values


def _with_padding(values: np.ndarray, mark: float) -> np.ndarray:
    """Pads the first row at its end, and the last at its start and in its middle."""
    length = values.shape[1]
    if length >= 3:
        values[0, -(length // 3) :] = mark
        values[-1, 0] = mark
    if length >= 5:
        values[-1, length // 2] = mark
    return values
