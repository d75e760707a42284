"""Every structure that a file or the command can name."""

from collections.abc import Collection

from latentia.data.table import Table
from latentia.engine.settings import check_choice
from latentia.models.factor.structure import FactorStructure, PPCAStructure
from latentia.models.hmm.structure import ChainStructure
from latentia.models.mixture.regression import RegressionMixtureStructure
from latentia.models.mixture.structure import GaussianMixtureStructure, MixtureStructure
from latentia.models.nmf.structure import NMFStructure
from latentia.models.state_space.structure import StateSpaceStructure
from latentia.models.structure import Structure
from latentia.models.switching.structure import SwitchingStructure
from latentia.models.variational.structure import VariationalStructure

# Simplest first: the command takes the first that suits.
STRUCTURES: dict[str, type[Structure]] = {
    kind.name: kind
    for kind in (
        GaussianMixtureStructure,
        MixtureStructure,
        RegressionMixtureStructure,
        ChainStructure,
        SwitchingStructure,
        FactorStructure,
        PPCAStructure,
        NMFStructure,
        StateSpaceStructure,
        VariationalStructure,
    )
}


def by_command_name(option: str, name: str) -> type[Structure]:
    kinds = {kind.command_name: kind for kind in STRUCTURES.values()}
    check_choice(option, name, kinds)
    return kinds[name]


def simplest(asked: Collection[Collection[str]], table: Table | None) -> type[Structure]:
    """The first structure that suits `table`, and takes all that is asked, by any of its names.

    Failing that, the one that comes nearest, for the message about what it does not take.
    """
    kinds, has_y = STRUCTURES.values(), any("y" in names for names in asked)
    for kind in kinds:
        if all(map(kind.takes, asked)) and (table is None or kind.suits(table)):
            return kind
    return max(
        kinds,
        key=lambda kind: (kind.takes(["y"]) == has_y, sum(map(kind.takes, asked)), kind.takes_text),
    )
