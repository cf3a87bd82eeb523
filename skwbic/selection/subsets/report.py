"""A survey of subsets for people to read."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from skwbic.inference.criteria.table import FACTORS
from skwbic.selection.report import Report, direction_note, lead_note, marked, numbers
from skwbic.selection.results import TIE
from skwbic.selection.subsets.survey import Survey

SHOWN = 10
"""The subsets in a summary."""


class Reports(NamedTuple):
    """Two tables, one after the other."""

    effects: Report
    subsets: Report

    def text(self) -> str:
        """Return plain text."""
        return "\n\n".join(report.text() for report in self)

    def html(self) -> str:
        """Return HTML."""
        return "".join(report.html() for report in self)


def describe(survey: Survey) -> Reports:
    """Describe the effects, and the best subsets."""
    top, criterion = survey.order[:SHOWN], survey.criterion
    names, scores = [survey.name(i) for i in top], survey.scores.take(top)
    stars = np.where(survey.subsets[survey.best], "* ", "  ")
    by_effect = {
        "  effect": [star + name for star, name in zip(stars, survey.effects.names, strict=True)],
        "inclusion": numbers(survey.probabilities),
        "error": numbers(survey.errors),
    }
    by_subset = {
        "  subset": marked(names, 0),
        criterion: numbers(FACTORS[criterion] * scores.values),
        "score": numbers(scores.values),
        "error": numbers(scores.errors),
        "weight": numbers(survey.weights[top]),
    }
    notes = [direction_note([criterion]), *_notes(survey)]
    if survey.best == survey.top:
        notes += lead_note([f"[{x}]" for x in names], survey.log_posterior[top], scores.errors, 0)
    headline = (
        f"[{names[0]}] is chosen by {criterion}, with weight {survey.weights[survey.best]:.3f}."
    )
    return Reports(
        Report(f"{headline}\n{_method(survey)}", by_effect, []),
        Report(f"The best {len(top)} subsets:", by_subset, notes + survey.doubts),
    )


def _method(survey: Survey) -> str:
    how = " in closed form" * survey.is_closed_form
    if survey.is_exhaustive:
        return f"All {survey.n_scored:,} subsets were scored{how}."
    if survey.n_screened:
        how = f" of the {survey.n_screened:,} that it tried by Laplace's approximation"
    return f"The subsets are too many to list: a sampled search scored {survey.n_scored:,}{how}."


def _notes(survey: Survey) -> list[str]:
    values = survey.scores.values
    prior = "subset" if survey.space.uniform else "size of subset"
    notes = [f"The weights include a prior that makes every {prior} equally likely."]
    if values.max() > values[survey.best] + TIE:
        notes.append(
            f"[{survey.name(values.argmax())}] has the best {survey.criterion}, "
            f"{FACTORS[survey.criterion] * values.max():.3f}; model_prior='uniform' chooses by "
            "that alone."
        )
    if idle := [name for name in survey.held(survey.top) if name not in survey.held(survey.best)]:
        notes.append(f"Not chosen, being constant or a combination of others: {', '.join(idle)}.")
    if survey.max_terms < len(survey.effects.of_term):
        notes.append(f"With so few distinct rows, subsets had at most {survey.max_terms} terms.")
    if reasons := Counter(survey.scores.notes[values == -np.inf]):
        notes.append(
            f"{reasons.total():,} subsets have no {survey.criterion}, and so no weight. "
            f"{reasons.most_common(1)[0][0]}"
        )
    return notes
