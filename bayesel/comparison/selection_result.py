"""The result of a selection study."""

from dataclasses import dataclass

import pandas as pd

from bayesel.comparison.display import as_html, as_text


@dataclass(frozen=True, eq=False, repr=False)
class SelectionStudy:
    """How often each criterion picked each model, on simulated data of each size.

    Attributes
    ----------
    table
        Indexed by `criterion`, rising `n` and `model`: the `share` of picks, its binomial `share_se`, the number
        of `replications` in which every model had the score, and whether all those scores were `reliable`.
    picks
        Indexed by `n` and `replication`: the model that each criterion picked, missing where one had no score.
    notes
        For each model: why scores were missing or doubtful, and how often.
    """

    table: pd.DataFrame
    picks: pd.DataFrame
    notes: dict[str, tuple[str, ...]]

    @property
    def shares(self) -> pd.DataFrame:
        """A row for each criterion and n, and a column for each model."""
        index = self.table.index
        return self.table["share"].unstack().reindex(index.droplevel("model").unique(), columns=index.unique("model"))

    def __repr__(self) -> str:
        return as_text(self._shown(), self._verdict(), self.notes)

    def _repr_html_(self) -> str:
        return as_html(self._shown(), self._verdict(), self.notes)

    def _shown(self) -> pd.DataFrame:
        shares = self.shares
        # The wrapping keeps a model's name from being taken for one of a comparison's columns.
        shares.columns = [f"picks {name!r}" for name in shares.columns]
        return shares.set_axis([f"{criterion}, n = {size}" for criterion, size in shares.index])

    def _verdict(self) -> list[str]:
        count, error = len(self.picks.index.unique("replication")), self.table["share_se"].max()
        head = f"Shares of {count} simulated data sets of each size."
        if error > 0:
            return [f"{head} Standard errors are at most {error:.3f}."]
        if not (fewest := self.table["replications"][self.table["replications"] > 0].min()) > 0:
            return [head]
        unseen = 1 - 0.05 ** (1 / fewest)
        return [f"{head} The picks never varied; one that was not seen may have a share of up to {unseen:.2g} (95%)."]
