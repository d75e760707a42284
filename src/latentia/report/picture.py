"""The main picture of any fit."""

from typing import Any

from matplotlib.figure import Figure

from latentia.core.plotting import with_fonts
from latentia.data.inputs import Inputs
from latentia.models.structure import Fitted


def draw_fit(figure: Figure, fit: Fitted[Any], inputs: Inputs | None) -> Figure:
    figure.set_layout_engine("constrained")
    return with_fonts(fit.describe(inputs).draw(figure))
