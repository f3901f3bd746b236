"""Open a saved comparison."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayesel.comparison.compare import checked_models
from bayesel.comparison.posteriors import Posteriors
from bayesel.comparison.record import Record, resume
from bayesel.comparison.result import Comparison
from bayesel.comparison.scoring import Scores
from bayesel.comparison.storage.layout import read_saved
from bayesel.comparison.storage.netcdf import FilePath, checked_path
from bayesel.criteria.options import working
from bayesel.criteria.scorer import Scorer
from bayesel.errors import BayeselError, naming, quoted
from bayesel.model.signature import require_match
from bayesel.model.subject import Subject


def load(path: FilePath, models: Mapping[str, Any] | None = None, *, progressbar: bool = True) -> Comparison:
    """Read what `Comparison.save` wrote. Nothing in the file is run.

    Parameters
    ----------
    models
        The models by name, as `compare` took them; any others are ignored. They are needed only to predict, or
        to compute more. Raises `DataMismatchError` unless they and their data are the ones that were compared.
    progressbar
        For any work that the result does later.
    """
    saved = read_saved(checked_path("path", path))
    records = {name: saved.record(name) for name in saved.model_priors.index}
    given = None if models is None else checked_models(models)
    if given is not None and (absent := [name for name in records if name not in given]):
        raise BayeselError(f"`models` lacks {quoted(absent)}. Give every saved model, or leave `models` out.")
    sources, scores = dict[str, Scorer | Record](), dict[str, Scores]()
    for name, record in records.items():
        with naming(name):
            sources[name], scores[name] = _alone(record) if given is None else _reunited(record, given[name])
    posteriors = Posteriors(sources, progressbar)
    return Comparison(saved.table, saved.criteria, saved.model_priors, posteriors, scores, saved.seed)


def _alone(record: Record) -> tuple[Record, Scores]:
    evidence = record.scores.evidence
    return record, replace(record.scores, evidence=evidence and replace(evidence, _posterior=record))


def _reunited(record: Record, model: Any) -> tuple[Scorer, Scores]:
    assert record.signature is not None
    with working(False):
        require_match(subject := Subject(model), record.signature)
        scorer = Scorer(subject, record.options, units=record.units)
        return scorer, resume(scorer, record)
