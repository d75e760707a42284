"""The explanation of EM, as one page that needs no network."""

import base64
import io
import warnings

import jinja2
import matplotlib
from matplotlib.figure import Figure

from latentia.fitting.lesson import Lesson
from latentia.report import lesson_plots
from latentia.report.summary import affordable_errors, summarise

PICTURES = ("iterations", "bounds", "staircase", "paths", "shortfalls", "naive_step")


def render(lesson: Lesson) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("latentia.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters["figure"] = format
    return pages.get_template("explanation.html").render(
        **vars(lesson),
        pictures={name: _address(getattr(lesson_plots, name)(lesson)) for name in PICTURES},
        names=lesson_plots.NAMES,
        summary=summarise(lesson.best, affordable_errors(lesson.best)),
    )


def _address(figure: Figure) -> str:
    """Text stays text, so the browser's fonts draw any script."""
    picture = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
