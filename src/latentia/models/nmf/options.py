"""What the user asks of NMF, checked, and the model that it makes."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from latentia.data.cells import Cells, DenseBlock
from latentia.engine.settings import check_choice, check_number
from latentia.errors import InputError
from latentia.models.nmf import starts as nmf_starts
from latentia.models.nmf.divergences import Divergence, Penalty
from latentia.models.nmf.model import Factorisation

LOSSES = {"frobenius": 2.0, "kullback-leibler": 1.0, "itakura-saito": 0.0}


@dataclass(frozen=True)
class NMFOptions:
    """The user's choices, named as the estimator names them."""

    n_components: int
    beta_loss: str | float = "frobenius"
    init: str | None = None
    alpha_W: float = 0.0  # noqa: N815
    alpha_H: float | str = "same"  # noqa: N815
    l1_ratio: float = 0.0

    def __post_init__(self) -> None:
        check_number("n_components", self.n_components, 1)
        if not (isinstance(self.beta_loss, Real) and math.isfinite(self.beta_loss)):
            check_choice("beta_loss", self.beta_loss, LOSSES)
        if self.init is not None:
            check_choice("init", self.init, nmf_starts.INITS)
        for name in (
            "alpha_W",
            "l1_ratio",
            *["alpha_H"] * (not isinstance(self.alpha_H, str) or self.alpha_H != "same"),
        ):
            check_number(name, getattr(self, name), 0.0)
        if self.l1_ratio > 1:
            raise InputError(f"l1_ratio must be at most 1, not {self.l1_ratio}.")

    @property
    def beta(self) -> float:
        return LOSSES[self.beta_loss] if isinstance(self.beta_loss, str) else float(self.beta_loss)

    @property
    def is_penalised(self) -> bool:
        return bool(self.alpha_W or self.alpha_H not in ("same", 0))

    def model(self, cells: Cells, is_textbook: bool) -> Factorisation:
        """Its objective is minus the loss, in units of a typical cell's."""
        _check_loss(cells, self.beta)
        scale = cells.mean or 1.0
        of_parts = self.alpha_W if self.alpha_H == "same" else self.alpha_H
        divergence = Divergence(self.beta, scale)
        of_rows, on_parts = (
            Penalty(strength * self.l1_ratio, strength * (1 - self.l1_ratio))
            for strength in (cells.n_columns * self.alpha_W, cells.n_rows * float(of_parts))
        )
        constants = tuple(map(divergence.constant, cells.blocks))
        return Factorisation(
            divergence, constants, of_rows, on_parts, is_textbook, scale**0.5, unit=scale**self.beta
        )


def _check_loss(cells: Cells, beta: float) -> None:
    if cells.table.sparse is not None and beta not in (1, 2):
        raise InputError("Sparse data takes the 'frobenius' or the 'kullback-leibler' loss.")
    for block in cells.blocks if beta <= 0 else ():
        assert isinstance(block, DenseBlock)
        if (zeros := np.argwhere((block.values == 0) & (block.seen != 0))).size:
            place = cells.table.place(zeros[0, 1], block.span.start + zeros[0, 0])
            raise InputError(f"The value in {place} is 0, where this loss is infinite.")
