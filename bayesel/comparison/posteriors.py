"""The draws behind a comparison, and the models that made them."""

import warnings
from collections.abc import Iterator, Mapping

import xarray as xr

from bayesel.comparison.record import Record, for_file
from bayesel.comparison.scoring import Scores
from bayesel.criteria.options import working
from bayesel.criteria.scorer import Scorer
from bayesel.errors import BayeselError, BayeselWarning, naming, quoted
from bayesel.model.posterior import Posterior

GIVE_MODELS = "Give them, as in bs.load(path, models=models)."


class Posteriors(Mapping[str, xr.DataTree]):
    """Each model's posterior as a DataTree, drawn when first asked for if no criterion needed it.

    A result that was loaded without its models has only their records.
    """

    def __init__(self, sources: Mapping[str, Scorer | Record], progressbar: bool) -> None:
        self._sources, self.progressbar = sources, progressbar

    def scorer(self, name: str) -> Scorer:
        if isinstance(source := self._sources[name], Record):
            raise BayeselError(f"This needs the models, which a saved result does not hold. {GIVE_MODELS}")
        return source

    def draws(self, name: str) -> Posterior:
        scorer = self.scorer(name)
        if not scorer.has_draws:
            with working(self.progressbar, scorer.options.hardware) as scorer.report, naming(name):
                sampled = scorer.sampled
            for message in sampled.integral.doubts + sampled.notes:
                warnings.warn(f"Model {name!r}: {message}", BayeselWarning, stacklevel=3)
        return scorer.sampled.posterior

    def record(self, name: str, scores: Scores) -> Record:
        """All that a file holds of one model. No draws are made for it."""
        with naming(name):
            source = self._sources[name]
            return source if isinstance(source, Record) else for_file(source, scores, whole=True)

    def __getitem__(self, name: str) -> xr.DataTree:
        if not isinstance(source := self._sources[name], Record):
            return self.draws(name).idata
        if source.idata is None:
            raise BayeselError(
                f"Model {name!r} was saved without draws, and making them needs the models. {GIVE_MODELS}"
            )
        return source.idata

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)

    def __repr__(self) -> str:
        return f"Posteriors of {quoted(self)}"
