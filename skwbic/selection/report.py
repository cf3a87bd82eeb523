"""A selector's results for people to read, as text or HTML."""

import re
from collections import Counter
from collections.abc import Sequence
from html import escape
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from skwbic.inference.criteria.table import FACTORS
from skwbic.numerics.arrays import Array

CLOSE = 0.5
"""A lead of fewer nats than this is called close, however precisely it is known."""


class Report(NamedTuple):
    """A headline, a table of formatted columns, and notes."""

    headline: str
    columns: dict[str, list[str]]
    notes: list[str]

    def text(self) -> str:
        """Return plain text, with the first column flush left and the others flush right."""
        padded = []
        for position, (heading, cells) in enumerate(self.columns.items()):
            width = max(map(len, [heading, *cells]))
            padded.append(
                [f"{cell:{'>' if position else '<'}{width}}" for cell in [heading, *cells]]
            )
        table = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        return "\n".join([self.headline, "", *table, "", *self.notes]).rstrip()

    def html(self) -> str:
        """Return HTML in which every name stays text."""

        def row(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(row("td", cells) for cells in zip(*self.columns.values(), strict=True))
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return (
            f"<div><p><strong>{escape(self.headline)}</strong></p><table><thead>"
            f"{row('th', list(self.columns))}</thead><tbody>{body}</tbody></table>{notes}</div>"
        )


def numbers(values: Array, digits: int = 3) -> list[str]:
    """Format a column; what is undefined shows as a dash."""
    return [f"{value:.{digits}f}" if np.isfinite(value) else "-" for value in values]


def marked(names: Sequence[str], best: int) -> list[str]:
    """Format the candidates' names, with a star before the winner's."""
    return [f"{'*' if i == best else ' '} {name}" for i, name in enumerate(names)]


def direction_note(criteria: Sequence[str]) -> str:
    """Say which way each column is better."""
    lower = ", ".join(name for name in criteria if FACTORS[name] < 0)
    return (
        f"For {lower}, lower is better. " * bool(lower) + "The score is in nats: larger is better."
    )


def lead_note(names: Sequence[str], scores: Array, errors: Array, best: int) -> list[str]:
    """Flag a winner that the runner-up nearly matches."""
    others = [i for i in np.argsort(-scores, kind="stable") if i != best and scores[i] > -np.inf]
    if not others:
        return []
    lead, error = scores[best] - scores[others[0]], np.hypot(errors[best], errors[others[0]])
    if lead >= max(CLOSE, 2 * error):
        return []
    note = f"The choice is close: {names[best]} leads {names[others[0]]} by {max(lead, 0):.2f} nats"
    if lead < 2 * error:
        return [f"{note}, which is within the Monte Carlo error ({error:.2g})."]
    return [f"{note} (Monte Carlo error {error:.2g})." if error else f"{note}."]


def edge_notes(params: Sequence[dict[str, Any]], best: int) -> list[str]:
    """Flag a winner at the end of a range of numbers, unless the range cannot go further."""
    notes = []
    for name, value in params[best].items():
        tried: set[Any] = {each[name] for each in params if isinstance(each.get(name), Real)}
        if isinstance(value, bool) or not isinstance(value, Real) or len(tried) < 2:
            continue
        is_least_count = isinstance(value, Integral) and int(value) <= 1
        if value == max(tried) or (value == min(tried) and not is_least_count):
            notes.append(f"The winner is at the edge of the grid ({name}={value}): try beyond it.")
    return notes


def short_names(names: Sequence[str]) -> list[str]:
    """Drop the steps' prefixes from the parameters in candidates' names, where none then clash."""
    keys = {key for name in names for key in re.findall(r"\w+__\w+(?==)", name)}
    ends = Counter(key.rpartition("__")[2] for key in keys)

    def shorten(match: re.Match[str]) -> str:
        parts = match[0].split("__")
        is_ambiguous = ends[parts[-1]] > 1 or parts[-2] == "prior"
        return "__".join(parts[-2:]) if is_ambiguous else parts[-1]

    return [re.sub(r"\w+__\w+(?==)", shorten, name) for name in names]


def clipped(text: str, width: int) -> str:
    """Return `text` on one line, less its middle if it is wider than `width`."""
    text = " ".join(text.split())
    tail = (width - 3) // 2
    return text if len(text) <= width else f"{text[: width - 3 - tail]}...{text[-tail:]}"
