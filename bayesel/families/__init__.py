"""Ready-made sets of models, as named `Candidate`s for `compare`."""

from bayesel.families.mixtures import gaussian_mixtures

__all__ = ["gaussian_mixtures"]
