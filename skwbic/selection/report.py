"""A selector's choice for people to read: in words, in a table, and what to do about it."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from skwbic.estimators.reports.layout import Block
from skwbic.inference.criteria.table import FACTORS
from skwbic.numerics.arrays import Array

CLOSE = 0.5
"""A lead of fewer nats than this is called close, however precisely it is known."""
CLEAR, LIKELY = 0.95, 0.75
SHOWN = 8
"""The candidates in a summary."""
SET_ASIDE = "Set aside"
LEAST = {"n_knots": 2}
"""Where the least value of a count is not 0 or 1."""
WEIGHTS = {
    "log_marginal_likelihood": "The weights are posterior probabilities, given that one is right.",
    "wbic": "The weights approximate posterior probabilities, given that one is right.",
    "bic": "The weights approximate posterior probabilities, given that one is right.",
    "switch": "A weight is the probability of being the model for the next row.",
}
PREDICTIVE_WEIGHTS = "The weights rank predictions, and are not posterior probabilities."


class Leaders(NamedTuple):
    """The best few rows of a selector's `results_`, from the winner down."""

    criterion: str
    names: list[str]
    columns: dict[str, Array]
    n_others: int

    @classmethod
    def of(cls, results: Mapping[str, Any], criterion: str) -> "Leaders":
        """Pick them from all the results."""
        top = np.lexsort([-results["score"], results["rank"]])[:SHOWN]
        numeric = {key: x for key, x in results.items() if not key.startswith("param")}
        columns = {key: np.array([values[i] for i in top]) for key, values in numeric.items()}
        names = short_names([results["name"][i] for i in top])
        return cls(criterion, names, columns, len(results["name"]) - len(top))

    def choice(self, what: str = "candidate") -> str:
        """Say which is chosen, and how surely."""
        name, value = self.names[0], ""
        by = "the switch distribution" if self.criterion == "switch" else self.criterion
        if factor := FACTORS.get(self.criterion):
            better = "lower" if factor < 0 else "larger"
            value = f" ({factor * self.columns['score'][0]:.1f}; {better} is better)"
        if len(self.names) == 1:
            return f"{name} was the only {what}, so {by}{value} compared nothing."
        return f"{name} is chosen by {by}{value}. {self._sureness(what)}"

    def _sureness(self, what: str) -> str:
        weights, errors = self.columns["weight"], self.columns["score_error"]
        if not np.isfinite(self.columns["score"][1:]).any() and weights[0] == 1:
            return (
                "The choice is clear."
                if self.criterion == "switch"
                else f"No other {what} has a score."
            )
        rival = 1 + int(weights[1:].argmax())
        with np.errstate(divide="ignore"):
            lead = np.log(weights[0]) - np.log(weights[rival])
        error = np.hypot(errors[0], errors[rival])
        if self.criterion == "switch":  # a tiny weight has a huge relative error
            error = np.hypot(errors[0], np.nan_to_num(errors[rival] * weights[rival] / weights[0]))
        if lead < 2 * error:
            return f"The choice is close: {self.names[rival]} is within the Monte Carlo error."
        if lead < CLOSE:
            return f"The choice is close: {self.names[rival]} does about as well."
        if lead < 2 * self.columns.get("difference_error", np.zeros_like(errors))[rival]:
            return f"Its lead over {self.names[rival]} could be chance in these rows."
        if weights[0] >= CLEAR:
            return "The choice is clear."
        if weights[0] >= LIKELY:
            return f"The data favour it, but {self.names[rival]} is not ruled out."
        return f"It leads, but others such as {self.names[rival]} remain plausible."

    def table(
        self, extras: Sequence[str] = (), what: str = "candidate", prior: str = ""
    ) -> list[Block]:
        """Return their table, with the criteria or other columns in `extras`, and its caption."""
        own, scores = self.columns, self.columns["score"]
        table = {f"  {what}": [f"{' ' if i else '*'} {x}" for i, x in enumerate(self.names)]}
        table["parameters"] = [str(size) for size in own["n_parameters"]]
        captions = []
        if self.criterion != "switch" and len(scores) > 1:
            table["behind"] = ["", *numbers(scores[0] - scores[1:])]
            captions.append('"behind" is in nats.')
        errors = own["score_error"] * (own["weight"] if self.criterion == "switch" else 1)
        statuses = own.get("status", [""] * len(errors))
        if any(cells := list(map(error_cell, errors, statuses))):
            table["± sampling"] = cells
        if "difference_error" in own:
            table["± rows"] = ["", *numbers(own["difference_error"][1:])]
        for name in [*extras, *own.keys() & {"max_pareto_k"}]:
            table[name] = (shares if name.endswith("weight") else numbers)(own[name])
        if lower := [name for name in extras if FACTORS.get(name, 0) < 0]:
            captions.append(f"For {', '.join(lower)}, lower is better.")
        if len(scores) == 1:
            return [table]
        table["weight"] = shares(own["weight"])
        for i, note in enumerate(own.get("note", ())):
            if SET_ASIDE in note or (scores[i] == -np.inf and note):
                table["weight"][i] = "set aside" if SET_ASIDE in note else "-"
        if self.n_others:
            rest = shares([1 - own["weight"].sum()])[0]
            captions.insert(0, f"Not shown: {self.n_others:,} more, with weight {rest} in all.")
        return [
            table,
            " ".join([*captions, WEIGHTS.get(self.criterion, PREDICTIVE_WEIGHTS), prior]).strip(),
        ]


def numbers(values: Array) -> list[str]:
    """Format a column of scores; what is undefined shows as a dash."""
    return [f"{round(value, 2) + 0.0:.2f}" if np.isfinite(value) else "-" for value in values]


def shares(values: Sequence[float] | Array) -> list[str]:
    """Format a column of probabilities, none of which is rounded to certainty."""
    return ["<0.001" if x < 0.001 else ">0.999" if x > 0.999 else f"{x:.3f}" for x in values]


def error_cell(error: float, status: str = "") -> str:
    """Format a Monte Carlo error; a value that was not sampled has none."""
    if status in ("approximate", "unmixed"):
        return status
    return "" if not error > 0 else "<0.001" if error < 0.001 else f"{error:.{2 + (error < 0.1)}f}"


def candidate_notes(results: Mapping[str, Any], best: int) -> list[str]:
    """Return the notes that bear on the choice; those that are alike come once."""
    names, alike = short_names(results["name"]), defaultdict(list)
    for i, note in enumerate(results["note"]):
        # One that was set aside matters only if it would have won.
        is_idle = SET_ASIDE in note and results["score"][i] < results["score"][best]
        if note and not is_idle and not note.startswith("Placed") and "Clearly beaten" not in note:
            alike[re.sub(r"[\d.,]+", "", note)].append(i)
    return [
        f"{names[first]}: {results['note'][first]}"
        + (f" Likewise {clipped('; '.join(names[i] for i in rest), 80)}." if rest else "")
        for first, *rest in alike.values()
    ]


def edge_notes(params: Sequence[dict[str, Any]], best: int, most: Mapping[str, int]) -> list[str]:
    """Flag a winner at the end of a range of numbers, unless it is the `most` or least there is."""
    notes = []
    for key, value in params[best].items():
        tried: set[Any] = {each[key] for each in params if isinstance(each.get(key), Real)}
        if isinstance(value, bool) or not isinstance(value, Real) or len(tried) < 2:
            continue
        name = key.rpartition("__")[2]
        can_fall = float(value) > LEAST.get(name, 1) if isinstance(value, Integral) else value != 0
        can_rise = float(value) < most.get(name, np.inf)
        if (value == max(tried) and can_rise) or (value == min(tried) and can_fall):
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
