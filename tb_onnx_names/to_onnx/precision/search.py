"""Finds the plan that gains most within the budget. Estimates say which to try, and only a measurement passes it."""

import math
from collections.abc import Callable

from tb_onnx_names.options import Progress, Step
from tb_onnx_names.to_onnx.precision.choices import Choices, Costs, Plan, Rounded

_MOST_TRIES = 8
_AIM, _NEAR_ENOUGH = 0.98, 0.93
"""Shares of the budget."""


def search(
    choices: Choices, measure: Callable[[Plan], float], rank: Callable[[list[Rounded]], Costs], progress: Progress
) -> Plan:
    """`measure` gives a plan's error in units of the budget. The plan is empty if no other was found to hold it."""
    plan = choices.best({}, 0)
    progress("search")
    if plan == Plan() or (error := measure(plan)) <= 1:
        return plan
    costs = rank(choices.rounded(plan))
    # The rest was not worth lowering even for free. What alone breaks the budget is in no plan that holds it.
    every: list[Rounded] = [*choices.weights, *choices.units_by_tensor]
    choices = choices.without([each for each in every if costs.get(each, math.inf) > 1])
    return _Narrowing(choices, costs, measure, progress).run(plan, error)


class _Narrowing:
    """Closes in on the budget from a plan that holds it and one that does not."""

    def __init__(self, choices: Choices, costs: Costs, measure: Callable[[Plan], float], progress: Progress) -> None:
        self._choices, self._measure, self._progress = choices, measure, progress
        # What showed no error on a few rows may still have one.
        least = 1e-6 * sum(min(cost, 1) for cost in costs.values()) / len(costs) or 1e-6
        self._costs = {each: max(cost, least) for each, cost in costs.items()}

    def run(self, first: Plan, first_error: float) -> Plan:
        holding, failing = Plan(), self._choices.best({}, 0)
        self._progress(Step.of("search", 0, _MOST_TRIES))
        error = first_error if failing == first else self._measure(failing)
        if error <= 1:
            return failing
        tried = failing
        for done in range(1, _MOST_TRIES):
            allowed = self._cost(tried) * (_AIM / min(max(error, 0.1), 10)) ** 2
            if holding == Plan() and done > 2:  # The estimates are too hopeful, so the steps grow.
                allowed /= 2 ** (done - 2)
            plan = self._between(holding, failing, allowed)
            if plan is None:
                break
            self._progress(Step.of("search", done, _MOST_TRIES))
            tried, error = plan, self._measure(plan)
            if error > 1:
                failing = plan
            elif error < _NEAR_ENOUGH:
                holding = plan
            else:
                return plan
        return holding

    def _between(self, holding: Plan, failing: Plan, allowed: float) -> Plan | None:
        """Of the best plans between the two, the last whose cost is allowed, or else the first that is too costly."""
        low, high = holding, failing
        while self._cost(high) > self._cost(low):
            # At the price at which both are worth the same, any plan that is worth more lies between them.
            price = (self._choices.gain(high) - self._choices.gain(low)) / (self._cost(high) - self._cost(low))
            middle = self._choices.best(self._costs, max(price, 0))
            if not self._cost(low) < self._cost(middle) < self._cost(high):
                break
            if self._cost(middle) <= allowed:
                low = middle
            else:
                high = middle
        if low != holding:
            return low
        return high if high != failing else None

    def _cost(self, plan: Plan) -> float:
        return sum(self._costs[each] for each in self._choices.rounded(plan))
