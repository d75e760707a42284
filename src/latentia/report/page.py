"""Pages that need no network: the report of a fit, and what a notebook shows."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import jinja2

from latentia import __version__
from latentia.core.text import Summary
from latentia.data.inputs import Inputs
from latentia.fitting.choice import Choice
from latentia.fitting.mixture import MixtureFit
from latentia.fitting.nmf import NMFFit
from latentia.inference.uncertainty import Uncertainty
from latentia.report.nmf_summary import summarise_nmf
from latentia.report.story import PartsStory, Story, about_choice
from latentia.report.summary import summarise, summarise_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def template(name: str) -> jinja2.Template:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("latentia.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters["figure"] = format
    return pages.get_template(name)


def address(figure: Figure) -> str:
    """Text stays text, so the browser's fonts draw any script. Clouds of points become pixels."""
    import matplotlib  # noqa: PLC0415 - slow to load

    for axes in figure.axes:
        for points in axes.collections:
            points.set_rasterized(True)
    picture = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()


def _told(
    fit: MixtureFit | NMFFit, inputs: Inputs | None, errors: Uncertainty | None
) -> tuple[Story | PartsStory, Summary]:
    if isinstance(fit, NMFFit):
        return PartsStory(fit), summarise_nmf(fit)
    return Story(fit, inputs), summarise(fit, errors)


def _told_choice(choice: Choice[Any]) -> dict[str, Any]:
    summary = summarise_choice(choice)
    notes = _without_warnings(summary)
    return {"words": about_choice(choice), "table": summary.tables[0], "notes": notes}


def _without_warnings(summary: Summary) -> list[str]:
    """The page has a section for them."""
    return [note for note in summary.notes if not note.startswith("Warning: ")]


def notebook_view(fit: MixtureFit | NMFFit, errors: Uncertainty | None) -> str:
    story, summary = _told(fit, None, errors)
    return template("notebook.html").render(story=story, summary=summary)


def report(
    fit: MixtureFit | NMFFit,
    inputs: Inputs | None,
    errors: Uncertainty | None,
    choice: Choice[Any] | None = None,
    *,
    source: str = "",
    reading: Sequence[str] = (),
    command: str = "",
) -> str:
    from matplotlib.figure import Figure  # noqa: PLC0415 - slow to load

    from latentia.report import history_plot, plots, selection_plot  # noqa: PLC0415

    drawers: dict[str, Callable[[Figure], Figure]] = {
        "fit": partial(plots.draw_fit, fit=fit, inputs=inputs)
    }
    history, is_loss = fit.result.history, isinstance(fit, NMFFit)
    if (history < history[-1]).sum() > 2:  # or else the search had left nothing to climb
        drawers["history"] = partial(history_plot.draw_history, history=history, is_loss=is_loss)
    if choice:
        drawers["choice"] = partial(selection_plot.draw_choice, choice=choice)
    story, summary = _told(fit, inputs, errors)
    return template("report.html").render(
        story=story,
        summary=summary,
        account=_without_warnings(summary),
        warnings=[
            *(choice.warnings() if choice else ()),
            *fit.warnings,
            *fit.result.about_convergence(),
        ],
        has_errors=errors is not None,
        is_loss=is_loss,
        n_sampled=inputs.table.n_rows if inputs and inputs.is_sample else 0,
        pictures={name: address(draw(Figure())) for name, draw in drawers.items()},
        choice=choice and _told_choice(choice),
        source=source,
        reading=reading,
        command=command,
        version=__version__,
    )
