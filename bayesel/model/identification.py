"""Whether the likelihood determines a model's parameters, as AIC and BIC assume."""

import numpy as np
from pymc.distributions.mixture import MixtureRV
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors, explicit_graph_inputs
from pytensor.tensor.type import TensorType

from bayesel.errors import UndefinedScoreError, quoted
from bayesel.model.backend.rewriting import static_shape
from bayesel.model.distributions import is_random, nested_ops
from bayesel.model.likelihood import Term
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array, Mask

OTHER_SCORES = "Compare it by evidence, LOO or WAIC."
SINGULAR_BELOW = 1e-7
STEP, FAIR_EFFECT = 1e-4, 1e-6


def require_fixed_parameters(subject: Subject) -> None:
    """Refuse what the graph alone shows to be hierarchical, latent or discrete."""
    if not subject.terms:
        raise UndefinedScoreError("there is no maximum likelihood, because the model observes no data.")
    imputed = {gaps.parameter.name: gaps.latent for gaps in subject.gaps.values()}
    counted = [p for name, p in subject.graph.parameters.items() if name not in imputed]
    causes = (
        ([p.name for p in counted if p.name not in subject.likelihood_parents], "is absent from the likelihood"),
        ([name for name, latent in imputed.items() if latent], "is a latent variable"),
        ([p.name for p in counted if p.discrete], "is discrete"),
    )
    for names, cause in causes:
        if names:
            raise UndefinedScoreError(
                f"maximum likelihood, AIC and BIC are undefined, because {quoted(names)} {cause}. {OTHER_SCORES}"
            )


def require_identified(subject: Subject, points: Array, left_out: Mask | None = None) -> bool:
    """Refuse a model in which some change of the parameters leaves the data's distribution as it is.

    That is a singular Jacobian at all of some ordinary `points`. Returns False if it cannot be told.
    `left_out` marks entries of the pointwise likelihood to do without.
    """
    if any(term.distribution is None for term in subject.terms) or not subject.space.dim:
        return False
    masks = subject.by_term(np.zeros(subject.n_units, bool) if left_out is None else left_out)
    graphs = [graph for term, mask in zip(subject.terms, masks, strict=True) for graph in _settings_kept(term, mask)]
    if not graphs:
        return False
    program, unidentified = subject.space.program(graphs), None

    def around(point: Array, steps: Array) -> list[Array]:
        return [subject.space.join(program(*subject.space.split(point + np.diag(x)))) for x in (steps, -steps)]

    for point in [*points, 1e-3 * points[np.argmin(np.abs(points).sum(axis=1))]]:
        steps = np.where(subject.space.coordinates.transformed, STEP, STEP * np.abs(point) + 1e-12)
        with np.errstate(all="ignore"):
            ahead, behind = around(point, steps)
            # A step whose effect would drown in rounding is lengthened.
            effects = np.nan_to_num(np.abs(1 - behind / ahead)).max(axis=1)
            steps = np.maximum(steps, np.minimum(steps * FAIR_EFFECT / effects, STEP))
            ahead, behind = around(point, steps)
            # What rounding alone could produce counts as no change; a shorter step shows the error of the rest.
            change = np.where(np.abs(ahead - behind) > 1e-13 * np.abs(ahead), ahead - behind, 0)
            error = change - np.subtract(*around(point, 0.7 * steps)) / 0.7
        moved = np.any(change != 0, axis=0)
        change, error = change[:, moved], np.where(change.any(axis=1, keepdims=True), error[:, moved], 0)
        if not np.isfinite(error).all():
            continue
        for axis in (1, 0):
            largest = np.abs(change).max(axis=axis, keepdims=True, initial=1e-300)
            change, error = change / largest, error / largest
        _, sizes, directions = np.linalg.svd(np.linalg.qr(change.T, mode="r"))
        rank = int(np.sum(sizes > max(SINGULAR_BELOW * np.max(sizes, initial=0), 3 * np.linalg.norm(error))))
        if rank == subject.space.dim:
            return True
        unidentified = np.abs(directions[rank:]).max(axis=0) > 1e-3 * np.abs(directions[rank:]).max()
    if unidentified is None:
        return False
    raise singular_information(subject, unidentified)


def singular_information(subject: Subject, columns: np.ndarray) -> UndefinedScoreError:
    return UndefinedScoreError(
        "maximum likelihood, AIC and BIC are undefined, because the likelihood cannot tell some values of "
        f"{quoted(subject.space.coordinates.owners(columns))} apart, as with group effects or collinear "
        f"predictors. {OTHER_SCORES}"
    )


def is_mixture(subject: Subject) -> bool:
    """Whether a response is a mixture with unknown weights or components; a point mass at zero is not one."""
    distributions = [term.distribution for term in subject.terms if term.distribution is not None]
    return any(
        any(type(op) is MixtureRV for op in ops) and not any(getattr(op, "name", "") == "diracdelta" for op in ops)
        for ops in map(nested_ops, distributions)
    )


def _settings_kept(term: Term, left_out: Mask) -> list[Variable]:
    graphs = [] if left_out.all() else distribution_settings(term.distribution)
    if not left_out.any():
        return graphs
    kept = ~left_out.reshape(len(np.atleast_1d(left_out)), -1).all(axis=1)
    return [x[np.flatnonzero(kept)] if x.ndim and static_shape(x)[0] == len(kept) else x for x in graphs]


def distribution_settings(distribution: Variable) -> list[Variable]:
    """The arguments of a distribution, and of those inside it, that depend on parameters."""
    arguments = [x for drawn in ancestors([distribution]) if is_random(drawn) for x in drawn.owner.inputs]
    return [
        x
        for x in dict.fromkeys(arguments)
        if isinstance(x.type, TensorType)
        and x.dtype.startswith("float")
        and not any(map(is_random, ancestors([x])))
        and any(True for _ in explicit_graph_inputs([x]))
    ]
