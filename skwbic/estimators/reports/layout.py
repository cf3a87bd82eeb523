"""Results for people to read: text that fits 100 columns, and HTML for notebooks."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from typing import Self, TypeAlias

import numpy as np

WIDTH = 100
WRAPPER = textwrap.TextWrapper(WIDTH, break_on_hyphens=False)
Block: TypeAlias = str | Mapping[str, Sequence[str]]
"""A paragraph, or a table of formatted columns by their headings."""


class Report(str):
    """The text of some blocks, the first a headline. Notebooks show it as HTML."""

    blocks: tuple[Block, ...]

    def __new__(cls, *blocks: Block) -> Self:
        """Lay out the blocks that are not empty."""
        kept = tuple(filter(None, blocks))
        parts = [WRAPPER.fill(x) if isinstance(x, str) else _text_table(x) for x in kept]
        report = super().__new__(cls, "\n\n".join(parts))
        report.blocks = kept
        return report

    def __reduce__(self) -> tuple[type, tuple[Block, ...]]:
        return type(self), self.blocks

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        headline, *rest = (
            f"<p>{escape(x)}</p>" if isinstance(x, str) else _html_table(x) for x in self.blocks
        )
        return f"<div><div style='font-weight: bold'>{headline}</div>{''.join(rest)}</div>"


def _text_table(columns: Mapping[str, Sequence[str]]) -> str:
    """Set the first column flush left and the others flush right, cutting the widest to fit."""
    cells = [
        ["".join(c if c.isprintable() else " " for c in x) for x in [key, *column]]
        for key, column in columns.items()
    ]
    widths = [max(map(len, column)) for column in cells]
    while sum(widths) + 2 * (len(widths) - 1) > WIDTH and max(widths) > 3:
        widths[int(np.argmax(widths))] -= 1

    def fitted(cell: str, width: int) -> str:
        # Names that are alike most often differ at their ends.
        tail = (width - 1) // 2
        return cell if len(cell) <= width else f"{cell[: width - 1 - tail]}…{cell[-tail:]}"

    padded = [
        [f"{fitted(cell, width):{'>' if i else '<'}{width}}" for cell in column]
        for i, (column, width) in enumerate(zip(cells, widths, strict=True))
    ]
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def _html_table(columns: Mapping[str, Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        first, *rest = map(escape, cells)
        others = "".join(f"<{tag}>{cell}</{tag}>" for cell in rest)
        return f"<tr><{tag} style='text-align: left'>{first}</{tag}>{others}</tr>"

    body = "".join(row("td", cells) for cells in zip(*columns.values(), strict=True))
    return f"<table><thead>{row('th', list(columns))}</thead><tbody>{body}</tbody></table>"


def rounded(value: float, precision: float) -> str:
    """Format `value` to the second digit of `precision`, and to three digits if it has none."""
    if not np.isfinite(value):
        return "-" if np.isnan(value) else str(value)
    if not 0 < precision < np.inf:
        return f"{value:.3g}"
    decimals = 1 - int(np.floor(np.log10(precision)))
    if -6 < decimals <= 6 and abs(value) < 1e10:
        return f"{round(value, max(decimals, 0)) + 0.0:.{max(decimals, 0)}f}"
    digits = int(np.floor(np.log10(max(abs(value), precision)))) + decimals
    return f"{value:.{min(digits, 8)}e}"
