"""A model, with what it cannot say for itself."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pymc.logprob.transforms import Transform
from pymc.model.core import BaseModel

from bayesel.arguments import check_choice, check_count
from bayesel.errors import BayeselError

if TYPE_CHECKING:
    from bayesel.model.bambi.translation import Translation

type Forecaster = Callable[[Mapping[str, np.ndarray], int, np.random.Generator], np.ndarray]
"""From parameters with a leading axis of draws, and a number of steps, to a future path for each draw."""


class Search(Protocol):
    """A model's own way to its maximum likelihood. Parameters are on the user's scale, by name."""

    def starts(self, rng: np.random.Generator) -> Sequence[Mapping[str, np.ndarray]]: ...

    def collapsed(self, values: Mapping[str, np.ndarray]) -> bool:
        """Whether a maximum owes its height to a component that has shrunk on to a few values."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model and facts about it that bayesel cannot read from its graph.

    Parameters
    ----------
    model
        A PyMC or Bambi model. It is never modified. For Bambi, the attribute holds the PyMC model made from it.
    idata
        Posterior draws already made, for instance by `pm.sample` or Bambi's `fit`.
    potentials
        The role of each `pm.Potential` by name: ``"prior"`` or ``"likelihood"``.
    response_transform
        The PyMC transform that took the response common to all models to the one this model observes.
    observed
        The data behind a likelihood Potential, so that they can be checked against other models'.
    n_obs
        The number of observations for BIC and AICc, in place of the automatic count.
    notes
        What a reader of the results should know about the model, such as where its priors came from.
    search
        Starting points for maximum likelihood, in place of the general search.
    forecaster
        How to continue a time series, for `Average.forecast`.
    """

    model: Any
    _: KW_ONLY
    idata: xr.DataTree | None = field(default=None, repr=False)
    potentials: Mapping[str, str] | None = None
    response_transform: Transform | None = None
    observed: ArrayLike | None = field(default=None, repr=False)
    n_obs: int | None = None
    notes: tuple[str, ...] = ()
    search: Search | None = field(default=None, repr=False)
    forecaster: Forecaster | None = field(default=None, repr=False)
    translation: "Translation | None" = field(default=None, repr=False)  # set for a Bambi model

    def __post_init__(self) -> None:
        if not isinstance(self.notes, tuple | list) or not all(isinstance(note, str) for note in self.notes):
            raise BayeselError(f"notes must be a tuple of strings, not {self.notes!r}.")
        if isinstance(self.model, getattr(sys.modules.get("bambi"), "Model", ())):
            self._translate()
        if not isinstance(self.model, BaseModel):
            raise BayeselError(
                f"Expected a pm.Model, a bambi.Model or a Candidate, not {type(self.model).__name__}. "
                "Pass the model itself; draws that you already have go in Candidate(model, idata=...)."
            )
        if self.idata is not None and not isinstance(self.idata, xr.DataTree):
            raise BayeselError(f"idata must be the DataTree of a sampler, not {type(self.idata).__name__}.")
        if not isinstance(self.potentials, Mapping | None):
            raise BayeselError("potentials must map each Potential's name to 'prior' or 'likelihood'.")
        for name, role in (self.potentials or {}).items():
            check_choice(f"The role of the Potential {name!r}", role, ("prior", "likelihood"))
        if not isinstance(self.response_transform, Transform | None):
            raise BayeselError(
                "response_transform must be a PyMC transform such as pm.distributions.transforms.log, "
                f"not {self.response_transform!r}."
            )
        if self.n_obs is not None:
            check_count("n_obs", self.n_obs)

    def _translate(self) -> None:
        from bayesel.model.bambi.translation import Translation  # imports Bambi, which is optional

        translation = Translation(self.model)
        notes, transform = (*self.notes, *translation.notes), self.response_transform
        if transform is None and (transform := translation.logarithm) is not None:
            notes += (f"Its scores and predictions are for {transform.column!r}, not for the logarithm.",)
        fields = {"model": translation.model, "translation": translation, "response_transform": transform}
        for name, value in (fields | {"notes": notes}).items():
            object.__setattr__(self, name, value)


def as_candidate(model: Any) -> Candidate:
    return model if isinstance(model, Candidate) else Candidate(model)
