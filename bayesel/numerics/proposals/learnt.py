"""A mixture that leaves most of its draws to a network.

The mixture keeps a share, which bounds the weights wherever the network has seen too little, and
still shapes the local moves.
"""

import math
from dataclasses import dataclass, fields, replace

import numpy as np

from bayesel.numerics.arrays import Array
from bayesel.numerics.proposals.gaps import fit_gaps
from bayesel.numerics.proposals.mixture import Mixture
from bayesel.numerics.proposals.network import Network, untrained_network
from bayesel.numerics.proposals.proposal import WHITENING_WARPS, Proposal
from bayesel.numerics.proposals.warp import Chain

NETWORK_SHARE = 0.92


@dataclass(frozen=True, eq=False)
class Learnt(Mixture):
    network: Network
    view: Chain  # outward, to where each column still has a meaning of its own; the network works there

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        z, learnt = np.empty((count, len(self.discrete))), rng.random(count) < NETWORK_SHARE
        z[learnt] = self.view.inward(self.network.sample(int(learnt.sum()), rng))[0]
        z[~learnt] = super().sample(int(np.sum(~learnt)), rng)
        return z

    def log_density(self, z: Array) -> Array:
        columns, log_det, _ = self.view.outward(z)
        return _blended(self.network.log_density(columns) + log_det, super().log_density(z))[0]

    def log_density_and_gradient(self, z: Array) -> tuple[Array, Array]:
        columns, log_det, pull_back = self.view.outward(z)
        backing, slope = super().log_density_and_gradient(z)
        total, share = _blended(self.network.log_density(columns) + log_det, backing)
        return total, slope + share[:, None] * (pull_back(self.network.gradient(columns)) - slope)

    def describe(self) -> str:
        return f"{super().describe()} behind a network"


def trained(proposal: Proposal, points: Array, steps: int, rate: float, rng: np.random.Generator) -> Proposal:
    """`proposal` with a network, new or its own, trained on `points`."""
    base, z = proposal.base, proposal.inward(points)[0]
    if not isinstance(base, Learnt):
        whitening = Chain(proposal.warps[-WHITENING_WARPS:])
        view = Chain((fit_gaps(whitening.outward(z)[0], base.discrete), whitening))
        parts = {field.name: getattr(base, field.name) for field in fields(base)}
        parts["sketchy"] = np.zeros_like(base.sketchy)
        base = Learnt(**parts, network=untrained_network(z, base.discrete, rng), view=view)
    columns = base.view.outward(z)[0]
    return replace(proposal, base=replace(base, network=base.network.trained(columns, steps, rate, rng)))


def _blended(learnt: Array, backing: Array) -> tuple[Array, Array]:
    """The log density of the blend, and the network's share of it."""
    learnt = learnt + math.log(NETWORK_SHARE)
    total = np.logaddexp(learnt, backing + math.log1p(-NETWORK_SHARE))
    return total, np.exp(learnt - total)
