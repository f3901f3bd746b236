"""A Bayes factor and its verbal grade."""

import math
from dataclasses import dataclass

# Kass and Raftery (1995), by the Bayes factor at which each grade starts.
GRADES = (150, "very strong"), (20, "strong"), (3, "positive"), (1, "weak")


@dataclass(frozen=True, repr=False)
class BayesFactor:
    """The evidence of model `a` against that of `b`. A positive `log_bf` favours `a`."""

    a: str
    b: str
    log_bf: float
    se: float
    reliable: bool

    @property
    def bf(self) -> float:
        return math.exp(self.log_bf) if self.log_bf < 709 else math.inf

    @property
    def favours(self) -> str:
        return self.a if self.log_bf >= 0 else self.b

    @property
    def grade(self) -> str:
        """The strength of the evidence for `favours`."""
        return next(grade for least, grade in GRADES if abs(self.log_bf) >= math.log(least))

    def __repr__(self) -> str:
        size = f"{self.bf:.3g}" if abs(self.log_bf) < 700 else f"exp({self.log_bf:.0f})"
        decided = abs(self.log_bf) > 2 * self.se
        meaning = f"{self.grade} evidence for {self.favours!r}" if decided else "too close to call"
        return (
            f"Bayes factor of {self.a!r} against {self.b!r}: {size} (log {self.log_bf:.3f} ± {self.se:.3f}), "
            f"{meaning}{'' if self.reliable else ', but UNRELIABLE'}"
        )
