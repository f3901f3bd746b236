"""The result of scaling the priors."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from bayesel.comparison.display import as_html, as_text
from bayesel.errors import quoted


@dataclass(frozen=True, eq=False, repr=False)
class PriorSensitivity:
    """Evidence and probabilities as the widths of the priors are multiplied by each scale.

    Attributes
    ----------
    table
        Indexed by rising `scale`, then `model`: `probability`, `probability_se`, `log_evidence`,
        `log_evidence_se`, `reliable`, and the `method` that gave the evidence.
    changes
        One row for each change of the most probable model: the `scale` at which it happens, and the leaders
        `below` and `above` it.
    scaled
        For each model, the parameters whose priors were scaled.
    notes
        For each model: the priors that were left as they are, and any reason to doubt a number.
    """

    table: pd.DataFrame
    changes: pd.DataFrame
    scaled: Mapping[str, tuple[str, ...]]
    notes: Mapping[str, tuple[str, ...]]

    @property
    def log_evidence(self) -> pd.DataFrame:
        """A row for each scale and a column for each model."""
        return self._wide("log_evidence")

    @property
    def probability(self) -> pd.DataFrame:
        """A row for each scale and a column for each model."""
        return self._wide("probability")

    def __repr__(self) -> str:
        return as_text(self._shown(), self._verdict(), self.notes)

    def _repr_html_(self) -> str:
        return as_html(self._shown(), self._verdict(), self.notes)

    def _wide(self, column: str) -> pd.DataFrame:
        return self.table[column].unstack()[list(self.scaled)]

    def _shown(self) -> pd.DataFrame:
        """A row for each model and a column for each scale."""
        column = "probability" if len(self.scaled) > 1 else "log_evidence"
        shown = self._wide(column).T.map("{:.3f}".format)
        shown = shown.rename(columns=("× {:.3g}" if shown.columns.map("{:.3g}".format).is_unique else "× {}").format)
        return shown.assign(reliable=self._wide("reliable").all()).rename_axis(column)

    def _verdict(self) -> list[str]:
        sentences = [
            f"The most probable model is {below!r} below a scale of {scale:.3g}, and {above!r} above it."
            for scale, below, above in self.changes.itertuples(index=False)
        ]
        known = self.probability.dropna()
        if not sentences and len(known) and len(self.scaled) > 1:
            leaders = known.idxmax(axis=1).unique()
            span = f"at every scale from {known.index[0]:.3g} to {known.index[-1]:.3g}"
            lead = f"{leaders[0]!r} is the most probable model {span}."
            sentences.append(lead if len(leaders) == 1 else f"The lead changes only within Monte Carlo error, {span}.")
        if len(doubted := self.table.index[~self.table["reliable"]].unique("model")):
            sentences.insert(0, f"UNRELIABLE: the evidence of {quoted(doubted)} failed a check at some scale.")
        return sentences
