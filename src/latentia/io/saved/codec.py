"""Between a `Fitted` and the records of a saved file.

Every key of the format is spelt out here or in a structure's `record_type`, and msgspec checks a
file against those types. So renaming a field in the library changes no file.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

import msgspec
import numpy as np

from latentia.core import tree
from latentia.data.weights import Weighting
from latentia.engine.online import Stream
from latentia.engine.result import OtherMaximum, SearchReport
from latentia.engine.stopping import Reason
from latentia.errors import warn
from latentia.families.base.distribution import Distribution
from latentia.fitting.dependence import about_dependence
from latentia.inference.fit import Fit, Forgotten
from latentia.inference.uncertainty import Uncertainty
from latentia.io.saved.archive import own_family, read_archive, write_archive
from latentia.io.saved.migrations import migrated
from latentia.models.registry import STRUCTURES
from latentia.models.structure import Fitted, OwnFamilies, Structure

type _Arrays = dict[str, np.ndarray]
type _Positive = Annotated[float, msgspec.Meta(gt=0)]


class _Data(TypedDict):
    n_rows: Annotated[int, msgspec.Meta(ge=0)]
    total_weight: Annotated[float, msgspec.Meta(ge=0)]
    weight_type: Literal["counts", "sampling"] | None
    weight_scale: _Positive
    sample_size: float
    n_missing: int
    n_labelled: int
    degeneracy_penalty: float
    missing_codes: NotRequired[dict[str, list[str]]]


class _OtherMaximum(TypedDict):
    shortfall: float
    n_starts: int
    degenerate: bool
    estimated: bool


class _Search(TypedDict):
    n_starts: int
    n_reached: int
    n_moves: int
    others: list[_OtherMaximum]
    restarted: bool


class _Result(TypedDict):
    log_likelihood: float
    log_prior: float
    reason: str
    history: np.ndarray
    n_passes: float
    search: _Search
    path: tuple[_Arrays, ...]
    warnings: tuple[str, ...]
    default_method: Literal["information", "sandwich"]
    remarks: NotRequired[list[str]]
    design: NotRequired[str]


class _Errors(TypedDict):
    method: str
    level: float
    estimates: _Arrays
    errors: _Arrays
    lower: _Arrays
    upper: _Arrays
    names: list[str]
    covariance: np.ndarray
    flags: dict[str, str]
    remarks: list[str]
    profiled: list[str]


class _Stream(TypedDict):
    average: _Arrays
    recent: _Arrays
    total_weight: _Positive
    n_batches: Annotated[int, msgspec.Meta(gt=0)]


class _Document(TypedDict):
    kind: str
    settings: dict[str, Any]
    model: dict[str, Any]
    params: _Arrays
    data: _Data
    result: _Result
    errors: list[_Errors]
    stream: _Stream | None


class Saved(NamedTuple):
    fit: Fitted[Any]
    settings: dict[str, Any]
    """The arguments of the estimator's constructor."""


def save(path: str | os.PathLike[str], fit: Fitted[Any], settings: Mapping[str, Any]) -> None:
    structure, stream = fit.structure, fit.stream
    structure.before_saving(fit)
    document = _Document(
        kind=structure.name,
        settings=dict(settings),
        model=structure.to_record(),
        params=structure.params,
        data=_Data(
            n_rows=fit.n_rows,
            total_weight=fit.total_weight,
            weight_type=structure.weighting.kind,
            weight_scale=structure.weighting.scale or 1.0,
            sample_size=fit.sample_size,
            n_missing=fit.n_missing,
            n_labelled=fit.n_labelled,
            degeneracy_penalty=fit.degeneracy_penalty,
            missing_codes={name: list(codes) for name, codes in fit.missing_codes.items()},
        ),
        result=_result_record(fit),
        errors=[_record(_Errors, found) for found in fit.result.assessed.values()],
        stream=_record(_Stream, stream) if stream else None,
    )
    write_archive(path, document)
    if not fit.is_by_hand and (revealed := fit.describe().disclosive().warning()):
        warn(revealed)


def _result_record(fit: Fitted[Any]) -> _Result:
    result, search = fit.result, fit.result.search
    others = [_record(_OtherMaximum, other) for other in search.others]
    return _Result(
        log_likelihood=result.log_likelihood,
        log_prior=result.log_prior,
        reason=str(result.reason),
        history=result.history,
        n_passes=result.n_passes,
        search=_record(_Search, search) | {"others": others},
        path=result.path,
        warnings=fit.warnings,
        default_method=result.default_method,
        remarks=about_dependence(fit),
        design=fit.result.design,
    )


def _record(record_type: type, source: object) -> Any:
    """For a record whose keys are public attributes of `source`."""
    return {key: getattr(source, key) for key in record_type.__annotations__}


def load(path: str | os.PathLike[str], families: Iterable[Distribution] = ()) -> Saved:
    given = [families] if isinstance(families, Distribution) else families
    own = {family.name: family for family in given}
    return read_archive(path, own, partial(_decoded, partial(own_family, own=own)))


def _decoded(own: OwnFamilies, stored: dict[str, Any]) -> Saved:
    document: _Document = _checked(migrated(stored), _Document)
    kind, params, data = STRUCTURES[document["kind"]], document["params"], document["data"]
    if not all(leaf.dtype == np.float64 and np.isfinite(leaf).all() for leaf in params.values()):
        raise ValueError("its parameters are not finite numbers")
    structure = kind.from_record(_checked(document["model"], kind.record_type), params, own)
    n_jobs = _checked(document["settings"].get("n_jobs"), int | None)
    weighting = Weighting(data["weight_type"], data["weight_scale"])
    structure, stream = replace(structure, n_jobs=n_jobs, weighting=weighting), document["stream"]
    fit = Fitted(
        structure,
        _result_from(document["result"], structure, document["errors"]),
        n_rows=data["n_rows"],
        total_weight=data["total_weight"],
        sample_size=data["sample_size"],
        n_missing=data["n_missing"],
        n_labelled=data["n_labelled"],
        degeneracy_penalty=data["degeneracy_penalty"],
        missing_codes=data.get("missing_codes", {}),
        warnings=document["result"]["warnings"],
        remarks=document["result"].get("remarks", []),
        stream=stream
        and Stream(
            stream["average"], stream["recent"], stream["total_weight"], stream["n_batches"]
        ),
    )
    if fit.is_by_hand != (0 in (fit.n_rows, fit.total_weight)):
        raise ValueError("its counts are wrong")
    return Saved(fit, document["settings"])


def _result_from(record: _Result, structure: Structure, errors: list[_Errors]) -> Fit:
    shapes = tree.shapes(structure.publish(structure.params))
    each = (own for e in errors for own in (e["estimates"], e["errors"], e["lower"], e["upper"]))
    if record["history"].ndim != 1 or any(tree.shapes(own) != shapes for own in each):
        raise ValueError("its history or its errors have the wrong shapes")
    if any(e["covariance"].shape != (len(e["names"]),) * 2 for e in errors):
        raise ValueError("its errors' covariance has the wrong shape")
    search: dict[str, Any] = dict(record["search"])
    search["others"] = tuple(OtherMaximum(**other) for other in search["others"])
    return structure.result_type(
        params=structure.params,
        log_likelihood=record["log_likelihood"],
        log_prior=record["log_prior"],
        reason=Reason(record["reason"]),
        history=record["history"],
        n_passes=record["n_passes"],
        search=SearchReport(**search),
        path=record["path"],
        target=structure,
        data=Forgotten,
        default_method=record["default_method"],
        design=record.get("design", ""),
        assessed={(own["method"], own["level"]): Uncertainty(**own) for own in errors},
    )


def _checked(value: Any, kind: Any) -> Any:
    return msgspec.convert(value, kind, dec_hook=_as_array)


def _as_array(_: type, value: Any) -> Any:
    """A NumPy scalar is written as a plain number."""
    return np.array(value) if isinstance(value, int | float) else value
