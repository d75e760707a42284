"""Pages that need no network: the report of a fit, and what a notebook shows."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jinja2
lazy import matplotlib
lazy from matplotlib.figure import Figure

from latentia.core.text import Summary
from latentia.core.version import __version__
from latentia.fitting.analysis import Analysis
from latentia.fitting.ranking import Ranking
from latentia.fitting.relation import summarise_relation
from latentia.inference.uncertainty import Uncertainty
from latentia.models.disclosure import FEWEST_ROWS
from latentia.models.structure import Fitted
from latentia.report.summary import about_ranking, summarise, summarise_classes
lazy from latentia.report.history_plot import draw_history
lazy from latentia.report.picture import draw_fit
lazy from latentia.report.selection_plot import draw_ranking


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


def _told_ranking(ranking: Ranking) -> dict[str, Any]:
    summary = ranking.summary()
    notes = _without_warnings(summary)
    return {"words": about_ranking(ranking), "table": summary.tables[0], "notes": notes}


def _without_warnings(summary: Summary) -> list[str]:
    """The page has a section for them."""
    return [note for note in summary.notes if not note.startswith("Warning: ")]


def notebook_view(fit: Fitted[Any], errors: Uncertainty | None) -> str:
    story, summary = fit.describe(), summarise(fit, errors)
    return template("notebook.html").render(story=story, summary=summary)


def report(
    analysis: Analysis, *, source: str = "", reading: Sequence[str] = (), command: str = ""
) -> str:
    """The page is for handing on, so it withholds what rests on too few rows."""
    inputs, errors, ranking = analysis.inputs, analysis.errors, analysis.ranking
    withheld, relations = analysis.fit.describe().disclosive(), analysis.outcomes
    fit = replace(analysis.fit, withheld=withheld)
    drawers: dict[str, Callable[[Figure], Figure]] = {}
    if not withheld.is_everything:
        drawers["fit"] = partial(draw_fit, fit=fit, inputs=inputs)
    history, objective = fit.result.history, fit.structure.objective_name()
    if (history < history[-1]).sum() > 2:  # or else the search had left nothing to climb
        drawers["history"] = partial(draw_history, history=history, objective=objective)
    if ranking:
        drawers["choice"] = partial(draw_ranking, ranking=ranking)
    story, summary = fit.describe(inputs), summarise(fit, errors)
    sections = [] if withheld.notice() else summarise_classes(analysis)
    shown = [own for own in relations if own.fewest >= FEWEST_ROWS and not withheld.notice()]
    return template("report.html").render(
        story=story,
        summary=summary,
        withheld=withheld,
        sections=[*sections, *map(summarise_relation, shown)],
        n_outcomes_withheld=len(relations) - len(shown),
        account=withheld.redacted([n for n in _without_warnings(summary) if n not in fit.remarks]),
        remarks=withheld.redacted(fit.remarks),
        warnings=withheld.redacted(
            [*(ranking.warnings(with_reason=False) if ranking else ()), *fit.all_warnings]
        ),
        level=errors and errors.level,
        objective=objective,
        n_sampled=inputs.table.n_rows if inputs and inputs.is_sample else 0,
        pictures={name: address(draw(Figure())) for name, draw in drawers.items()},
        choice=ranking and _told_ranking(ranking),
        source=source,
        reading=withheld.redacted(reading),
        command=command,
        version=__version__,
    )
