"""Results as text and as HTML. Names are the user's text, and stay text."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd

WIDTH = 100
DECIMALS = {"probability": 4, "log_evidence": 3, "n_params": 0, "n_obs": 0}
SHORT_NAMES = {"log_evidence_laplace": "laplace", "log_evidence_bic": "-bic/2", "n_params": "d", "n_obs": "n"}
BETTER = dict.fromkeys(["probability", "log_evidence", "log_evidence_laplace", "log_evidence_bic"], 1)
BETTER |= {"elpd_loo": 1, "elpd_waic": 1, "aic": -1, "aicc": -1, "bic": -1}
TIE = 1e-5  # scores closer than this differ only in where an optimiser stopped
NAME_WIDTH = 15  # ems, for names so long that they wrap
NOWRAP_LEFT = "text-align:left;white-space:nowrap"
ALARM = "border-left:4px solid #e8590c;padding-left:0.6em;font-weight:bold"


def as_text(table: pd.DataFrame, verdict: Sequence[str], notes: Mapping[str, Sequence[str]]) -> str:
    paragraphs = [textwrap.fill(sentence, WIDTH, subsequent_indent="  ") for sentence in verdict]
    if listed := _listed(notes):
        paragraphs += ["", "Notes", *(textwrap.fill(f"- {note}", WIDTH, subsequent_indent="  ") for note in listed)]
    width = max([WIDTH, *(len(str(name)) + WIDTH // 2 for name in table.index)])
    return "\n".join([_formatted(table).to_string(line_width=width), "", *paragraphs])


def as_html(table: pd.DataFrame, verdict: Sequence[str], notes: Mapping[str, Sequence[str]]) -> str:
    shown = _formatted(table)
    if "reliable" in shown and "log_evidence" in shown:  # side by side, since a wide table scrolls
        shown.insert(list(shown).index("log_evidence") + 1, "reliable", shown.pop("reliable"))
    best = {SHORT_NAMES.get(name, name): sign * table[name] for name, sign in BETTER.items() if name in table}
    leaders = {name: scores >= scores.max() - TIE for name, scores in best.items()}
    rivals = table.index.name == "model"
    bold = pd.DataFrame({name: leads for name, leads in leaders.items() if rivals and not leads.all()})
    alarms = [sentence for sentence in verdict if sentence.startswith("UNRELIABLE")]
    parts = [f'<p style="{ALARM}">{escape(sentence)}</p>' for sentence in alarms]
    parts += [html_table(shown, bold), html_lines([sentence for sentence in verdict if sentence not in alarms])]
    if items := "".join(f"<li>{escape(note)}</li>" for note in _listed(notes)):
        parts.append(f"<p><strong>Notes</strong></p><ul>{items}</ul>")
    return html_block(parts)


def html_block(parts: Sequence[str]) -> str:
    # The classes keep MathJax from reading a name such as $a_1$ as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def html_lines(lines: Sequence[str]) -> str:
    return f"<p>{'<br>'.join(map(escape, lines))}</p>"


def html_table(cells: pd.DataFrame, bold: pd.DataFrame | None = None) -> str:
    """A table of text that takes the page's colours, and scrolls where it is too wide."""
    bold = (pd.DataFrame() if bold is None else bold).reindex(cells.index, columns=cells.columns, fill_value=False)
    rows = []
    for name, texts, strong in zip(map(str, cells.index), cells.to_numpy(), bold.to_numpy(), strict=True):
        style = f"text-align:left;min-width:{NAME_WIDTH}em" if len(name) > 2 * NAME_WIDTH else NOWRAP_LEFT
        rows.append(f'<tr><th style="{style}">{escape(name)}</th>{"".join(map(_html_cell, texts, strong))}</tr>')
    titles = [cells.columns.name or "", *cells.columns]
    head = "".join(f'<th style="white-space:nowrap">{escape(str(name))}</th>' for name in titles)
    table = f'<table class="dataframe"><thead><tr>{head}</tr></thead><tbody>{"".join(rows)}</tbody></table>'
    return f'<div style="overflow-x:auto">{table}</div>'


def _html_cell(text: str, bold: bool) -> str:
    value, _, error = escape(text).partition(" ± ")
    value = f"<strong>{value}</strong>" if bold or text == "NO" else value
    return f"<td>{value}{f'&nbsp;<small>±&nbsp;{error}</small>' if error else ''}</td>"


def _formatted(table: pd.DataFrame) -> pd.DataFrame:
    """Rounded, with each standard error beside its estimate."""
    columns = {}
    for name in table:
        if name == "reliable":
            columns[name] = table[name].map({True: "yes", False: "NO"})
        elif pd.api.types.is_string_dtype(table[name]):
            columns[name] = table[name]
        elif not name.endswith("_se"):
            text = table[name].map(f"{{:.{DECIMALS.get(name, 2)}f}}".format)
            if f"{name}_se" in table:
                text += table[f"{name}_se"].map(f" ± {{:.{DECIMALS.get(name, 2)}f}}".format)
            columns[SHORT_NAMES.get(name, name)] = text.where(table[name].notna(), "NaN")
    corner = None if table.index.name == "model" else table.index.name
    return pd.DataFrame(columns).rename_axis(index=None, columns=corner)


def _listed(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Each note once, after the models that it is about."""
    owners: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in own:
            owners.setdefault(note, []).append(name)
    return [f"{'All' if len(names) == len(notes) > 2 else '; '.join(names)}: {note}" for note, names in owners.items()]
