"""A count of evaluations, so that effort is limited without looking at a clock."""

from bayesel.numerics.arrays import Array
from bayesel.numerics.target import Delegate, Gradients, Target


class Metered(Delegate):
    """Counts the points at which a target is evaluated, with or without its gradient."""

    def __init__(self, inner: Target, budget: int) -> None:
        super().__init__(inner)
        self.budget, self.spent = budget, 0

    @property
    def remaining(self) -> int:
        return max(self.budget - self.spent, 0)

    def allowance(self, share: float) -> "Allowance":
        return Allowance(self, self.spent + share * self.remaining)

    def log_densities(self, points: Array) -> tuple[Array, Array]:
        self.spent += len(points)
        return super().log_densities(points)

    def gradients(self, points: Array) -> Gradients:
        self.spent += len(points)
        return super().gradients(points)


class Allowance:
    """The part of a budget that one step of the work may spend."""

    def __init__(self, meter: Metered, limit: float) -> None:
        self._meter, self._start, self._limit = meter, meter.spent, limit

    @property
    def spent(self) -> int:
        return self._meter.spent - self._start

    @property
    def left(self) -> int:
        return max(int(self._limit) - self._meter.spent, 0)

    @property
    def used_up(self) -> bool:
        return self._meter.spent >= self._limit
