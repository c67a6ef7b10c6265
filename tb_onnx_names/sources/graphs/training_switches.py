"""Finds the inputs of a stored graph that only tell training from inference, and sets them to inference.

A name says nothing: `is_inference` may turn dropout off, and `use_trained_head` may turn on no training at all. So a
value is tried, the graph is folded, and what is left of training is counted.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tb_onnx_names.program.edit import REFUSAL, constant, identity, op_of, producers, readers, rewritten
from tb_onnx_names.program.program import Body, Op, Tensor, walk
from tb_onnx_names.program.prune import prune
from tb_onnx_names.program.resources import is_write
from tb_onnx_names.program.switches import folded, masks_in
from tb_onnx_names.sources.graphs.switched_updates import UPDATED

Settings = Mapping[Tensor, bool | float]
"""The values that placeholders are fixed at."""


def switched_off(body: Body, inputs: Iterable[Tensor]) -> tuple[Settings, Body]:
    """The settings that leave the least of training, and the body with those folded in.

    `inputs` are those that may be fixed. A placeholder with a default may be too, and otherwise has its default.
    """
    inputs = [tensor for tensor in inputs if tensor.name.endswith(":0")]
    defaults = [op.outputs[0] for op in walk(body.ops) if op.type == "PlaceholderWithDefault"]
    scalars = [tensor for tensor in (*inputs, *defaults) if not tensor.shape]
    rates = [tensor for tensor in scalars if tensor.dtype.is_floating]
    search = _Search(body)
    # Rates come first: a flag that chooses between two heads is no switch, though only one of them has dropout.
    search.fix_rates(rates)
    search.fix_flags([tensor for tensor in scalars if tensor.dtype.is_bool])
    search.fix_rates(rates)
    return search.settings, search.best


class _Search:
    def __init__(self, body: Body) -> None:
        self._body = body
        self.settings: Settings = {}
        self.best = self._folded({})

    def fix_flags(self, flags: Sequence[Tensor]) -> None:
        """Flags may work only together, as in `a or b`. So all are fixed, and then those that need not be are freed."""
        if not flags or not _signs_of_training(self.best):
            return
        self.settings = {**self.settings, **dict.fromkeys(flags, False)}
        self.best = self._folded(self.settings)
        self._take_if_better({**self.settings, **dict.fromkeys(flags, True)})
        for flag in flags:
            self._take_if_better({**self.settings, flag: not self.settings[flag]})

        # Of two flags that must both be on for training, one can be freed: the one that has more else to switch.
        read_by = readers(walk(self._body.ops))
        for flag in sorted(flags, key=lambda flag: -len(read_by.get(flag.name, ()))):
            others = {other: value for other, value in self.settings.items() if other != flag}
            result = self._folded(others)
            if _signs_of_training(result) <= _signs_of_training(self.best):
                self.settings, self.best = others, result

    def fix_rates(self, numbers: Sequence[Tensor]) -> None:
        """A rate of dropout is off at 0, and a share to keep at 1. A number that also does something else stays."""
        for number in numbers:
            for value in (0.0, 1.0):
                if number in self.settings or not _signs_of_training(self.best):
                    break
                settings = {**self.settings, number: value}
                result = self._folded(settings)
                is_still_read = number.name in producers(walk(result.ops))
                if not is_still_read and _signs_of_training(result) < _signs_of_training(self.best):
                    self.settings, self.best = settings, result

    def _take_if_better(self, settings: Settings) -> None:
        result = self._folded(settings)
        if _signs_of_training(result) < _signs_of_training(self.best):
            self.settings, self.best = settings, result

    def _folded(self, settings: Settings) -> Body:
        inputs = dict(settings)

        def settled(op: Op) -> list[Op]:
            if op.type != "PlaceholderWithDefault":
                return [op]
            (tensor,) = op.outputs
            if tensor in inputs:
                return [constant(op.name, op.scope, inputs.pop(tensor), tensor.dtype)]
            return [identity(op.name, op.scope, op.inputs[0], tensor)]

        ops = rewritten(self._body.ops, settled)
        constants = [constant(op_of(tensor.name), "", value, tensor.dtype) for tensor, value in inputs.items()]
        result = folded(replace(self._body, ops=(*constants, *ops)))
        return replace(result, ops=prune(result.ops, result.outputs))


def _signs_of_training(body: Body) -> int:
    """Counts dropout, other random draws, writes to variables, and the statistics that are marked as the batch's."""
    count = len(masks_in(body.ops))
    for op in walk(body.ops):
        is_statistic = REFUSAL in op.attrs and op.type.startswith(("Mean", "FusedBatchNorm"))
        is_draw = "Random" in op.type or "TruncatedNormal" in op.type
        if is_statistic or is_draw or is_write(op) or UPDATED in op.attrs:
            count += 1
    return count
