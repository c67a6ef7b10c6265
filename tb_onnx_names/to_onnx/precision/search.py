"""Finds the plan that gains most within the budget. Estimates say which to try, and only a measurement passes it."""

from collections.abc import Callable

from tb_onnx_names.options import Progress, Step
from tb_onnx_names.to_onnx.precision.choices import Choices, Costs, Plan, Rounded

_MOST_TRIES = 8
_AIM, _NEAR_ENOUGH = 0.98, 0.93
"""Shares of the budget. Each try aims at the first, and a plan that holds the budget and uses the second is final."""


def search(
    choices: Choices, measure: Callable[[Plan], float], rank: Callable[[list[Rounded]], Costs], progress: Progress
) -> Plan:
    """`measure` gives a plan's error in units of the budget. The plan is empty if no other was found to hold it."""
    plan = choices.boldest()
    progress("search")
    if measure(plan) <= 1:
        return plan
    costs = rank(choices.rounded(plan))
    # This drops what alone breaks the budget. It also drops what has no cost, since even the boldest plan left it out.
    choices = choices.only({each for each, cost in costs.items() if cost <= 1})
    plan = _Narrowing(choices, costs, measure, progress).run()
    # A tensor may be clipped on rows that the ranking did not see, which misleads the search. A weight never is.
    weights_alone = _Narrowing(choices.only(choices.weights), costs, measure, progress)
    if choices.units and weights_alone.likely_gain() > choices.gain(plan):
        plan = max(plan, weights_alone.run(), key=choices.gain)
    return plan


class _Narrowing:
    """Closes in on the budget from a plan that holds it and one that does not."""

    def __init__(self, choices: Choices, costs: Costs, measure: Callable[[Plan], float], progress: Progress) -> None:
        self._choices, self._measure, self._progress = choices, measure, progress
        # What showed no error on a few rows may still have one.
        least = 1e-6 * sum(min(cost, 1) for cost in costs.values()) / len(costs)
        if not least:
            least = 1e-6
        self._costs = {each: max(cost, least) for each, cost in costs.items()}

    def likely_gain(self) -> float:
        """What `run` would gain if the costs were exact. Nothing is measured."""
        plan = self._choices.boldest()
        if self._cost(plan) > 1:
            plan, _ = self._best_around(Plan(), plan, 1)
        return self._choices.gain(plan)

    def run(self) -> Plan:
        """The best plan that was measured to hold the budget, or the empty one."""
        holding, failing = Plan(), self._choices.boldest()
        self._progress(Step.of("search", 0, _MOST_TRIES))
        if failing == holding or (error := self._measure(failing)) <= 1:
            return failing
        tried = failing
        for done in range(1, _MOST_TRIES):
            # The last measurement says what cost would meet the aim. A cost is the square of an error.
            allowed = self._cost(tried) * (_AIM / min(max(error, 0.1), 10)) ** 2
            if holding == Plan() and done > 2:  # The estimates are too hopeful, so the steps grow.
                allowed /= 2 ** (done - 2)
            if not self._cost(holding) < allowed < self._cost(failing):
                allowed = (self._cost(holding) + self._cost(failing)) / 2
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
        """The best plan whose cost is allowed, or else the next that is too costly. None if both were tried."""
        low, high = self._best_around(holding, failing, allowed)
        within = max(low, self._without_the_costliest(high, low, allowed), key=self._choices.gain)
        for plan in within, high:
            is_new = self._cost(holding) < self._cost(plan) < self._cost(failing)
            if is_new and self._choices.gain(plan) > self._choices.gain(holding):
                return plan
        return None

    def _best_around(self, low: Plan, high: Plan, allowed: float) -> tuple[Plan, Plan]:
        """Narrows the two down to neighbours on both sides of what is allowed, each the best at some price of error."""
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
        return low, high

    def _without_the_costliest(self, plan: Plan, spared: Plan, allowed: float) -> Plan:
        """A small change of price can move a whole chain of nodes at once. This finds the plans that it skips."""
        staying = {*self._choices.rounded(spared)}
        choices = self._choices.only({*staying, *self._choices.rounded(plan)})
        while (excess := self._cost(plan) - allowed) > 0:
            parts = sorted((each for each in choices.rounded(plan) if each not in staying), key=self._costs.__getitem__)
            if not parts:
                return spared
            # Only a share of the excess at a time, since each part takes its neighbours with it.
            banned = [parts.pop()]
            while parts and sum(self._costs[each] for each in banned) < excess / 4:
                banned.append(parts.pop())
            choices = choices.without(banned)
            plan = choices.boldest()
        return plan

    def _cost(self, plan: Plan) -> float:
        return sum(self._costs[each] for each in self._choices.rounded(plan))
