"""The explanation of EM, as one page that needs no network."""

from latentia.explain import plots as lesson_plots
from latentia.explain.lesson import Lesson
from latentia.report.page import address, template
from latentia.report.summary import summarise

PICTURES = ("iterations", "bounds", "staircase", "paths", "shortfalls", "naive_step")


def render(lesson: Lesson) -> str:
    return template("explanation.html").render(
        **vars(lesson),
        pictures={name: address(getattr(lesson_plots, name)(lesson)) for name in PICTURES},
        names=lesson_plots.NAMES,
        summary=summarise(lesson.best, lesson.best.quick_errors()),
    )
