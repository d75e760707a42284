"""A fitted model as a file. docs/saving.md describes the format."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from latentia.families.base.distribution import Distribution
from latentia.fitting.mixture import MixtureFit
from latentia.fitting.nmf import NMFFit
from latentia.io.saved import mixtures, nmf
from latentia.io.saved.archive import read_archive, write_archive
from latentia.io.saved.conformance import check_types


class Saved(NamedTuple):
    kind: str
    fit: MixtureFit | NMFFit
    settings: dict[str, Any]
    """The arguments of the estimator's constructor."""


def save(
    path: str | os.PathLike[str], fit: MixtureFit | NMFFit, settings: Mapping[str, Any]
) -> None:
    described = nmf.describe(fit) if isinstance(fit, NMFFit) else mixtures.describe(fit)
    write_archive(path, {"settings": dict(settings), **described})


def load(path: str | os.PathLike[str], families: Iterable[Distribution] = ()) -> Saved:
    given = [families] if isinstance(families, Distribution) else families
    own = {family.name: family for family in given}

    def build(document: dict[str, Any]) -> Saved:
        kind = document["model"]["kind"]
        fit = nmf.rebuilt(document) if kind == "NMF" else mixtures.rebuilt(document, own)
        check_types(fit)
        return Saved(kind, fit, dict(document["settings"]))

    return read_archive(path, own, build)
