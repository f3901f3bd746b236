"""The exceptions and warnings that bayesel raises."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class BayeselError(ValueError):
    """Input that cannot be used. The message gives the cause and the remedy."""


class UndefinedScoreError(BayeselError):
    """A score has no meaning for this model, though other scores may."""


class DataMismatchError(BayeselError):
    """Models, or a model and its draws, describe different data."""


class BayeselWarning(UserWarning):
    """A result was returned, but there is reason to doubt it."""


def quoted(names: Iterable[object]) -> str:
    return ", ".join(repr(str(name)) for name in names)


def as_sentence(error: Exception) -> str:
    """Messages begin in lower case, to follow a model's name."""
    return str(error)[:1].upper() + str(error)[1:]


@contextmanager
def naming(model_name: str) -> Iterator[None]:
    """Put the model's name in front of any `BayeselError` raised inside."""
    try:
        yield
    except BayeselError as error:
        raise type(error)(f"Model {model_name!r}: {error}") from error
