"""Write reference.md from the signatures and docstrings: `uv run docs/make_reference.py`."""

import dataclasses
import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path
from typing import Any

import bayesel as bs

PAGE = Path(__file__).with_name("reference.md")
WIDTH = 100
INTRODUCTION = """\
# Reference

Every public name, after `import bayesel as bs`. `docs/make_reference.py` writes this page from the source, and a
test keeps it current. Each heading links to the page that explains its names."""

TOPICS = {
    "[Comparison](comparison.md)": ["compare", "Comparison", "BayesFactor"],
    "[Averaging](averaging.md)": ["Average"],
    "[Models](models.md)": ["Candidate"],
    "[Evidence](evidence.md)": ["evidence", "Evidence"],
    "[Criteria](criteria.md)": ["mle", "MaximumLikelihood", "loo", "waic"],
    "[BIC](bic.md)": ["evidence_curve", "EvidenceCurve", "selection_study", "SelectionStudy"],
    "[Sensitivity](sensitivity.md)": ["PriorSensitivity"],
    "[Tests](tests.md)": [
        *("likelihood_ratio_test", "f_test", "wald_test", "score_test"),
        *("LinearRestriction", "HypothesisTest", "Bootstrap"),
    ],
    "[Cross-validation](cross-validation.md)": ["cross_validate", "CrossValidation"],
    "[Families](families.md)": [f"families.{name}" for name in bs.families.__all__],
    "[Subsets](subsets.md)": ["subsets", "Subsets"],
    "[Saving](saving.md)": ["load"],
    "[Plots](plots.md)": [name for name in bs.__all__ if name.startswith("plot_")],
    "[Errors and warnings](comparison.md#errors-and-warnings)": [
        *("BayeselError", "UndefinedScoreError", "DataMismatchError", "BayeselWarning")
    ],
}
BUILT_BY_USERS = bs.Candidate, bs.LinearRestriction


def reference() -> str:
    parts = [INTRODUCTION]
    for topic, names in TOPICS.items():
        parts += [f"## {topic}", *(part for name in names for part in entry(name))]
    return "\n\n".join(filter(None, parts)) + "\n"


def entry(name: str) -> list[str]:
    thing: Any = bs
    for step in name.split("."):
        thing = getattr(thing, step)
    heading = f"### `{name}`"
    if not inspect.isclass(thing) or thing in BUILT_BY_USERS:
        lines = textwrap.fill(call(name, thing), WIDTH, subsequent_indent="    ")
        return [heading, f"```text\n{lines}\n```", *described(thing)]
    if issubclass(thing, Exception):
        return [heading, f"A `{thing.__base__.__name__}`. {inspect.getdoc(thing)}"]
    rows, rest = members(thing)
    return [heading, summary(thing), f"It has {', '.join(rest)}." if rest else "", table("Member", rows)]


def call(name: str, function: Any) -> str:
    """Without annotations."""
    parameters = [x.replace(annotation=x.empty) for x in inspect.signature(function).parameters.values()]
    return f"{name}{inspect.Signature([x for x in parameters if x.name != 'self' and not x.name.startswith('_')])}"


def described(function: Any) -> list[str]:
    return [summary(function), table("Parameter", listed(function))]


def summary(thing: Any) -> str:
    return sections(thing)[0].strip()


def sections(thing: Any) -> list[str]:
    return re.split(r"\n\w+\n-{4,}\n", (inspect.getdoc(thing) or "").replace("``", "`"))


def listed(thing: Any) -> dict[str, str]:
    """A docstring's Parameters or Attributes."""
    items = re.findall(r"^(\S.*)\n((?: {4}.*\n?)+)", "".join(sections(thing)[1:]), re.MULTILINE)
    return {", ".join(f"`{name}`" for name in names.split(", ")): text for names, text in items}


def members(result: type) -> tuple[dict[str, str], list[str]]:
    """Those that have a description, and the rest."""
    rows = listed(result)
    fields = [f"`{field.name}`" for field in dataclasses.fields(result) if not field.name.startswith("_")]
    rest = [name for name in fields if name not in "".join(rows)]
    for name, member in vars(result).items():
        if name.startswith("_"):
            continue
        if inspect.isfunction(member):
            rows[f"`{call(name, member)}`"] = " ".join([summary(member), *map(": ".join, listed(member).items())])
        elif isinstance(member, property | cached_property):
            rows |= {f"`{name}`": summary(member)} if member.__doc__ else {}
            rest += [] if member.__doc__ else [f"`{name}`"]
    return rows, rest


def table(heading: str, rows: dict[str, str]) -> str:
    lines = [f"| {name} | {' '.join(text.split()).replace('|', r'\|')} |" for name, text in rows.items()]
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *lines]) if rows else ""


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
