"""Ready-made sets of models, as named `Candidate`s for `compare`."""

from bayesel.families.mixtures import gaussian_mixtures
from bayesel.families.series import autoregressions
from bayesel.families.univariate import distributions

__all__ = ["autoregressions", "distributions", "gaussian_mixtures"]
