"""Reads a formula: its smooth and group terms here, and its fixed effects through formulaic."""

import re
import warnings
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from skwbic.models.additive.design import FEW_LEVELS, MAX_COEFFICIENTS
from skwbic.models.additive.terms import (
    SIDE_RANK,
    Contrasts,
    Curve,
    Group,
    Interaction,
    Line,
    Shapes,
    Spread,
    Term,
)
from skwbic.numerics.arrays import Array

MAX_LENGTH = 20_000
MAX_TERMS = 1_000
MAX_FACTORS = 8
"""In one product such as a * b * c, whose terms double with each."""
MAX_CELLS = 100_000_000
MAX_KNOTS = 200
TOKENS = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|\*\*|.""", re.DOTALL)


def writable(names: Sequence[str]) -> list[str]:
    """Return what a formula calls the columns: no name may end its backticks, and become code."""
    found = list(names)
    for i, name in enumerate(names):
        if (safe := re.sub(r"`|\\\Z", "_", name) + "_" * (name in ("", "1"))) != name:
            while safe in found:
                safe += "_"
            found[i] = safe
    return found


def quoted(name: str) -> str:
    """Write a column's name as a formula needs it."""
    return name if name.isidentifier() else f"`{name}`"


def _split(text: str, separators: str) -> list[str]:
    """Split outside of brackets and quotes, leaving each separator at the start of its piece."""
    pieces, depth = [""], 0
    for token in TOKENS.findall(text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if depth < 0:
            break
        if depth == 0 and len(token) == 1 and token in separators:
            pieces.append("")
        pieces[-1] += token
    if depth:
        raise ValueError(f"The brackets of {text.strip()!r} in the formula do not match.")
    return pieces


def _parts(text: str, separator: str) -> list[str]:
    return [piece.removeprefix(separator).strip() for piece in _split(text, separator)]


def _inside(text: str, opening: str) -> str | None:
    """Return what the brackets hold, if all of `text` is `opening`, something and its closing."""
    found = re.fullmatch(rf"{opening}\s*\((.*)\)", text, re.DOTALL)
    depths = np.cumsum([(t == "(") - (t == ")") for t in TOKENS.findall(found[1] if found else "")])
    return found[1] if found and np.all(depths >= 0) else None


class Smooth(NamedTuple):
    """`s(a)` or `s(a, b)`, with its `k` if that is given."""

    variables: tuple[str, ...]
    n_knots: int | None = None

    def __str__(self) -> str:
        knots = [f"k={self.n_knots}"] * bool(self.n_knots)
        return f"s({', '.join([*self.variables, *knots])})"


class Grouping(NamedTuple):
    """`(effects | factors)`."""

    effects: str
    factors: tuple[str, ...]

    def __str__(self) -> str:
        return f"({self.effects} | {':'.join(self.factors)})"


class Parsed(NamedTuple):
    """A formula's three kinds of term. `fixed` is in formulaic's language."""

    fixed: str
    smooths: list[Smooth]
    groupings: list[Grouping]


def parse(formula: str, names: Sequence[str]) -> Parsed:
    """Take the smooth and group terms out of a formula over columns of these `names`."""
    if not isinstance(formula, str) or not formula.strip() or len(formula) > MAX_LENGTH:
        raise ValueError(
            f"formula must be None, or text such as 's(a) + b + (1 | g)' of at most "
            f"{MAX_LENGTH:,} characters; got {formula!r:.80}."
        )
    *left, right = _parts(formula, "~")
    response = "~".join(left)
    if response and (response.strip("`") in names or not re.fullmatch(r"`[^`]*`|[\w.]+", response)):
        raise ValueError(
            f"The formula's left side, {response!r}, must be left out, or be a plain name that X "
            "lacks. Pass the response as y, and drop it from X."
        )
    fixed, smooths, groupings = "", [], []
    for piece in _split(right, "+-"):
        text = piece.removeprefix("+").strip()
        if (arguments := _inside(text, "s")) is not None:
            smooths.append(_smooth(text, _parts(arguments, ",")))
        elif len(sides := _parts(_inside(text, "") or "", "|")) > 1:
            groupings += _groupings(text, sides)
        elif re.search(r"(?<![\w.])s\s*\(", bare := re.sub(r"`[^`]*`", "", text)) or (
            "|" in bare and not re.search(r"\w\(|\{", bare)
        ):
            raise ValueError(
                f"In the formula, {text!r} is no term. Smooth and group terms stand alone between "
                "plus signs, as in 's(a) + s(a, b) + (1 | g)'."
            )
        elif len(_split(text, "*")) > MAX_FACTORS:
            raise ValueError(f"In the formula, {text!r} passes the limit of {MAX_FACTORS} factors.")
        else:
            fixed += piece
    fixed = fixed.strip().removeprefix("+").strip() or "1"
    return Parsed(fixed, list(dict.fromkeys(smooths)), list(dict.fromkeys(groupings)))


def _smooth(text: str, arguments: list[str]) -> Smooth:
    knots = re.fullmatch(r"k\s*=\s*(\d+)", arguments[-1])
    variables = tuple(arguments[:-1] if knots else arguments)
    is_odd = any(not each or re.match(r"\w+\s*=", each) for each in variables)
    if is_odd or len(set(variables)) < len(variables) or len(variables) not in (1, 2):
        raise ValueError(
            f"In the formula, {text!r} is no smooth term. Write s(a), s(a, k=20) for more or fewer "
            "knots, or s(a, b) for an interaction with a number or a category."
        )
    if knots and not 3 <= int(knots[1]) <= MAX_KNOTS:
        raise ValueError(f"In the formula, k of {text!r} must lie between 3 and {MAX_KNOTS}.")
    return Smooth(variables, int(knots[1]) if knots else None)


def _groupings(text: str, sides: list[str]) -> list[Grouping]:
    if len(sides) != 2 or not all(sides):
        raise ValueError(
            f"In the formula, {text!r} is no group term. Write (1 | g), (a | g), (1 | g / h) for "
            "nested groups, or (1 | g) + (0 + a | g) for uncorrelated slopes."
        )
    nested = [
        tuple(_inside(x, "C") or x for x in _parts(part, ":")) for part in _parts(sides[1], "/")
    ]
    return [Grouping(sides[0], sum(nested[: i + 1], ())) for i in range(len(nested))]


class Columns:
    """The columns that formulaic makes of an expression, from a table of numbers and codes.

    A level that the fit did not see gets the average over those that it did.
    """

    def __init__(
        self,
        text: str,
        X: Array,
        names: Sequence[str],
        levels: Sequence[Sequence[Any] | None],
    ) -> None:
        formula = read_terms(text, names)
        self._used = {name: names.index(name) for name in variables_of(formula, names)}
        # C(a) makes a category of a column of numbers, which may still be a number elsewhere.
        calls = (
            re.match(r"C\((`[^`]*`|\w+)[,)]", f.expr) for term in formula for f in term.factors
        )
        made = {call[1].strip("`") for call in calls if call}
        self._levels = {name: levels[i] for name, i in self._used.items()}
        self._seen: dict[int, Array] = {}
        counts: dict[str, int] = {}
        for name, column in self._used.items():
            _refuse_missing(X[:, column], name)
            if levels[column] is not None or name in made:
                self._seen[column] = np.unique(X[:, column])
                counts[name] = len(self._seen[column])
        self._whole = [
            name
            for name in made & counts.keys()
            if not self._levels[name] and not np.any(self._seen[self._used[name]] % 1)
        ]
        for term in formula:
            width = np.prod([counts.get(name, 1.0) for name in variables_of([term], names)])
            if width > MAX_COEFFICIENTS or width * len(X) > MAX_CELLS:
                raise ValueError(
                    f"The fixed effect {term} has {width:,.0f} levels on {len(X):,} rows, past the "
                    f"limit of {MAX_COEFFICIENTS:,} levels or {MAX_CELLS:,} levels x "
                    "rows. A group term, as in (1 | g), takes far more."
                )
        self._spec = self._evaluate(formula, X, text).model_spec
        self.text, self.intercept = text, any(not term.degree for term in formula)
        self.names = list(self._spec.column_names)[self.intercept :]
        self.terms = {t: len(places) for t, places in self._spec.term_indices.items() if t.degree}
        """formulaic's terms, with the number of columns of each."""

    def _evaluate(self, spec: Any, X: Array, text: str) -> Any:
        import pandas
        from formulaic.errors import DataMismatchWarning, FormulaicError

        frame = pandas.DataFrame(
            {
                name: X[:, self._used[name]]
                if levels is None
                else pandas.Categorical.from_codes(X[:, self._used[name]].astype(int), list(levels))
                for name, levels in self._levels.items()
            },
            index=range(len(X)),
        )
        frame = frame.astype(dict.fromkeys(self._whole, int))
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("error", DataMismatchWarning)
                return spec.get_model_matrix(frame, context={}, na_action="ignore", output="numpy")
        except (FormulaicError, DataMismatchWarning) as error:
            raise ValueError(f"{text!r} in the formula cannot be evaluated. {error}") from error

    def __call__(self, X: Array) -> Array:
        """Return the columns, without the intercept."""
        for name, column in self._used.items():
            _refuse_missing(X[:, column], name)
        values = self._averaged(X)
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(
                f"{self.names[column]} in the formula is {values[row, column]} in row {row}. Use a "
                "transform that suits every row, such as np.log1p for a column with zeros."
            )
        return values

    def _averaged(self, X: Array) -> Array:
        for column, seen in self._seen.items():
            if (is_new := ~np.isin(X[:, column], seen)).any():
                values, new = np.zeros((len(X), len(self.names))), X[is_new]
                values[~is_new] = self._averaged(X[~is_new])
                for value in seen:
                    new[:, column] = value
                    values[is_new] += self._averaged(new) / len(seen)
                return values
        if not self.names or not len(X):
            return np.zeros((len(X), len(self.names)))
        return np.array(self._evaluate(self._spec, X, self.text), dtype=float)[:, self.intercept :]


def _refuse_missing(values: Array, name: str) -> None:
    if (is_missing := np.isnan(values)).any():
        raise ValueError(
            f"Column {name!r} of X contains NaN, first in row {is_missing.argmax()}. Under a "
            "formula no row is dropped for you: drop or impute them first, or use formula=None."
        )


def read_terms(text: str, names: Sequence[str]) -> Any:
    """Return formulaic's list of terms, in which a dot stands for every column."""
    try:
        import formulaic
    except ImportError as error:
        raise ImportError("A formula needs formulaic: pip install 'skwbic[formula]'.") from error

    # R's names have dots, which Python would take for attributes inside a call.
    dotted = {name for name in names if re.fullmatch(r"\w+(\.\w+)+", name)}
    words = r"""`[^`]*`|"[^"]*"|'[^']*'|[\w.]+"""
    text = re.sub(
        words, lambda x: f"`{x[0]}`" if x[0] in dotted and not x[0][0].isdigit() else x[0], text
    )
    try:
        terms = formulaic.Formula(text, _context={"__formulaic_variables_available__": list(names)})
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        plain = re.sub(r"\x1b\[[\d;]*m", "", str(error))
        raise ValueError(f"{text!r} in the formula cannot be read. {plain}") from error
    if not isinstance(terms, formulaic.SimpleFormula):
        raise ValueError(
            f"{text!r} in the formula has several parts. Write a group term as (1 | g)."
        )
    if len(terms) > MAX_TERMS:
        raise ValueError(f"The formula has {len(terms):,} terms; the limit is {MAX_TERMS:,}.")
    return terms


def write(term: Any) -> str:
    """Write one of formulaic's terms so that it can be read again."""
    forms: dict[str, Any] = {"lookup": quoted, "literal": str, "python": _call}
    return ":".join(forms[factor.eval_method.value](factor.expr) for factor in term.factors)


def _call(code: str) -> str:
    return code if _inside(code, r"[\w.]+") is not None else f"{{{code}}}"


def variables_of(terms: Any, names: Sequence[str]) -> list[str]:
    """Return the columns that some of formulaic's terms read."""
    found = {}
    for factor in (factor for term in terms for factor in term.factors):
        is_name = factor.eval_method.value == "lookup"
        for name in [factor.expr] if is_name else _names_in(factor.expr, names):
            found[name] = _index(name, names)
    return list(found)


def _names_in(code: str, names: Sequence[str]) -> Iterator[str]:
    """Yield the words of Python code that are columns, or stand where only a column could."""
    words = r"""`([^`]*)`|"[^"]*"|'[^']*'|(?<![\w.])([^\W\d]\w*)\b(\s*(?:[.(]|=(?!=)))?"""
    for in_quotes, word, follower in re.findall(words, code):
        is_free = word and not follower and re.search(rf"\(\s*{word}\s*[,)]", code)
        is_column = word in names and not follower.strip().startswith(("(", "="))
        if in_quotes or is_free or (is_column and (word, follower.strip()) != ("np", ".")):
            yield in_quotes or word


def _index(name: str, names: Sequence[str]) -> int:
    if name not in names:
        close = get_close_matches(name, names, 1)
        known = ", ".join(map(quoted, names[:12])) + ", ..." * (len(names) > 12)
        hint = f"Did you mean {quoted(close[0])}?" if close else f"Its columns are {known}."
        raise ValueError(f"The formula names {name!r}, which is no column of X. {hint}")
    return names.index(name)


class Formula:
    """A formula bound to a table. Called on rows, it gives the numbers that its `terms` read.

    The fixed effects come first. `s(a)` brings `a` with it, and `s(a, b)` brings `s(a)`, or a
    category's levels, for a side that the formula does not otherwise mention.
    """

    def __init__(
        self,
        text: str,
        X: Array,
        weights: Array,
        names: Sequence[str],
        levels: Sequence[Sequence[Any] | None],
    ) -> None:
        self.names, self.levels = list(names), levels
        self.parsed = parsed = complete(parse(text, names), self.names, levels)
        counted, weights = X[weights > 0], weights[weights > 0]

        def add(expression: str) -> list[int]:
            """Return where the columns of an expression are, making them if they are new."""
            if expression not in places:
                self._parts.append(part := Columns(expression, counted, self.names, levels))
                start = sum(len(each.names) for each in self._parts[:-1]) + len(self._copied)
                places[expression] = list(range(start, start + len(part.names)))
            return places[expression]

        self._parts: list[Columns] = []
        self._copied: list[int] = []
        places: dict[str, list[int]] = {}
        self.n_fixed, self.fixed = len(add(parsed.fixed)), self._parts[0]
        plain = [v for smooth in parsed.smooths for v in smooth.variables if v.strip("`") in names]
        plain += [factor for grouping in parsed.groupings for factor in grouping.factors]
        self._copied = list(dict.fromkeys(_index(name.strip("`"), self.names) for name in plain))
        where = {
            name: self.n_fixed + self._copied.index(self.names.index(name.strip("`")))
            for name in plain
        }
        for variable in (
            v for smooth in parsed.smooths for v in smooth.variables if v not in plain
        ):
            if len(found := add(variable)) != 1:
                raise ValueError(
                    f"In the formula, s() needs one column, which {variable!r} is not."
                )
            where[variable] = found[0]
        slopes = {grouping: add(grouping.effects) for grouping in parsed.groupings}
        table = self(counted)

        def side(name: str, n_knots: int | None) -> Term | None:
            if is_category(name, self.names, levels):
                group = Group(name, [where[name]], table, weights)
                if group.n_levels > FEW_LEVELS:
                    return group
                return Contrasts(name, group) if group.n_levels > 1 else None
            spread = Spread.of(name, where[name], table, weights)
            if len(spread.distinct) < 3:
                return Line(spread) if len(spread.distinct) > 1 else None
            curve = Curve(spread, max(spread.n_knots, n_knots or 0))
            return Shapes(name, curve, n_knots or SIDE_RANK)

        self.terms: list[Term] = []
        self.smooths: list[Smooth] = []
        """Those that have a term; a column of two values has no curve."""
        for smooth in parsed.smooths:
            variables, n_knots = smooth
            if len(variables) == 1:
                spread = Spread.of(variables[0], where[variables[0]], table, weights)
                if len(spread.distinct) > 2:
                    self.terms.append(Curve(spread, n_knots or spread.n_knots, beside_line=True))
                    self.smooths.append(smooth)
                continue
            first, second = (side(variable, n_knots) for variable in variables)
            if first and second:
                self.terms.append(Interaction(first, second))
                self.smooths.append(smooth)
        for grouping, columns in slopes.items():
            part = self._parts[list(places).index(grouping.effects)]
            if not part.intercept and not columns:
                raise ValueError(f"In the formula, {grouping} has no effects. Write (1 | g).")
            factors = [where[factor] for factor in grouping.factors]
            self.terms.append(
                Group(
                    str(grouping),
                    factors,
                    table,
                    weights,
                    slopes=dict(zip(part.names, columns, strict=True)),
                    intercept=part.intercept,
                )
            )

    def source(self, feature: int) -> int:
        """Return the table's column behind a grouping factor's."""
        return self._copied[feature - self.n_fixed]

    @property
    def used(self) -> set[int]:
        """The columns of the table that any term reads."""
        return {*self._copied, *(i for part in self._parts for i in part._used.values())}

    @property
    def column_sets(self) -> list[tuple[int, ...]]:
        """The columns of the table that each fixed or smooth term reads."""
        texts = [" : ".join(smooth.variables) for smooth in self.parsed.smooths]
        terms = [
            term for text in [self.fixed.text, *texts] for term in read_terms(text, self.names)
        ]
        return [tuple(map(self.names.index, variables_of([term], self.names))) for term in terms]

    def __str__(self) -> str:
        curved = [
            smooth.variables[0] for smooth in self.parsed.smooths if len(smooth.variables) == 1
        ]
        implied = {str(term) for text in curved for term in read_terms(text, self.names)}
        fixed = [
            write(t)
            for t in read_terms(self.fixed.text, self.names)
            if t.degree and str(t) not in implied
        ]
        terms = [
            *["0"] * (not self.fixed.intercept),
            *fixed,
            *self.parsed.smooths,
            *self.parsed.groupings,
        ]
        return " + ".join(map(str, terms)) or "1"

    def __call__(self, X: Array) -> Array:
        for column in self._copied:
            _refuse_missing(X[:, column], self.names[column])
        fixed, *others = (part(X) for part in self._parts)
        return np.hstack([fixed, X[:, self._copied], *others])


def is_category(variable: str, names: list[str], levels: Sequence[Any]) -> bool:
    """Whether an argument of `s()` is a column of categories."""
    return variable.strip("`") in names and levels[names.index(variable.strip("`"))] is not None


def complete(parsed: Parsed, names: list[str], levels: Sequence[Any]) -> Parsed:
    """Add the lower orders that smooth terms bring with them."""
    fixed, smooths = parsed.fixed, list(parsed.smooths)
    if len(smooths) + len(parsed.groupings) > MAX_TERMS:
        raise ValueError(f"The formula has more than {MAX_TERMS:,} terms, which is the limit.")
    mentioned = {str(term).strip("`") for term in read_terms(fixed, names)}
    mentioned |= {
        v.strip("`") for smooth in smooths if len(smooth.variables) == 1 for v in smooth.variables
    }
    mentioned |= {g.factors[0].strip("`") for g in parsed.groupings if len(g.factors) == 1}
    for variable in dict.fromkeys(v for smooth in parsed.smooths for v in smooth.variables):
        if variable.strip("`") not in mentioned:
            smooths.append(Smooth((variable,)))
    for smooth in [smooth for smooth in smooths if len(smooth.variables) == 1]:
        fixed += f" + {smooth.variables[0]}"
        if is_category(smooth.variables[0], names, levels):
            if smooth in parsed.smooths:
                raise ValueError(
                    f"In the formula, {smooth} is a curve of a category. Write "
                    f"{smooth.variables[0]}, or (1 | {smooth.variables[0]}) to shrink its levels."
                )
            smooths.remove(smooth)
    return Parsed(
        fixed, sorted(smooths, key=lambda smooth: len(smooth.variables)), parsed.groupings
    )


def with_lower_orders(formula: str | None, names: list[str], levels: Sequence[Any]) -> str:
    """Return a formula in which each term has its lower orders; None has a term for each column."""
    names = writable(names)
    if formula is None:
        columns = zip(map(quoted, names), levels, strict=True)
        return " + ".join(f"s({name})" if kinds is None else name for name, kinds in columns)
    fixed, smooths, groupings = complete(parse(formula, names), names, levels)
    terms = read_terms(fixed, names)
    if all(term.degree for term in terms):
        raise ValueError(f"Every subset needs the intercept, which {formula!r} leaves out.")
    products = ["*".join(_parts(write(term), ":")) for term in terms]
    return " + ".join(map(str, [*products, *smooths, *groupings]))
