"""A survey of subsets for people to read."""

from collections import Counter
from itertools import compress

import numpy as np

from skwbic.estimators.reports.layout import Block
from skwbic.inference.criteria.table import FACTORS
from skwbic.selection.report import Leaders, error_cell, shares
from skwbic.selection.results import TIE
from skwbic.selection.subsets.survey import Survey

MOST_EFFECTS = 30


def describe(survey: Survey) -> tuple[list[Block], list[str]]:
    """Describe the choice, the effects and the best subsets; and then the notes."""
    leaders = Leaders.of(survey.results, survey.criterion)
    leaders = leaders._replace(names=[f"[{name}]" for name in leaders.names])
    shown = np.sort(np.argsort(-survey.probabilities, kind="stable")[:MOST_EFFECTS])
    stars, names = np.where(survey.subsets[survey.best], "* ", "  "), survey.effects.names
    effects = {
        "  effect": [stars[i] + names[i] for i in shown],
        "inclusion": shares(survey.probabilities[shown]),
    }
    if any(errors := list(map(error_cell, survey.errors[shown]))):
        effects["± sampling"] = errors
    rest = f"The other {len(names) - len(shown):,} effects are less likely, and are in effects_."
    prior, *notes = _notes(survey)
    blocks: list[Block] = [leaders.choice("subset"), effects, rest * (len(shown) < len(names))]
    blocks += [*leaders.table(what="subset", prior=prior), _method(survey)]
    return blocks, notes + survey.doubts


def _method(survey: Survey) -> str:
    if survey.is_exhaustive:
        return f"All {len(survey.subsets):,} subsets were scored{survey.method}."
    return (
        f"The subsets are too many to list: a sampled search tried {survey.n_tried:,}, and "
        f"{len(survey.subsets):,} that stand for them were scored{survey.method}."
    )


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
        notes.append(f"Not chosen, being a combination of others: {', '.join(idle)}.")
    if barred := list(compress(survey.effects.names, survey.space.barred)):
        notes.append(f"In no subset, since they add no column: {', '.join(barred)}.")
    if survey.space.max_terms < np.inf:
        notes.append(
            f"With so few distinct rows, subsets had at most {survey.space.max_terms} terms."
        )
    if survey.space.toll:
        notes.append(
            f"With so many effects, the prior took {survey.space.toll:.2f} nats for each "
            f"effect beyond {survey.space.toll_free}."
        )
    if reasons := Counter(survey.scores.notes[values == -np.inf]):
        notes.append(
            f"{reasons.total():,} subsets have no {survey.criterion}, and so no weight. "
            f"{reasons.most_common(1)[0][0]}"
        )
    return notes
