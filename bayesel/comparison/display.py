"""A comparison as text and as HTML. Names are the user's text, and stay text."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd

WIDTH = 100
DECIMALS = {"probability": 4, "log_evidence": 3, "n_params": 0, "n_obs": 0}
SHORT_NAMES = {"log_evidence_laplace": "laplace", "log_evidence_bic": "-bic/2", "n_params": "d", "n_obs": "n"}


def as_text(table: pd.DataFrame, verdict: Sequence[str], notes: Mapping[str, Sequence[str]]) -> str:
    paragraphs = [textwrap.fill(sentence, WIDTH, subsequent_indent="  ") for sentence in verdict]
    if listed := _listed(notes):
        paragraphs += ["", "Notes", *(textwrap.fill(f"- {note}", WIDTH, subsequent_indent="  ") for note in listed)]
    return "\n".join([_formatted(table).to_string(line_width=WIDTH), "", *paragraphs])


def as_html(table: pd.DataFrame, verdict: Sequence[str], notes: Mapping[str, Sequence[str]]) -> str:
    paragraphs = "".join(f"<p>{escape(sentence)}</p>" for sentence in verdict)
    items = "".join(f"<li>{escape(note)}</li>" for note in _listed(notes))
    body = _formatted(table).to_html() + paragraphs + (f"<p>Notes</p><ul>{items}</ul>" if items else "")
    # The classes keep MathJax from reading a name such as $a_1$ as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _formatted(table: pd.DataFrame) -> pd.DataFrame:
    """Rounded, with each standard error beside its estimate."""
    columns = {}
    for name in table:
        if name == "reliable":
            columns[name] = table[name].map({True: "yes", False: "NO"})
        elif not name.endswith("_se"):
            text = table[name].map(f"{{:.{DECIMALS.get(name, 2)}f}}".format)
            if f"{name}_se" in table:
                text += table[f"{name}_se"].map(f" ± {{:.{DECIMALS.get(name, 2)}f}}".format)
            columns[SHORT_NAMES.get(name, name)] = text.where(table[name].notna(), "NaN")
    return pd.DataFrame(columns).rename_axis(None)


def _listed(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Each note once, after the models that it is about."""
    owners: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in own:
            owners.setdefault(note, []).append(name)
    return [f"{', '.join(names)}: {note}" for note, names in owners.items()]
