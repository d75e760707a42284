"""Choose among candidates of any structure."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from latentia.core.reduce import open_workers
from latentia.data.inputs import Inputs
from latentia.engine.settings import Settings, check_choice, generator
from latentia.errors import InputError
from latentia.fitting.fit import fit_spec
from latentia.fitting.likelihood_search import CRITERIA, LikelihoodSearch
from latentia.fitting.parallel_analysis import ParallelSearch
from latentia.fitting.ranking import Candidate, Cell, Ranking
from latentia.fitting.sizes import Sizes
from latentia.models.structure import Spec


def candidate_search(
    inputs: Inputs, spec: Spec, settings: Settings, criterion: str | None
) -> LikelihoodSearch | LossSearch:
    spec.kind.refuse_bound("A choice among candidates")
    inputs = spec.kind.accepted(inputs)
    if spec.kind.objective == "loss":
        return LossSearch(inputs, spec, settings, criterion or "held_out")
    check_choice("criterion", criterion or "bic", [*CRITERIA, "parallel"])
    if criterion == "parallel":
        return ParallelSearch(inputs, spec, settings)
    return LikelihoodSearch(inputs, spec, settings, criterion or "bic")


class LossSearch:
    """A loss always falls with the size, so each candidate is judged on held-out cells."""

    def __init__(self, inputs: Inputs, spec: Spec, settings: Settings, criterion: str) -> None:
        if criterion != "held_out":
            raise InputError(f"{spec.kind.name}'s rank is chosen by criterion='held_out'.")
        if settings.checkpoint:
            raise InputError(f"{spec.kind.name} takes no checkpoint.")
        rng = generator(settings.random_state)
        self._inputs, self._spec = inputs, spec
        self._settings = replace(settings, random_state=int(rng.integers(2**31)), callback=None)
        self._held_out_loss = spec.kind.cross_validation(inputs, rng)
        self._ranking = Ranking(criterion, {}, {}, "held-out loss")

    def choose(self, given: Iterable[int] | None, structures: Sequence[str]) -> Ranking:
        sizes = Sizes(given, structures, self._spec.kind, self._inputs.table)
        self._try(sizes.tried)
        while more := sizes.more(self._ranking.order[0][0]):
            self._try(more)
        return self._ranking

    def searched(self, cell: Cell) -> Candidate:
        return self._ranking.candidates[cell]

    def _try(self, sizes: list[int]) -> None:
        with open_workers(self._settings.n_jobs) as workers:
            found = workers.map(lambda index: self._candidate(sizes[index]), len(sizes))
        self._ranking.candidates.update(zip(((k, "") for k in sizes), found, strict=True))

    def _candidate(self, k: int) -> Candidate:
        spec, settings = self._spec.changed(n_components=k), replace(self._settings, n_jobs=1)
        fit = fit_spec(self._inputs, spec, settings)
        return Candidate(fit, self._held_out_loss(spec, settings), 0.0, True)
