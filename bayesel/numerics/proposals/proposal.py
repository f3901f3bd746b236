"""A proposal, and the choice among its forms by the density of held-out draws."""

from dataclasses import dataclass, replace

import numpy as np

from bayesel.numerics.arrays import Array, Mask
from bayesel.numerics.proposals.affine import Affine, fit_exact_standardising, fit_standardising, fit_whitening
from bayesel.numerics.proposals.bending import Bend, fit_bend
from bayesel.numerics.proposals.mixture import Mixture, growing_mixtures, standard_mixture
from bayesel.numerics.proposals.recentring import fit_recentring
from bayesel.numerics.proposals.relocation import Relocation, fit_relocation
from bayesel.numerics.proposals.tails import fit_tails
from bayesel.numerics.proposals.warp import Chain, Sample, Warp
from bayesel.numerics.symmetry import Folded
from bayesel.numerics.target import Coordinates, Target

MAX_BENDS = 3
SMALLEST_GAIN = 0.003  # in held-out log density per draw
COMPONENT_COST = 0.0015  # likewise; each component slows every later evaluation
LEADING_AXES = 6
LARGE_HIERARCHY = 60
WHITENING_WARPS = 2  # with which every fit ends


@dataclass(frozen=True, eq=False)
class Proposal(Chain):
    base: Mixture
    relocation: Relocation | None = None  # a move for exchangeable components, fitted to the same draws

    def log_density(self, x: Array) -> Array:
        z, log_det = self.inward(x)
        return self.base.log_density(z) - log_det

    @property
    def bent(self) -> bool:
        return not all(isinstance(warp, Affine) for warp in self.warps)

    @property
    def simple(self) -> bool:
        return len(self.base.weights) == 1 and not any(isinstance(warp, Bend) for warp in self.warps)

    def describe(self) -> str:
        kinds = [type(warp).__name__.lower() for warp in self.warps if not isinstance(warp, Affine)]
        return ", ".join([*kinds, self.base.describe()])


@dataclass(frozen=True)
class Effort:
    """How much a fit may try."""

    gradients: bool = False
    warps: bool = False
    bends: bool = True  # among the warps
    components: int = 1


def fit_proposal(
    target: Target,
    points: Array,
    temperature: float,
    effort: Effort,
    independent_share: float,
    rng: np.random.Generator,
) -> Proposal:
    """Fit to equally weighted `points`, in which related draws are neighbours."""
    gradients = None
    if effort.gradients:
        slopes = target.gradients(points)
        gradients = np.nan_to_num(slopes.prior + temperature * slopes.likelihood, posinf=0, neginf=0)
    # Whole runs are held out, so that copies of one draw do not fall on both sides.
    distinct = np.append(0, np.cumsum((points[1:] != points[:-1]).any(axis=1)))
    order = distinct if distinct[-1] >= 40 else np.arange(len(points))
    held_out = order * 40 // (order[-1] + 1) % 4 == 3
    start = _Draft((), Sample(points, gradients, target.coordinates.discrete, independent_share), held_out, 0.0)
    members = target.hierarchy.children.size if effort.warps else 0
    drafts = [start, start.then(fit_recentring(target, points, temperature, rng))] if members else [start]
    # On its way to the posterior, a large hierarchy passes through a funnel that only recentring can follow.
    if members >= LARGE_HIERARCHY and temperature < 1 and np.isfinite(drafts[-1].sample.points).all():
        del drafts[0]
    plain = best = _Whitened(drafts[0].standardised(), target.coordinates)
    for draft in drafts[1:]:
        best = best.or_better(draft.standardised())
    if effort.warps and effort.bends:
        for _ in range(MAX_BENDS):
            if (bent := best.improved_by(fit_bend(best.draft.training))) is best:
                break
            best = bent
        best = best.improved_by(fit_tails(best.draft.training))
    results = [best.mixed(effort.components)]
    # Warps suit one mode; between separate modes they can do more harm than good.
    if best is not plain and (len(results[0][1].base.weights) > 1 or isinstance(target, Folded)):
        results.append(plain.mixed(effort.components))
    _, proposal = max(results, key=lambda result: result[0])
    if effort.components > 1 and isinstance(target, Folded):
        return replace(proposal, relocation=fit_relocation(target, points, rng))
    return proposal


@dataclass(frozen=True, eq=False)
class _Draft:
    """The sample after some warps."""

    warps: tuple[Warp, ...]
    sample: Sample
    held_out: Mask
    log_det: Array | float  # at the held-out draws

    @property
    def training(self) -> Sample:
        return self.sample.rows(~self.held_out)

    def then(self, warp: Warp) -> "_Draft":
        sample, log_det = self.sample.through(warp)
        return _Draft((*self.warps, warp), sample, self.held_out, self.log_det + log_det[self.held_out])

    def standardised(self) -> "_Draft":
        return self.then(fit_standardising(self.sample))


class _Whitened:
    """A draft finished with a whitening, and its held-out score."""

    def __init__(self, draft: _Draft, coordinates: Coordinates) -> None:
        self.draft, self._coordinates = draft, coordinates
        self._whitening = fit_whitening(draft.training, draft.sample.points[draft.held_out])
        whitened = draft.then(self._whitening)
        bare = replace(whitened, sample=whitened.sample.without_gradients())
        self._final = bare.then(fit_exact_standardising(whitened.sample))
        self._standard = standard_mixture(self._final.training, self._coordinates)
        self.score = self._score(self._standard)

    def or_better(self, draft: _Draft) -> "_Whitened":
        if not np.isfinite(draft.sample.points).all():
            return self
        trial = _Whitened(draft, self._coordinates)
        return trial if trial.score > self.score + SMALLEST_GAIN else self

    def improved_by(self, warp: Warp | None) -> "_Whitened":
        return self if warp is None else self.or_better(self.draft.then(warp))

    def mixed(self, most_components: int) -> tuple[float, Proposal]:
        best, best_score, misses = self._standard, self.score, -1
        if most_components > 1:
            leading = self._whitening.axes[:, :LEADING_AXES]
            for mixture in growing_mixtures(self._final.training, self._coordinates, leading):
                if (score := self._score(mixture)) > best_score + COMPONENT_COST * len(mixture.weights):
                    best, best_score, misses = mixture, score, 0
                else:
                    misses += 1
                if misses == 2 or len(mixture.weights) >= most_components:
                    break
        return best_score, Proposal(self._final.warps, best)

    def _score(self, mixture: Mixture) -> float:
        final = self._final
        scores = mixture.log_density(final.sample.points[final.held_out]) - final.log_det
        return float(scores.mean()) if np.isfinite(scores).all() else -np.inf
