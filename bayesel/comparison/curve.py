"""How a model's evidence, and its approximations, change as the data grow."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesel.arguments import RandomSeed, check_counts
from bayesel.comparison.display import as_html, as_text
from bayesel.criteria.growth import Growth
from bayesel.criteria.options import BUDGET, TOLERANCE, checked_options, working
from bayesel.errors import BayeselError, BayeselWarning
from bayesel.model.prefixes import Prefixes
from bayesel.model.subject import Subject


@dataclass(frozen=True, eq=False, repr=False)
class EvidenceCurve:
    """The log evidence of the first n observations, for each n.

    Attributes
    ----------
    table
        Indexed by rising `n`: `log_evidence`, `log_evidence_se`, `log_evidence_laplace`, `log_evidence_bic`,
        `max_loglik`, `reliable`, and the `method` that gave the exact value.
    notes
        For each n: why a score is missing, and any reason to doubt one.
    remarks
        What applies at every n.
    """

    table: pd.DataFrame
    notes: Mapping[int, tuple[str, ...]]
    remarks: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return as_text(*self._shown())

    def _repr_html_(self) -> str:
        return as_html(*self._shown())

    def _shown(self) -> tuple[pd.DataFrame, list[str], dict[str, tuple[str, ...]]]:
        table, sentences = self.table.drop(columns="method"), []
        last = table.iloc[-1]
        for label, column in (("Laplace", "log_evidence_laplace"), ("BIC", "log_evidence_bic")):
            if pd.notna(error := last[column] - last["log_evidence"]):
                side = "above" if error > 0 else "below"
                sentences.append(f"At n = {table.index[-1]}, {label} is {abs(error):.2f} {side} the exact value.")
        return table, [*sentences, *self.remarks], {f"n = {n}": own for n, own in self.notes.items()}


def evidence_curve(
    model: Any,
    sizes: Iterable[int],
    *,
    shuffle: bool = False,
    tolerance: float = TOLERANCE,
    budget: int = BUDGET,
    cores: int | None = None,
    backend: str = "numpy",
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> EvidenceCurve:
    """Exact, Laplace and BIC log evidence on the first n observations, for each n in `sizes`.

    Parameters
    ----------
    model
        A model of all the data. Its priors stay as they are at every n.
    sizes
        Numbers of observations, counted as `n_obs` counts them.
    shuffle
        Whether to take the observations in a random order, as sorted data need.
    tolerance, budget, cores, backend
        As in `evidence`, for each n.
    """
    counts, options = (
        check_counts("sizes", sizes),
        checked_options(random_seed, "smc", tolerance, budget, cores=cores, backend=backend),
    )
    with working(progressbar, options.hardware) as report:
        subject = Subject(model)
        prefixes = Prefixes(subject, options.generator("order") if shuffle else None)
        if counts[-1] > subject.n_units:
            raise BayeselError(f"sizes go up to {counts[-1]}, but the model has {subject.n_units} observations.")
        points = dict(zip(counts, Growth(prefixes, options, report).follow(counts), strict=True))
    for size, point in points.items():
        for doubt in point.doubts:
            warnings.warn(f"At n = {size}: {doubt}", BayeselWarning, stacklevel=2)
    table = pd.DataFrame([point.columns for point in points.values()], pd.Index(counts, name="n"))
    return EvidenceCurve(table, {n: point.doubts + point.notes for n, point in points.items()}, _remarks(subject))


def _remarks(subject: Subject) -> tuple[str, ...]:
    remarks = []
    if len(subject.terms) > 1:
        remarks.append("n counts the observations of all observed variables, which grow together in proportion.")
    if subject.n_obs not in (None, subject.n_units):
        remarks.append(f"BIC counts {subject.n_obs} observations in all, and a proportionate share at each n.")
    return (*remarks, *subject.candidate.notes)
