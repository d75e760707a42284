"""What the options of `latentia fit` ask for, in the terms of the library."""

import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from latentia.core.text import between_commas
from latentia.data.chunks import Chunks
from latentia.data.first_pass import sampled_inputs
from latentia.data.inputs import Inputs, gather, without
from latentia.data.levels import is_categorical
from latentia.data.table import Table
from latentia.engine.settings import check_choice
from latentia.errors import InputError
from latentia.families.base.catalogue import options_class
from latentia.families.gaussian.covariances import COVARIANCE_TYPES, all_structures
from latentia.fitting.sizes import default_sizes
from latentia.io.files.formats import is_typed_list
from latentia.io.files.listing import shown
from latentia.io.files.sheet import expanded, places_of
from latentia.models.common.limits import check_components, check_covariances
from latentia.models.registry import by_command_name, simplest
from latentia.models.structure import Spec, Structure

# The options that only some models take, and the library's name for each.
LIBRARY_NAMES = {
    "weights": "sample_weight",
    "weight_type": "sample_weight",
    "response": "y",
    "covariance": "covariance_type",
    "family": "families",
    "joint": "families",
    "loss": "beta_loss",
    "noise_type": "dynamics",
} | {
    name: name
    for name in (
        "labels",
        "covariates",
        "start_covariates",
        "sequences",
        "time",
        "lags",
        "initial",
        "n_mix",
        "dynamics",
        "order",
        "drift",
        "subjects",
        "offset",
        "random",
        "common",
        "equal_scale",
        "degree",
        "checkpoint",
        "noise",
        "zero_inflated",
        "fixed",
        "prior",
        "rotation",
    )
}
WORDED = ("categorical", "bernoulli")  # families that take a value label
LOSSES = {"squared": "frobenius", "kl": "kullback-leibler", "is": "itakura-saito"}
_OPTION = r"\s*(\w+)\s*=\s*(\[.*?\]|[^,]*)"
_FAMILY = re.compile(r"(?:(?P<columns>.+?)=)??(?P<name>[A-Za-z_ -]+)(?:\((?P<options>.*)\))?")


@dataclass(frozen=True)
class Request:
    file: str
    k: str | None
    columns: str | None
    exclude: str | None
    model: str | None
    covariance: str | None
    family: list[str]
    response: str | None
    weights: str | None
    weight_type: str | None
    clusters: str | None
    strata: str | None
    joint: list[str]
    outcome: str | None
    labels: str | None
    covariates: str | None
    subjects: str | None
    random: str | None
    common: str | None
    equal_scale: bool
    degree: str | None
    offset: str | None
    zero_inflated: bool
    noise: bool
    fixed: str | None
    prior: str | None
    sequences: str | None
    time: str | None
    lags: int | None
    initial: str | None
    start_covariates: str | None
    n_mix: int | None
    dynamics: str | None
    order: int | None
    drift: bool
    noise_type: str | None
    rotation: str | None
    loss: str | None
    criterion: str | None
    bootstrap_test: bool
    seed: int | None
    threads: int | None
    scheduler: str | None
    checkpoint: Path | None
    errors: str | None
    decimal: str | None
    separator: str | None
    encoding: str | None
    header: int | None
    sheet: str | None
    missing: list[str]
    drop_incomplete: bool
    json: bool
    plot: Path | None
    save: Path | None
    output: Path | None
    report: Path | None
    tables: Path | None

    @property
    def source(self) -> str:
        """As others may see it, with no password and none of the data."""
        return "TYPED_NUMBERS" if is_typed_list(self.file) else shown(self.file)

    def command(self) -> str:
        """As it could be typed again."""
        words = ["latentia", "fit", self.source]
        for name, given in list(vars(replace(self, scheduler=None)).items())[1:]:
            option = "-k" if name == "k" else f"--{name.replace('_', '-')}"
            for value in given if isinstance(given, list) else [given]:
                words += (
                    []
                    if value is None or value is False
                    else [option, *[str(value)] * (value is not True)]
                )
        return shlex.join(words)

    def kind(self, table: Table | None = None) -> type[Structure]:
        """Without --model, the simplest that takes all the options, and suits any `table`."""
        asked = {name: (name, own) for name, own in LIBRARY_NAMES.items() if getattr(self, name)}
        if self.covariance and table and not table.levels and _is_all_categories(table):
            table = None  # a covariance needs numbers, so ratings stay numbers
        kind = (
            by_command_name("--model", self.model.lower())
            if self.model
            else simplest(asked.values(), table)
        )
        if stray := sorted(name for name, names in asked.items() if not kind.takes(names)):
            raise InputError(
                f"--{stray[0].replace('_', '-')} does not go with --model {kind.command_name}."
            )
        if "y" in kind.accepts and not self.response:
            raise InputError(f"--model {kind.command_name} needs a --response.")
        return kind

    def spec(self, inputs: Inputs) -> Spec:
        """For the first of the candidates."""
        kind, loss = self.kind(inputs.table), self.loss and self.loss.lower()
        if loss:
            check_choice("--loss", loss, [*LOSSES, *LOSSES.values()])
        given = {
            "n_components": self.sizes(kind, inputs)[0],
            "covariance_type": self.covariance_types(kind, inputs)[0],
            **dict.fromkeys(["families", "family"], self._families(inputs.table)),
            "zero_inflated": self.zero_inflated,
            "noise": _word(self.noise_type) or self.noise or None,
            "lags": self.lags,
            "initial": _word(self.initial)
            if (self.initial or "").isalpha()
            else _from_json("--initial", self.initial),
            "n_mix": self.n_mix,
            "dynamics": _word(self.dynamics),
            "order": self.order,
            "drift": self.drift,
            "random": _terms(inputs.features, self.random),
            "common": _terms(inputs.features, self.common),
            "equal_scale": self.equal_scale,
            "degree": _degrees(inputs.features, self.degree),
            "fixed": _from_json("--fixed", self.fixed),
            "prior": self.prior
            if self.prior in ("default", "none")
            else _from_json("--prior", self.prior),
            "rotation": _word(self.rotation),
            "beta_loss": loss and LOSSES.get(loss, loss),
        }
        return Spec.of(kind, **{n: v for n, v in given.items() if v is not None})

    @property
    def spelt_criterion(self) -> str | None:
        return _word(self.criterion)

    @property
    def in_sequences(self) -> bool:
        return self.kind().unit == "sequence"

    @property
    def needs_memory(self) -> bool:
        """Whether it takes all the rows at once, however many they are."""
        is_one_sequence = self.in_sequences and not self.sequences
        has_resamples = self.spelt_criterion == "held_out" or self.bootstrap_test
        return self.kind().needs_memory or has_resamples or is_one_sequence or bool(self.outcome)

    def check_width(self, n_columns: int) -> None:
        """All the columns of a very wide file would be one Gaussian."""
        is_default = not (self.columns or self.family)
        if n_columns > 1000 and is_default and "covariance_type" in self.kind().options:
            k = 1 if self.k is None else self._given_sizes()[0]
            check_covariances((self.covariance or "full").lower(), n_columns, k)

    def sampled(self, chunks: Chunks, names: list[str]) -> Inputs:
        ids = {"sequences": self.sequences, "subjects": self.subjects}
        sides = {side: own and names[places_of(own, names)[0]] for side, own in ids.items()}
        has_codes = bool(self.joint) or any(
            family == "categorical" for _, family in map(_parsed, self.family)
        )
        return sampled_inputs(
            chunks, lambda table, **_: self.inputs(table), {**sides},
            in_sequences=self.in_sequences, has_codes=has_codes, n_jobs=self.threads,
        )  # fmt: skip

    def check_size(self) -> None:
        if self.k is not None:
            check_components(self._given_sizes()[-1])

    def sizes(self, kind: type[Structure], inputs: Inputs) -> range:
        """All that may be tried."""
        if self.k is None:
            sizes = default_sizes(kind, inputs.table)
            return sizes[-1:] if kind.objective == "ELBO" else sizes  # it removes the spare ones
        return self._given_sizes()

    def _given_sizes(self) -> range:
        if not (
            found := re.fullmatch(r"(\d+)(?:[:-](\d+))?", (self.k or "").strip())
        ) or not 0 < int(found[1]) <= int(found[2] or found[1]):
            raise InputError(
                f"-k must be a number from 1 up, or a range such as 1:6, not {self.k!r}."
            )
        return range(int(found[1]), int(found[2] or found[1]) + 1)

    def covariance_types(self, kind: type[Structure], inputs: Inputs) -> list[str]:
        if self.covariance is None:
            return [kind.options.get("covariance_type", "")]
        if self.covariance.lower() == "all":
            return all_structures(inputs.table.n_columns)
        spelt = {name.lower(): name for name in COVARIANCE_TYPES}
        chosen = [spelt.get(name.lower(), name) for name in between_commas(self.covariance)]
        for name in chosen or [""]:
            check_choice("--covariance", name, [*COVARIANCE_TYPES, "all"])
        return chosen

    @property
    def _covariates(self) -> list[str]:
        return [*between_commas(self.covariates), *between_commas(self.start_covariates)]

    def other_columns(self) -> list[str]:
        """Those that must be read besides --columns."""
        named = [
            self.weights,
            self.labels,
            self.sequences,
            self.time,
            self.subjects,
            self.offset,
            self.clusters,
            self.strata,
            *between_commas(self.outcome),
            *between_commas(",".join(self.joint)),
            *between_commas(self.response),
            *self._covariates,
        ]
        for columns, family in map(_parsed, self.family):
            named += [
                *columns,
                trials if isinstance(trials := getattr(family, "trials", None), str) else None,
            ]
        return [name for name in named if name]

    @property
    def names_modelled(self) -> bool:
        """Whether --family or --joint names some of the model's columns."""
        return bool(self.joint) or any(columns for columns, _ in map(_parsed, self.family))

    def code_columns(self) -> list[str]:
        """Those whose values are names, even where they look like numbers."""
        given = [columns or ["*"] for columns, f in map(_parsed, self.family) if f == "categorical"]
        given += [*map(between_commas, self.joint), [self.clusters or "", self.strata or ""]]
        given += [[self.time or ""]]
        return [
            name
            for names in [*given, [self.labels or "", self.sequences or "", self.subjects or ""]]
            for name in names
            if name
        ]

    def number_columns(self, names: Sequence[str]) -> set[str]:
        """Those that must be numbers, even if their values have labels."""
        takes_words = {"families", "family"} & set(self.kind().options)
        given = [(columns or ["*"], family) for columns, family in map(_parsed, self.family)]
        found = [name for own, family in given if family not in WORDED for name in own]
        found += ["*"] * bool(self.covariance or (self.model and not takes_words))
        if self.response:  # the family is its own
            found = between_commas(self.response) * all(own not in WORDED for _, own in given)
        words = [self.labels or "", self.sequences or "", self.time or "", *self._covariates]
        words += [name for own, family in given if family in WORDED for name in own if name != "*"]
        return set(expanded([*found, self.weights or "", self.offset or ""], names)) - set(
            expanded(words, names)
        )

    def spelt_out(self, names: Sequence[str]) -> Request:
        """With the ranges and patterns in --covariates and --family replaced by a file's names."""

        def named(text: str | None) -> str:
            return ",".join(expanded(between_commas(text), names))

        found = ((own.strip(), _FAMILY.fullmatch(own.strip())) for own in self.family)
        family = [named(m[1]) + own[m.end(1) :] if m and m[1] else own for own, m in found]
        lists = ("covariates", "start_covariates", "outcome", "response")
        spelt: dict[str, Any] = {name: named(getattr(self, name)) or None for name in lists}
        return replace(self, family=family, **spelt)

    def required(self, names: Sequence[str]) -> list[str]:
        """The columns without which --drop-incomplete drops a row."""
        if self.drop_incomplete and self.in_sequences:
            raise InputError("--drop-incomplete would join steps that are apart. Fill them in.")
        others = set(expanded(self.other_columns(), names))
        predictors = [name for name in names if self.response and name not in others]
        sides = [*between_commas(self.covariates), *[self.offset or ""] * bool(self.offset)]
        needed = [*predictors, *expanded(sides, names)]
        return needed if self.drop_incomplete else []

    def inputs(self, table: Table, weighed: bool = True) -> Inputs:
        if self.outcome:
            outcomes = {_spelt(table, name) for name in between_commas(self.outcome)}
            return replace(self, outcome=None).inputs(without(table, outcomes), weighed)
        if self.weights and not weighed:  # a piece of a file may have no weight at all
            unweighed = replace(self, weights=None, weight_type=None)
            return unweighed.inputs(without(table, {_spelt(table, self.weights)}))
        sides: dict[str, Any] = {
            "sample_weight": self.weights and _spelt(table, self.weights),
            "weight_type": self.weight_type and self.weight_type.lower(),
            "labels": self.labels and _spelt(table, self.labels),
            "sequences": self.sequences and _spelt(table, self.sequences),
            "subjects": self.subjects and _spelt(table, self.subjects),
            "clusters": self.clusters and _spelt(table, self.clusters),
            "strata": self.strata and _spelt(table, self.strata),
            "offset": self.offset and _spelt(table, self.offset),
            "time": self.time and _spelt(table, self.time),
        }
        for side in "covariates", "start_covariates":
            sides[side] = [
                _spelt(table, own) for own in between_commas(getattr(self, side))
            ] or None
        if not (response := [_spelt(table, name) for name in between_commas(self.response)]):
            return gather(table, **sides)
        y = table.select([table.keys.index(name) for name in response])
        predictors = expanded(between_commas(self.columns), list(map(str, table.keys)))
        inputs = gather(without(table, set(response), may_be_empty=True), y, **sides)
        only_covariates = {_spelt(table, name) for name in self._covariates} - set(predictors)
        return replace(inputs, predictors=without(inputs.features, only_covariates, True))

    def _families(self, table: Table) -> Any:
        given = [
            (tuple(_spelt(table, name) for name in columns), _respelt(table, family))
            for columns, family in map(_parsed, self.family)
        ]
        joint = [tuple(_spelt(table, name) for name in between_commas(own)) for own in self.joint]
        given += [(columns, "joint_categorical") for columns in joint]
        if not given:
            return None
        if self.response and (len(given) > 1 or set(given[0][0]) - set(table.keys)):
            raise InputError("With --response, give one --family: that of the response.")
        if len(given) == 1 and (not given[0][0] or self.response):
            return given[0][1]
        if len(dict(given)) < len(given):
            raise InputError("--family is given twice for the same columns.")
        families = dict(given)
        default = families.pop((), None)
        taken = {name for columns in families for name in columns}
        taken |= {own for _, f in given if isinstance(own := getattr(f, "trials", None), str)}
        rest = tuple(str(key) for key in table.keys if key not in taken)
        families |= {rest: default} if default and rest else {}
        # Here a list of categorical columns is only a list, and in the library they would be joint.
        return {
            key: family
            for columns, family in families.items()
            for key in (
                [c for c in columns if not any(c in own for own in joint)]
                if family == "categorical"
                else [columns]
            )
        }


def _word(text: str | None) -> str | None:
    return text and text.lower().replace("-", "_")


def _spelt(table: Table, name: str) -> str:
    """As the file spells it."""
    names = [str(key) for key in table.keys]
    return names[found[0]] if (found := places_of(name, names)) else name


def _terms(table: Table, text: str | None) -> list[str] | None:
    """Such as intercept, age^2 and sex=male, as the file spells their columns."""
    parts = (re.split("(?=[=^])", term, maxsplit=1) for term in between_commas(text))
    spelt = [_spelt(table, column) + "".join(rest) for column, *rest in parts]
    return [own.lower() if own.lower() == "intercept" else own for own in spelt] or None


def _degrees(table: Table, text: str | None) -> dict[str, int] | None:
    pairs = [own.rpartition("=") for own in between_commas(text)]
    if not all(name and degree.strip().isdecimal() for name, _, degree in pairs):
        raise InputError(f"--degree must be such as age=2, not {text!r}.")
    return {_spelt(table, name.strip()): int(degree) for name, _, degree in pairs} or None


def _respelt(table: Table, family: Any) -> Any:
    trials = getattr(family, "trials", None)
    return replace(family, trials=_spelt(table, trials)) if isinstance(trials, str) else family


def _parsed(text: str) -> tuple[list[str], Any]:
    """From such as `a,b=student_t(df=4)`."""
    if not (found := _FAMILY.fullmatch(text.strip())):
        raise InputError(
            "--family must be such as poisson, visits=poisson or 'hits=binomial(trials=10)', not "
            f"{text!r}."
        )
    name = re.sub("[ -]", "_", found["name"].strip().lower())
    if not found["options"]:
        return between_commas(found["columns"]), name
    kind = options_class(name)
    pairs = re.findall(_OPTION, found["options"])
    if stray := re.sub(_OPTION, "", found["options"]).strip(", "):
        raise InputError(f"In --family {text!r}, {stray!r} needs a name, as in trials=10.")
    try:
        family = kind(**{option: _value(value.strip()) for option, value in pairs})
    except TypeError as error:
        raise InputError(f"In --family {text!r}: {error}") from None
    return between_commas(found["columns"]), family


def _value(text: str) -> Any:
    try:
        return json.loads(re.sub(r"\binf\b", "Infinity", text))
    except ValueError:
        return text


def _from_json(option: str, text: str | None) -> Any:
    try:
        return text and json.loads(text)
    except ValueError as error:
        raise InputError(
            f"{option} must be a JSON object, with null where a value is free: {error}."
        ) from None


def _is_all_categories(table: Table) -> bool:
    return all(is_categorical(table.column(j)) for j in range(table.n_columns))
