"""Whether the file differs from the model, where it does so first, and how much error each scope adds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tb_onnx_names.checks.trials import first_failed, magnified
from tb_onnx_names.comparison.examination import Examination, Trial
from tb_onnx_names.comparison.measuring import OutputChecks, TensorChecks
from tb_onnx_names.comparison.outputs import OutputLink
from tb_onnx_names.comparison.placement import Placement
from tb_onnx_names.comparison.subject import Crash
from tb_onnx_names.errors import listed
from tb_onnx_names.mapping.schema import Verification, scopes_down_to


@dataclass
class Verdict:
    verification: Verification
    added_errors: dict[str, float]
    """By scope."""
    suspects: list[str] = field(default_factory=list)

    @property
    def differs(self) -> bool:
        return self.verification["status"] == "failed"


class _Blame(NamedTuple):
    """Where a file first differs."""

    suspects: list[str]
    """The scopes that the difference may lie in, the likeliest first."""
    message: str


class Judge:
    """Weighs the outputs and the steps. A step is *unsound* if it adds more error than rounding explains."""

    def __init__(self, examination: Examination, placement: Placement, tensors: TensorChecks) -> None:
        self._examination, self._matcher, self._placement = examination, examination.matcher, placement
        self._added: dict[str, float] = {}
        """The error that each step adds, by the tensor at its end."""
        for end in self._matcher.ends():
            # A fault can shrink all later values, and their ordinary noise must not seem large for that.
            size = tensors.sizes.get(end, 0)
            self._added[end] = self._matcher.steps[end].difference.error(size if math.isfinite(size) else 0)

    def verdict(
        self, trials: Sequence[Trial], outputs: OutputChecks, crash: Crash | None, limit: float | None
    ) -> Verdict:
        """`limit` is the error that an output may have. None allows only rounding."""
        errors = [check["error"] for check in outputs.checks.values()]
        verification = Verification(
            status="passed",
            error=None if None in errors or crash else max(error or 0.0 for error in errors),
            inputs=[{name: list(array.shape) for name, array in trial.theirs.items()} for trial in trials[:2]],
        )
        verdict = Verdict(verification, self._by_scope())
        if blame := self._first_difference(outputs, crash, limit):
            verdict.suspects = blame.suspects
            verification["status"] = "failed"
            verification["message"] = blame.message
            verification["first_difference"] = blame.suspects[0]
        elif outputs.was_magnified:
            name, check = next(iter(outputs.was_magnified.items()))
            verification["message"] = magnified(f"the output '{name}'", check)
        return verdict

    def _by_scope(self) -> dict[str, float]:
        """The errors of a scope's steps are independent, so their squares add up."""
        own: defaultdict[str, float] = defaultdict(float)
        for end, error in self._added.items():
            scope = self._placement.blamed(end).scope
            own[scope] = math.hypot(own[scope], error)
        by_scope: dict[str, float] = {}
        for scope, error in own.items():
            for path in scopes_down_to(scope):
                by_scope[path] = max(by_scope.get(path, 0), float(f"{error:.3g}"))
        return by_scope

    def _first_difference(self, outputs: OutputChecks, crash: Crash | None, limit: float | None) -> _Blame | None:
        """None if the file computes the model."""
        unsound = self._matcher.unsound()
        if crash:
            return self._blame_crash(crash, unsound)

        wrong_output = first_failed(outputs.checks)
        if not wrong_output:
            if unsound and limit is None:  # With a limit, only the outputs decide.
                return self._blame_unsound_step(unsound[0], "The outputs still agree on these inputs.")
            return None

        effect = f"For the output '{wrong_output}', {outputs.checks[wrong_output]['reason']}."
        link = next(link for link in self._examination.outputs if link.port.name == wrong_output)
        if limit is not None and self._added and (unsound or not self._hands_out_another_tensor(link)):
            return self._blame_costliest_step(limit, effect)
        if unsound:
            return self._blame_unsound_step(unsound[0], effect)
        # Each step is right. So the file hands out another tensor, goes on after the end, or is optimized wrongly.
        maker = self._matcher.original.made_by.get(link.port.tensor.name)
        return _Blame([maker.scope if maker else ""], f"No scope differs, but the file's output does. {effect}")

    def _hands_out_another_tensor(self, link: OutputLink) -> bool:
        """Whether the file mixes up its outputs, or computes this one and then changes it before it hands it out."""
        if any(each.holder for each in self._examination.outputs):
            return True
        matcher, handed_out = self._matcher, link.pair.tensor
        is_computed = link.port.tensor.name in matcher.pairs
        return is_computed and handed_out in matcher.file and handed_out not in matcher.taken

    def _blame_unsound_step(self, end: str, effect: str) -> _Blame:
        suspects = self._suspects(end)
        reason = self._matcher.steps[end].check.get("reason", "")
        return _Blame(suspects, f"{_where(suspects)} is the first to differ from TensorFlow: {reason}. {effect}")

    def _blame_costliest_step(self, limit: float, effect: str) -> _Blame:
        """The first step that is over the limit and adds at least half as much as the worst. Else the worst."""
        worst = max(self._added.values())
        large = min(worst, max(limit, worst / 2))
        end = next(end for end, error in self._added.items() if error >= large)
        suspects = self._suspects(end)
        message = f"{_where(suspects)} adds an error of {self._added[end]:.2g}"
        if self._added[end] == worst:
            message += ", the most of any"
        return _Blame(suspects, f"{message}. {effect}")

    def _blame_crash(self, crash: Crash, unsound: list[str]) -> _Blame:
        """An earlier fault, such as a wrong shape, is the likelier cause than the node that fails."""
        message = f"ONNX Runtime fails on inputs that TensorFlow takes: {crash.message}"
        if unsound:
            suspects = self._suspects(unsound[0])
            return _Blame(suspects, f"{_where(suspects)} is the first to differ from TensorFlow. {message}")
        op = self._placement.op_of.get(crash.node)
        if op and op.scope:
            return _Blame([op.scope], f"In the scope '{op.scope}', {message}")
        return _Blame([""], message)

    def _suspects(self, end: str) -> list[str]:
        ops = [self._placement.blamed(end), *self._placement.ops_of_step(end)]
        return list(dict.fromkeys(op.scope for op in ops))


def _where(suspects: list[str]) -> str:
    first = f"The scope '{suspects[0]}'" if suspects[0] else "An op outside any scope"
    others = [scope for scope in suspects[1:] if scope]
    return f"{first}, which cannot be told apart from {listed(others, 4)} in the file," if others else first
