"""Passes that each update rule needs from one k-means start, on 20,000 overlapping rows."""

from functools import partial
from statistics import geometric_mean

from benchmarks.measure import figure, row
from benchmarks.problems import OVERLAPPING, Shape, mixture
from benchmarks.rival_rules import Squarem
from latentia.data.inputs import gather
from latentia.engine.algorithms import make_rule
from latentia.engine.anderson import Anderson
from latentia.engine.driver import Climb
from latentia.engine.problem import Problem
from latentia.engine.rules import PlainEM
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL, Settings
from latentia.fitting.fit import fit_spec
from latentia.models.mixture.structure import GaussianMixtureStructure
from latentia.models.structure import Spec

RULES = {
    "quasi-Newton": partial(make_rule, "auto"),
    "gradient": partial(make_rule, "gradient"),
    "Anderson": Anderson,
    "SQUAREM": Squarem,
    "plain": PlainEM,
}
CASES = [(1, 2, 2), (2, 4, 4), (4, 5, 5), (8, 8, 8), (16, 4, 4), (1, 2, 4), (4, 3, 5)]
SEEDS = range(5)


def rules() -> None:
    row(["columns, groups, K", "parameters", *RULES], heading=True)
    for d, n_groups, k in CASES:
        passes: dict[str, list[float]] = {name: [] for name in RULES}
        lower = dict.fromkeys(RULES, 0)
        for seed in SEEDS:
            inputs = gather(mixture(Shape(20_000, d, n_groups), OVERLAPPING, seed))
            start = fit_spec(
                inputs,
                Spec.of(GaussianMixtureStructure, n_components=k),
                Settings(n_init=1, max_iter=0),
            )
            (model, rows), ends = start.result.target.bind(inputs), {}
            for name, rule in RULES.items():
                problem = Problem(model, rows)
                climb = Climb(problem, rule(model), start.result.params)
                climb.run(DEFAULT_TOL, DEFAULT_MAX_ITER)
                passes[name].append(problem.meter.rows / rows.n_rows)
                ends[name] = climb.point.log_likelihood
            for name, end in ends.items():
                lower[name] += end < max(ends.values()) - 0.01
        cells = (f"{figure(geometric_mean(passes[name]))} ({lower[name]})" for name in RULES)
        row([f"{d}, {n_groups}, {k}", model.n_parameters, *cells])
    print(f"\nIn brackets: runs of {len(SEEDS)} that ended over 0.01 nats below another rule's.")
