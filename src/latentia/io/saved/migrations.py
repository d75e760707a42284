"""From each older version of the format to the next. Its names are those of the files."""

import math
from typing import Any

_STATISTICS = {"tallies": "outcome_counts", "starts": "start_counts", "moves": "transition_counts"}


def migrated(document: dict[str, Any]) -> dict[str, Any]:
    for version, step in enumerate((_from_version_1, _from_version_2), 1):
        document = step(document) if document["version"] <= version else document
    return document


def _from_version_2(old: dict[str, Any]) -> dict[str, Any]:
    """All weights were counts, and every row counted towards BIC's n."""
    data = old["data"]
    kind = None if data["total_weight"] == data["n_rows"] else "counts"
    size = data["total_weight"] if data["total_weight"] >= 2 else math.nan  # shares give no n
    new = {"weight_type": kind, "weight_scale": 1.0, "sample_size": size}
    return old | {"data": data | new, "result": old["result"] | {"default_method": "information"}}


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    model, data, stream = old["model"], old["data"], old.get("stream")
    kind, result = model.pop("kind"), {"log_prior": 0.0} | old["result"]
    if kind == "NMF":
        model |= data | {"options": model.pop("recipe")}
        data |= {"total_weight": data["n_rows"], "n_labelled": 0, "charge": 0.0}
    else:
        model["emissions"] = model.pop("parts")
    if kind in ("FactorAnalysis", "PPCA"):
        for params in old["params"], *result["path"]:
            del params["weights"]
    for name in ("average", "recent") if stream else ():
        pieces = ((*key.rpartition("."), leaf) for key, leaf in old["stream"][name].items())
        old["stream"][name] = {a + dot + _STATISTICS.get(b, b): leaf for a, dot, b, leaf in pieces}
    return old | {
        "kind": kind,
        "data": data | {"degeneracy_penalty": data["charge"]},
        "result": result,
        "errors": [{"profiled": []} | own for own in old.get("errors", ())],
        "stream": stream,
    }
