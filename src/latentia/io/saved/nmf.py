"""What a saved file says of a factorisation. The rows' factors are data, and are left out."""

from typing import Any

import numpy as np

from latentia.fitting.nmf import NMFFit, NMFResult, NMFSubject
from latentia.fitting.nmf_recipe import NMFRecipe
from latentia.inference.fit import Forgotten
from latentia.io.saved.archive import describe_result, result_fields


def describe(fit: NMFFit) -> dict[str, Any]:
    keys = fit.keys if isinstance(fit.keys[0], str) else None
    return {
        "model": {
            "kind": "NMF",
            "recipe": fit.recipe.as_settings(),
            "keys": keys,
            "library": fit.library,
        },
        "params": {"parts": fit.parts},
        "data": {
            name: getattr(fit, name)
            for name in ("n_rows", "n_missing", "loss", "shares", "means", "misfit")
        },
        "result": describe_result(fit.result) | {"warnings": fit.warnings},
    }


def rebuilt(document: dict[str, Any]) -> NMFFit:
    model, outcome, parts = (
        document["model"],
        result_fields(document["result"]),
        document["params"]["parts"],
    )
    recipe, keys = NMFRecipe(**model["recipe"]), model["keys"] or range(parts.shape[1])
    if (
        parts.shape != (recipe.n_components, len(keys))
        or not (np.isfinite(parts) & (parts >= 0)).all()
    ):
        raise ValueError("its parts are not what it says")
    warnings, subject = outcome.pop("warnings"), NMFSubject(recipe, None)
    result = NMFResult(**outcome, params={"parts": parts}, target=subject, data=Forgotten)
    return NMFFit(recipe, keys, model["library"], result, **document["data"], warnings=warnings)
