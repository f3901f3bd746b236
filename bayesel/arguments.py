"""Checks of the plain arguments that many public calls share."""

from collections.abc import Collection, Iterator, Sequence, Set
from numbers import Integral, Real

import numpy as np

from bayesel.errors import BayeselError, quoted

type RandomSeed = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None


def as_generator(random_seed: RandomSeed) -> np.random.Generator:
    try:
        return np.random.default_rng(random_seed)
    except (TypeError, ValueError) as error:
        raise BayeselError(
            f"random_seed must be a non-negative integer, a NumPy Generator or None, not {random_seed!r}."
        ) from error


def check_count(name: str, value: object, least: int = 1) -> int:
    """Return `value` as an int; whole floats such as 1e6 are accepted."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or not isinstance(value, Real) or value < least:
        raise BayeselError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(float(value))


def check_counts(name: str, values: object) -> list[int]:
    """The distinct values, in rising order."""
    return sorted({check_count(f"Each of `{name}`", value) for value in listed(name, values)})


def listed(name: str, values: object) -> list[object]:
    """The entries of a list, array, Series or range of numbers, or a lone number."""
    entries = list(values) if isinstance(values, Iterator | Set) else np.ravel(np.array(values, dtype=object)).tolist()
    if not entries:
        raise BayeselError(f"{name} is empty. Give at least one number.")
    return entries


def check_positive(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise BayeselError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise BayeselError(f"{name} must be one of {quoted(choices)}, not {value!r}.")
