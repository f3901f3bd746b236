"""A folder of finished models, each in a file named after all that its results depend on."""

import re
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

from bayesel.comparison.record import Record
from bayesel.comparison.storage.layout import Saved, read_saved, write_saved
from bayesel.comparison.storage.netcdf import FilePath, checked_path
from bayesel.comparison.table import table_of
from bayesel.comparison.weighting import checked_priors
from bayesel.criteria.scorer import Scorer
from bayesel.errors import BayeselError, BayeselWarning
from bayesel.model.fingerprint import fingerprint
from bayesel.model.signature import require_match

LIBRARIES = "bayesel", "pymc", "pytensor"


class Checkpoint:
    """Without a seed any run is as good as another, so an unseeded run takes up an earlier one's results."""

    def __init__(self, folder: FilePath, criteria: tuple[str, ...], seeded: bool) -> None:
        self._folder, self._criteria, self._seeded = checked_path("checkpoint", folder), criteria, seeded
        self._versions = [version(name) for name in LIBRARIES]
        self._paths: dict[str, Path] = {}
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()
        except OSError as error:
            raise BayeselError(
                f"checkpoint must be a folder that can be written to, and {str(folder)!r} is not: {error.strerror}."
            ) from error

    def find(self, name: str, scorer: Scorer) -> Record | None:
        """Ask before `store`, which puts the results where this looked for them."""
        options = scorer.options
        settings = options.method, options.settings, options.hardware.backend, options.entropy if self._seeded else None
        key = fingerprint(scorer.subject, [name, sorted(self._criteria), settings, scorer.units, self._versions])
        stem = "_".join(re.findall("[A-Za-z0-9]+", name))[:40] or "model"
        self._paths[name] = path = self._folder / f"{stem}-{key[:32]}.nc"
        try:
            record = read_saved(path).record(name)
            assert record.signature is not None
            # No fingerprint sees what a custom function reads from a file.
            require_match(scorer.subject, record.signature)
        except BayeselError:  # absent, damaged or stale
            return None
        return record

    def store(self, name: str, record: Record) -> None:
        priors = checked_priors(None, [name])
        table = table_of({name: record.scores}, self._criteria, priors)
        try:
            write_saved(
                self._paths[name], Saved(table, self._criteria, priors, record.options.entropy[0], lambda _: record)
            )
        except BayeselError as error:  # a full disk need not end the run
            warnings.warn(f"Model {name!r} has no checkpoint: {error}", BayeselWarning, stacklevel=4)
