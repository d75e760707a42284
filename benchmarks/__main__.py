"""Run the benchmarks, and print their tables as Markdown. Nothing else should be running."""

import argparse
import os
import platform
from importlib.metadata import version

from benchmarks import (
    acceleration,
    chains,
    factors,
    features,
    general,
    held_out,
    interfaces,
    items,
    maximum,
    papers,
    parts,
    passes,
    peers,
    real,
    scale,
    search,
    state_space,
    subjects,
    tables,
    variational,
)

SUITES = {
    "real": real.against_peers,
    "passes": passes.against_peers,
    "types": passes.other_types,
    "rate": passes.against_matrix_product,
    "maximum": maximum.time_to_maximum,
    "defaults": maximum.default_against_default,
    "search": search.against_long_runs,
    "held-out": held_out.against_defaults,
    "small-and-wide": search.small_and_wide,
    "interfaces": interfaces.methods,
    "command": interfaces.command,
    "reading": interfaces.reading,
    "memory": interfaces.memory,
    "acceleration": acceleration.rules,
    "coverage": general.coverage,
    "classes": tables.latent_classes,
    "paper": papers.against_stepmix,
    "outcome-coverage": papers.coverage,
    "selection": tables.selection,
    "regressions": tables.regressions,
    "subjects": subjects.against_peers,
    "many-subjects": subjects.at_scale,
    "subject-coverage": subjects.coverage,
    "missing": tables.missing_cells,
    "chains": chains.against_hmmlearn,
    "switching": chains.switching_against_peers,
    "state-space": state_space.against_statsmodels,
    "classic-series": state_space.classic_series,
    "state-space-search": state_space.against_many_starts,
    "long-series": state_space.at_scale,
    "variational": variational.against_scikit_learn,
    "variational-tables": variational.on_real_tables,
    "factors": factors.against_scikit_learn,
    "nmf": parts.against_scikit_learn,
    "features": features.everything,
    "commands": features.command,
    "scans": scale.to_the_maximum,
    "scanned-passes": scale.passes,
    "own": general.own_model,
    "items": items.against_mirt,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    chosen = parser.parse_args().suites or list(SUITES)
    if unknown := set(chosen) - set(SUITES):
        parser.error(f"unknown suites: {', '.join(unknown)}")
    tools = [f"{name} {version(name)}" for name in peers.available() if name != "mclust"]
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(", ".join(tools))
    for suite in chosen:
        print(f"\n## {suite}\n", flush=True)
        SUITES[suite]()
