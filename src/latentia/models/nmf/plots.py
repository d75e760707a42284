"""Pictures of a factorisation and of its upper bound."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure

from latentia.core.plotting import COLOURS, finish
from latentia.core.tree import Array
from latentia.data.table import Key
from latentia.errors import InputError
from latentia.models.description import largest
from latentia.models.nmf.solution import Solution

MOST_PARTS, MOST_BARS = 25, 10


def draw_parts(
    figure: Figure,
    solution: Solution,
    components: list[int],
    keys: Sequence[Key],
    title: str,
    image_shape: tuple[int, int] | None,
) -> Figure:
    if image_shape and (len(image_shape) != 2 or math.prod(image_shape) != len(keys)):
        raise InputError(f"image_shape must be two sizes whose product is {len(keys):,}.")
    parts = solution.parts[components[:MOST_PARTS]]
    across = min(len(parts), 5 if len(parts) > 9 or image_shape else 3)
    down = math.ceil(len(parts) / across)
    figure.set_layout_engine("constrained")
    figure.set_size_inches(max(5, (1.8 if image_shape else 2.9) * across), 0.6 + 2.2 * down)
    for place, (k, part) in enumerate(zip(components, parts, strict=False), 1):
        axes = figure.add_subplot(down, across, place, title=f"part {k}: {solution.shares[k]:.1%}")
        axes.spines[["top", "right"]].set_visible(False)
        if image_shape:
            axes.imshow(part.reshape(image_shape), "Greys")
            axes.set_axis_off()
        elif isinstance(keys[0], str):
            shown = largest(part, MOST_BARS)[::-1]
            axes.barh(range(len(shown)), part[shown], color=COLOURS[0])
            axes.set_yticks(range(len(shown)), [str(keys[j])[:20] for j in shown], parse_math=False)
        else:
            axes.plot(part, color=COLOURS[0], linewidth=1)
            axes.set_xlabel("column")
    figure.suptitle(title + f", the first {len(parts)}" * (len(parts) < len(components)))
    return figure


def draw_bound(
    figure: Figure,
    bound: Callable[[Array], float],
    loss: Callable[[Array], float],
    anchor: Array,
    minimiser: Array,
) -> Figure:
    """The line is straight in the logarithms, so that nothing on it is negative."""
    figure.set_layout_engine("constrained")
    axes, places = figure.add_subplot(), np.linspace(-0.5, 2, 26)
    ratios = np.divide(minimiser, anchor, out=np.ones(anchor.shape), where=anchor > 0)
    points = [anchor * np.maximum(ratios, 1e-3) ** place for place in places]
    curves = axes.plot(places, list(map(loss, points)), color="black", label="loss")
    curves += axes.plot(places, list(map(bound, points)), color=COLOURS[1], label="upper bound")
    axes.plot(
        [0, 1, 1],
        [bound(anchor), bound(minimiser), loss(minimiser)],
        "o:",
        color=COLOURS[0],
    )
    axes.set(xlabel="updates of H", ylabel="loss", title="Lowering the bound lowers the loss")
    return finish(figure, curves, "")
