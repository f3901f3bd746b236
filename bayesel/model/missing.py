"""Missing responses. PyMC makes each a parameter; here they are integrated out where possible."""

import numpy as np
import pytensor.tensor as pt
from pymc import MvNormal, logp
from pytensor.graph import Variable

from bayesel.model.distributions import arguments, family, whole_of_partly_observed
from bayesel.model.graph import ModelGraph, Parameter, evaluate


class Gaps:
    """The missing cells of one observed variable."""

    def __init__(self, parameter: Parameter, observed: np.ndarray, used: bool) -> None:
        self.parameter, self._observed = parameter, observed
        parts = whole_of_partly_observed(parameter.distribution)
        self.whole: Variable = parts[0] if parts else parameter.distribution
        # Cells of a multivariate row have no density of their own: the row's term includes them.
        self.joint = parts is not None and self.whole.owner.op.ndim_supp > 0
        self.mask = evaluate(parts[1]) if parts else np.zeros(0, bool)
        self.marginalised = self.joint and not used and family(self.whole) == "multivariate_normal"
        self.latent = used or (self.joint and not self.marginalised)

    def row_of_each_cell(self) -> np.ndarray:
        return np.nonzero(~self.mask.reshape(-1, self.mask.shape[-1]))[0]

    def marginal_log_density(self) -> Variable:
        """Each row's log density over its observed cells alone."""
        mean, covariance = self._padded_moments()
        padding = self.mask.sum(axis=-1) * np.log(2 * np.pi) / 2
        return (logp(MvNormal.dist(mean, covariance), self._filled()) + padding).ravel()

    def conditional_draw(self) -> Variable:
        """The missing cells given the observed ones: a joint draw, corrected by regression."""
        _, padded = self._padded_moments()
        shortfall = ~self.mask * (self._filled() - self.whole)
        correction = arguments(self.whole)[1] @ pt.linalg.solve(padded, shortfall[..., None])
        return (self.whole + correction[..., 0])[np.nonzero(self.mask)]

    def _filled(self) -> np.ndarray:
        filled = np.zeros(self.mask.shape)
        filled[~self.mask] = self._observed
        return filled

    def _padded_moments(self) -> tuple[Variable, Variable]:
        """Moments in which each missing cell is an independent standard normal."""
        mean, covariance = arguments(self.whole)
        seen = ~self.mask
        unit = self.mask[..., None] * np.eye(self.mask.shape[-1])
        return mean * seen, covariance * (seen[..., None] & seen[..., None, :]) + unit


def find_gaps(graph: ModelGraph, likelihood_parents: frozenset[str]) -> dict[str, Gaps]:
    """The gaps of each partly observed variable, by the name of its observed part."""
    needed = {parameter.name for parameter in graph.with_ancestors(likelihood_parents)}
    gaps = {}
    for name, observed in graph.responses.items():
        stem = name.removesuffix("_observed")
        if stem in graph.deterministics and (parameter := graph.parameters.get(f"{stem}_unobserved")):
            gaps[name] = Gaps(parameter, observed, parameter.name in needed)
    return gaps
