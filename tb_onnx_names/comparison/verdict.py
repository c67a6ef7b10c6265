"""Whether the file differs from the model, where it does so first, and how much error each scope adds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from tb_onnx_names.checks.trials import first_failed, magnified
from tb_onnx_names.comparison.examination import Examination, Trial
from tb_onnx_names.comparison.measuring import OutputChecks, TensorChecks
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


class Judge:
    def __init__(self, examination: Examination, placement: Placement, tensors: TensorChecks) -> None:
        self._examination, self._matcher, self._placement = examination, examination.matcher, placement
        self._added: dict[str, float] = {}
        """By the end of each step."""
        for end in self._matcher.ends():
            # A fault can shrink all later values, and their ordinary noise must not seem large for that.
            size = tensors.sizes.get(end, 0)
            self._added[end] = self._matcher.steps[end].difference.error(size if math.isfinite(size) else 0)

    def verdict(
        self, trials: Sequence[Trial], outputs: OutputChecks, crash: Crash | None, limit: float | None
    ) -> Verdict:
        errors = [check["error"] for check in outputs.checks.values()]
        verification = Verification(
            status="passed",
            error=None if None in errors or crash else max(error or 0.0 for error in errors),
            inputs=[{name: list(array.shape) for name, array in trial.theirs.items()} for trial in trials[:2]],
        )
        verdict = Verdict(verification, self._by_scope())
        if difference := self._difference(outputs, crash, limit):
            verification["status"] = "failed"
            verdict.suspects, verification["message"] = difference
            verification["first_difference"] = verdict.suspects[0]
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

    def _difference(
        self, outputs: OutputChecks, crash: Crash | None, limit: float | None
    ) -> tuple[list[str], str] | None:
        """The scopes that the first difference may lie in, the likeliest first, and what to say of it."""
        matcher, wrong = self._matcher, first_failed(outputs.checks)
        unsound = matcher.unsound()
        if crash:
            return self._crashed(crash, unsound)
        if not wrong and (limit is not None or not unsound):
            return None
        effect = "The outputs still agree on these inputs."
        if wrong:
            effect = f"For the output '{wrong}', {outputs.checks[wrong]['reason']}."

        misled = [link for link in self._examination.outputs if link.holder]
        if (
            limit is not None
            and (unsound or not misled)
            and (end := self._costliest(limit))
            and not self._is_beyond(wrong)
        ):
            suspects = self._suspects(end)
            adds = f"{_where(suspects)} adds an error of {self._added[end]:.2g}"
            return suspects, f"{adds}{', the most of any' * (self._added[end] == max(self._added.values()))}. {effect}"
        if unsound:
            suspects = self._suspects(unsound[0])
            reason = matcher.steps[unsound[0]].check.get("reason", "")
            return suspects, f"{_where(suspects)} is the first to differ from TensorFlow: {reason}. {effect}"
        # Each step is right. So the file hands out another tensor, goes on after the end, or is optimized wrongly.
        port = next(link.port for link in self._examination.outputs if link.port.name == wrong)
        maker = matcher.original.made_by.get(port.tensor.name)
        return [maker.scope if maker else ""], f"No scope differs, but the file's output does. {effect}"

    def _is_beyond(self, output: str | None) -> bool:
        """Whether the file has a sound tensor for this output, and then changes it before it hands it out."""
        link = next(link for link in self._examination.outputs if link.port.name == output)
        pair, file = self._matcher.pairs.get(link.port.tensor.name), self._matcher.file
        if pair is None or link.pair.tensor not in file or self._matcher.unsound():
            return False
        return link.pair.tensor not in self._matcher.taken

    def _costliest(self, limit: float) -> str | None:
        """The first step that is over the limit and among the worst. Else the worst."""
        worst = max(self._added.values(), default=0)
        large = [end for end, error in self._added.items() if error >= max(limit, worst / 2)]
        return next(iter(large), max(self._added, key=self._added.__getitem__, default=None))

    def _crashed(self, crash: Crash, unsound: list[str]) -> tuple[list[str], str]:
        message = f"ONNX Runtime fails on inputs that TensorFlow takes: {crash.message}"
        op = self._placement.op_of.get(crash.node)
        if not unsound:
            return [op.scope if op else ""], f"In the scope '{op.scope}', {message}" if op and op.scope else message
        suspects = self._suspects(unsound[0])
        return suspects, f"{_where(suspects)} is the first to differ from TensorFlow. {message}"

    def _suspects(self, end: str) -> list[str]:
        ops = [self._placement.blamed(end), *self._placement.ops_of_step(end)]
        return list(dict.fromkeys(op.scope for op in ops))


def _where(suspects: list[str]) -> str:
    first = f"The scope '{suspects[0]}'" if suspects[0] else "An op outside any scope"
    others = [scope for scope in suspects[1:] if scope]
    return f"{first}, which cannot be told apart from {listed(others, 4)} in the file," if others else first
