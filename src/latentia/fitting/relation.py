"""What `lt.relate` finds, as tables."""

from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
lazy from scipy.special import chdtrc

from latentia.core import text, tree
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.levels import codes_of, levels_of
from latentia.data.outputs import as_frame
from latentia.data.table import Level, Table
from latentia.errors import InputError
from latentia.families.base.cells import finite
from latentia.families.base.design import Design
from latentia.fitting.three_step import Assignment, class_log_odds, class_means
from latentia.inference.intervals import critical_value
from latentia.inference.uncertainty import Uncertainty
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.structure import Fitted

MOST_LEVELS = 50
_ESTIMATES = {"mean": "means", "probability": "probabilities", "odds_ratio": "odds_ratios"}
KNOWN = "The errors take the model as known, as it is not at the maximum for these rows."


@dataclass(frozen=True, repr=False)
class Relation:
    """How the classes differ in an outcome, or depend on covariates. It prints as tables.

    Attributes
    ----------
    means : array of shape (n_classes,)
        Of an outcome that is a number.
    probabilities : array of shape (n_classes, n_terms)
        Of an outcome that is a category. With few rows, one can fall a little outside 0 to 1.
    odds_ratios : array of shape (n_classes, n_terms)
        Of covariates, against the reference class. The first term is the intercept.
    terms : list of str
        The outcome's name or its categories, or else the covariates' terms.
    errors, lower, upper : arrays shaped like the estimates
        Standard errors and intervals. For odds ratios, the errors are those of their logarithms.
    table, tests : data frames
        A line for each estimate, and one for each Wald test that classes do not differ.
    """

    kind: str
    title: str
    noun: str
    classes: list[str]
    terms: list[str]
    estimates: Array
    covariance: Array
    level: float
    reference: int | None = None
    groups: dict[str, list[int]] = field(default_factory=dict)
    """The terms that are tested together."""
    notes: list[str] = field(default_factory=list)
    library: str | None = None
    fewest: float = np.inf
    """The rows behind the rarest category of an outcome, or the class where it is least seen."""
    heading: str = "class"
    """Of the column of `classes`, which for a chain's transitions are its moves."""
    contrasts: dict[str, Array] = field(default_factory=dict)
    """What each test sets to 0, as (contrasts, classes). By default, the classes' differences."""

    def __getattr__(self, name: str) -> Array:
        if name != _ESTIMATES.get(vars(self).get("kind", "")):
            raise AttributeError(name)
        return self._shown(self.estimates)

    def _shown(self, values: Array) -> Array:
        if self.kind == "mean":
            return values[:, 0]
        with np.errstate(over="ignore"):
            return np.exp(values) if self.kind == "odds_ratio" else values

    @property
    def _errors(self) -> Array:
        return np.sqrt(self.covariance.diagonal().clip(0)).reshape(self.estimates.shape)

    @property
    def errors(self) -> Array:
        """The standard errors."""
        return self._errors[:, 0] if self.kind == "mean" else self._errors

    @property
    def lower(self) -> Array:
        """The lower ends of the intervals."""
        return self._shown(self.estimates - critical_value(self.level) * self._errors)

    @property
    def upper(self) -> Array:
        """The upper ends of the intervals."""
        return self._shown(self.estimates + critical_value(self.level) * self._errors)

    @property
    def table(self) -> Any:
        """A frame with a line for each class and term."""
        return as_frame(estimate_columns(self), self.library)

    @property
    def tests(self) -> Any:
        """A frame of Wald tests: of all the classes, and for an outcome of each pair."""
        return as_frame(wald_columns(self), self.library)

    def __repr__(self) -> str:
        return summarise_relation(self)


def estimate_columns(found: Relation) -> dict[str, list[Any]]:
    places = [(k, j) for k, j in np.ndindex(found.estimates.shape) if k != found.reference]
    shown = found._shown(found.estimates), found.errors, found.lower, found.upper
    numbers = {
        name: [float(own.reshape(found.estimates.shape)[place]) for place in places]
        for name, own in zip((found.kind, "error", "lower", "upper"), shown, strict=True)
    }
    if found.kind == "odds_ratio":
        scores = [found.estimates[place] / found._errors[place] for place in places]
        numbers["p_value"] = [float(chdtrc(1, own**2)) for own in scores]
    names = {
        found.heading: [found.classes[k] for k, _ in places],
        "term": [found.terms[j] for _, j in places],
    }
    return names | numbers


def _differences(found: Relation) -> dict[str, Array]:
    each = np.eye(k := len(found.classes))
    pairs = combinations(range(k), 2) if found.reference is None and k > 2 else ()
    return {"all": each[1:] - each[0]} | {
        f"{found.classes[i]} and {found.classes[j]}": each[[j]] - each[i] for i, j in pairs
    }


def wald_columns(found: Relation) -> dict[str, list[Any]]:
    lines, n_terms = [], found.estimates.shape[1]
    for name, terms in found.groups.items():
        for which, of_classes in (found.contrasts or _differences(found)).items():
            contrasts = np.kron(of_classes, np.eye(n_terms)[terms])
            gaps = contrasts @ found.estimates.ravel()
            wald = _wald(gaps, contrasts @ found.covariance @ contrasts.T)
            lines.append((name, which, wald, len(gaps), float(chdtrc(len(gaps), wald))))
    names = "variable", text.plural(found.heading), "wald", "df", "p_value"
    return {name: [line[i] for line in lines] for i, name in enumerate(names)}


def _wald(gaps: Array, spread: Array) -> float:
    """NaN unless every contrast has its own variance, which too few clusters cannot give."""
    if not (np.isfinite(spread).all() and (spread.diagonal() > 0).all()):
        return np.nan
    errors = np.sqrt(spread.diagonal())
    correlations, scores = spread / np.outer(errors, errors), gaps / errors
    is_singular = np.linalg.eigvalsh(correlations)[0] < 1e-9
    return np.nan if is_singular else float(scores @ np.linalg.solve(correlations, scores))


def summarise_relation(found: Relation) -> text.Summary:
    error = "SE of log" if found.kind == "odds_ratio" else "SE"
    interval = f"{found.level * 100:g}% interval"
    estimates = [[found.noun, "term", found.kind.replace("_", " "), error, interval]]
    for name, term, *cells in zip(*estimate_columns(found).values(), strict=True):
        scale = cells[0] if found.kind == "odds_ratio" else 10 * cells[1]
        shown = text.estimate(cells[:4], scale)
        estimates.append([name, term, shown[0], text.number(cells[1], 10 * cells[1]), shown[2]])
    tested = ["no difference in", "between"]
    if found.contrasts:
        tested = ["no effect of", f"on {text.plural(found.heading)}"]
    tests = [[*tested, "Wald χ²", "df", "p"]]
    for name, which, wald, df, p in zip(*wald_columns(found).values(), strict=True):
        shown_p = "<0.001" if p < 0.001 else text.number(p, 0.1)
        tests.append([name, which, text.number(wald, 10), str(df), shown_p])
    return text.page(found.title, [estimates, tests], found.notes)


def _prepared(fit: Fitted[Any], inputs: Inputs, others: Table) -> tuple[Assignment, Table]:
    """With the other variables for each row that counts, or for each subject."""
    structure = fit.structure
    structure.refuse_bound("Relating classes to other variables")
    if (
        not isinstance(structure, DiscreteStructure)
        or structure.unit != "row"
        or structure.emissions.size < 2
    ):
        raise InputError("Only a mixture of two or more classes can be related to other variables.")
    if shared := [key for key in others.names or () if key in structure.keys]:
        raise InputError(f"{shared[0]!r} took part in finding the classes. Relate another column.")
    inputs = inputs.require_in_memory("relate").settled()
    if (weights := inputs.table.weights) is not None:
        inputs, others = inputs.counted(), others.take(np.flatnonzero(weights))
    if inputs.subjects:
        own = [
            inputs.grouping.shared(others.column(j), repr(key)) for j, key in enumerate(others.keys)
        ]
        others = Table((np.array(own).T,), others.names, levels=others.levels)
    return Assignment(fit, inputs), others


def of_outcome(fit: Fitted[Any], inputs: Inputs, outcome: Table, level: float) -> Relation:
    if outcome.n_columns != 1:
        raise InputError(f"The outcome must be one column, not {outcome.n_columns}.")
    (step, outcome), structure = _prepared(fit, inputs, outcome), fit.structure
    name, levels = outcome.label(0), levels_of(outcome, 0) if outcome.levels else ()
    if len(levels) > MOST_LEVELS:
        raise InputError(f"The outcome {name!r} has more than {MOST_LEVELS} categories.")
    values = codes_of(outcome, 0, levels)[:, None] if levels else finite(outcome).T
    values = (values == np.arange(len(levels))) + 0 * values if levels else values
    seen = ~np.isnan(values[:, 0])
    if (values[seen] == values[seen][:1]).all():
        raise InputError(f"The outcome {name!r} has no two different values.")
    estimates, covariance = class_means(step, values)
    notes = ["Corrected for errors of classification by the BCH method."]
    if levels and estimates.min() < 0:
        notes.append("The correction can carry a probability near 0 or 1 past that limit.")
    if n_missing := int((~seen).sum()):
        notes.append(f"The outcome is missing in {text.count(n_missing, 'row')}.")
    sizes = [*step.chances[seen].sum(axis=0), *(values[seen].sum(axis=0) if levels else ())]
    return Relation(
        "probability" if levels else "mean", f"{name} by {structure.noun}", structure.noun,
        structure.component_names, list(map(str, levels)) or [name], estimates, covariance,
        level, None, {name: list(range(1, len(levels))) if levels else [0]},
        notes + [KNOWN] * (not step.is_of_fit), structure.library, min(sizes),
    )  # fmt: skip


def of_covariates(
    fit: Fitted[Any], inputs: Inputs, covariates: Table, reference: Level, level: float
) -> Relation:
    step, covariates = _prepared(fit, inputs, covariates)
    design = Design.of("covariate", covariates, step.weights)
    whitened, covariance = class_log_odds(
        step, np.vstack([np.ones(covariates.n_rows), design.encode(covariates)])
    )
    to_user = np.kron(np.eye(len(whitened)), design.to_user)
    notes = ["Corrected for errors of classification by three-step maximum likelihood."]
    notes += [KNOWN] * (not step.is_of_fit)
    estimates, covariance = whitened @ design.to_user.T, to_user @ covariance @ to_user.T
    return _odds_ratios(fit.structure, design, estimates, covariance, reference, level, notes)


def of_own_covariates(
    structure: DiscreteStructure[Any], errors: Uncertainty, reference: Level, title: str = "share"
) -> Relation:
    """Those that were fitted with the model, in one step. `title` is among its `logits`."""
    if (design := structure.logits.get(title)) is None:
        raise InputError("The shares were fitted without covariates. Use lt.relate for others.")
    if structure.emissions.size < 2:
        raise InputError(f"With one {structure.noun}, there are no odds.")
    parts = f"{title}_intercept", f"{title}_coef"
    places = tree.unflatten(np.arange(len(errors.names)), errors.estimates, list(errors.estimates))
    estimates, chosen = (
        np.concatenate([own[parts[0]][..., None], own[parts[1]]], axis=-1)
        for own in (errors.estimates, places)
    )
    if estimates.ndim == 3:
        return _of_moves(structure, design, errors, estimates, chosen)
    covariance = errors.covariance[np.ix_(chosen.ravel(), chosen.ravel())]
    found = _odds_ratios(structure, design, estimates, covariance, reference, errors.level, [])
    if structure.unit == "row":
        return found
    return replace(found, title=f"{found.title}, at the first step", noun="first state")


def _of_moves(
    structure: DiscreteStructure[Any], design: Design, errors: Uncertainty, estimates: Array,
    places: Array,
) -> Relation:  # fmt: skip
    """`estimates` are (from, to, terms), and `places` are theirs in the errors' covariance."""
    names = structure.component_names
    left, entered = np.nonzero(~np.eye(len(names), dtype=bool))
    chosen, each = places[left, entered].ravel(), np.eye(len(left))
    contrasts = {"all": each} | {f"out of {name}": each[left == k] for k, name in enumerate(names)}
    return Relation(
        "odds_ratio", "Odds ratios of each move against staying", "move",
        [f"{names[i]} to {names[j]}" for i, j in zip(left, entered, strict=True)],
        ["intercept", *design.names], estimates[left, entered],
        errors.covariance[np.ix_(chosen, chosen)], errors.level, None, _groups(design),
        library=structure.library, heading="move", contrasts=contrasts,
    )  # fmt: skip


def _groups(design: Design) -> dict[str, list[int]]:
    """Each covariate's terms, after the intercept."""
    places = list(range(1, 1 + len(design.terms)))
    return {str(key): places[design.terms_of(j)] for j, key in enumerate(design.keys)}


def _odds_ratios(
    structure: DiscreteStructure[Any], design: Design, estimates: Array, covariance: Array,
    reference: Level, level: float, notes: list[str],
) -> Relation:  # fmt: skip
    names, (k, n_terms) = structure.component_names, estimates.shape
    if str(reference) in names:
        reference = names.index(str(reference))
    if not (isinstance(reference, int) and 0 <= reference < k):
        raise InputError(f"reference must be one of {text.series(names)}, not {reference!r}.")
    against = np.kron(np.eye(k) - np.eye(k)[reference], np.eye(n_terms))
    is_void = np.abs(against) @ np.isnan(covariance.diagonal()) > 0
    covariance = against @ np.nan_to_num(covariance) @ against.T
    covariance[is_void, is_void] = np.nan
    return Relation(
        "odds_ratio", f"Odds ratios against {structure.noun} {names[reference]}", structure.noun,
        names, ["intercept", *design.names], estimates - estimates[reference], covariance, level,
        reference, _groups(design), notes, structure.library,
    )  # fmt: skip
