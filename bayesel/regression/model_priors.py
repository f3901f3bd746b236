"""Prior probabilities of subsets, which depend on their number of free terms alone."""

import numpy as np
from scipy.special import betaln

from bayesel.arguments import check_choice, check_positive
from bayesel.errors import BayeselError
from bayesel.numerics.arrays import Array

type ModelPrior = str | tuple[str, float] | tuple[str, float, float]

DEFAULTS: dict[str, tuple[float, ...]] = {"uniform": (), "bernoulli": (0.5,), "beta-binomial": (1.0, 1.0)}


def log_prior_by_size(model_prior: ModelPrior, terms: int) -> Array:
    """The log prior probability of one subset with 0, 1, ... of the free terms."""
    name, parameters = _read(model_prior)
    size = np.arange(terms + 1.0)
    if name == "beta-binomial":
        a, b = parameters
        return betaln(a + size, b + terms - size) - betaln(a, b)
    (share,) = parameters or DEFAULTS["bernoulli"]
    if share >= 1:
        raise BayeselError(f"The Bernoulli model prior needs a probability below 1, not {share}.")
    return size * np.log(share) + (terms - size) * np.log1p(-share)


def describe(model_prior: ModelPrior) -> str:
    name, parameters = _read(model_prior)
    return name + (f"({', '.join(f'{value:g}' for value in parameters)})" if parameters else "")


def _read(model_prior: ModelPrior) -> tuple[str, tuple[float, ...]]:
    name, *given = model_prior if isinstance(model_prior, tuple | list) and model_prior else (model_prior,)
    if not isinstance(name, str) or len(given) not in (0, len(DEFAULTS.get(name, given))):
        raise BayeselError(
            "model_prior must be 'uniform', ('bernoulli', probability) or ('beta-binomial', a, b), "
            f"not {model_prior!r}."
        )
    check_choice("model_prior", name, DEFAULTS)
    return name, tuple(check_positive(f"A parameter of {name!r}", value) for value in given) or DEFAULTS[name]
