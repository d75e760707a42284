"""Every public callable says what it takes and what it returns."""

import inspect
import re
from annotationlib import Format
from functools import cached_property

import pytest

import latentia as lt
from latentia.data.chunks import Chunks
from latentia.engine.result import OtherMaximum, SearchReport
from latentia.estimators.base import Estimator
from latentia.estimators.conditional import Conditional
from latentia.estimators.selection import Selection
from latentia.families.base.catalogue import FAMILIES
from latentia.fitting.ratio_test import RatioTest
from latentia.inference.bound import Decomposition
from latentia.inference.posterior import Posterior
from latentia.inference.uncertainty import Uncertainty
from latentia.io.files.scans import Scan
from latentia.models.nmf.upper_bound import UpperBound
from latentia.models.temporal.forecast import Forecast

# Users get these and never build them, so their constructors need no description.
RESULTS = (
    Conditional, Decomposition, lt.Fit, Forecast, OtherMaximum, Posterior, RatioTest, Scan,
    SearchReport, Selection, Uncertainty, UpperBound,
)  # fmt: skip
WITH_EXAMPLES = {
    "fit", "predict", "impute", "sample", "uncertainty", "forecast", "select", "bootstrap_test",
    "load", "decompose",
}  # fmt: skip


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("latentia.")


def walk(thing):
    """A public object and its public members. What a scan inherits is for the engine."""
    if inspect.ismodule(thing):
        yield from (own for name, own in vars(thing).items() if name[0] != "_" and is_ours(own))
    elif callable(thing):
        yield thing
    for name in dir(thing) if inspect.isclass(thing) else ():
        member = inspect.getattr_static(thing, name)
        if (name[0] == "_" and name != "__call__") or member is vars(Chunks).get(name):
            continue
        if isinstance(member, property | cached_property):
            if is_ours(getattr(member, "fget", member)):
                yield member
        elif inspect.isroutine(member) and is_ours(member):
            yield getattr(thing, name)


def name_of(thing):
    return getattr(thing, "fget", getattr(thing, "func", thing)).__qualname__


ROOTS = [*(getattr(lt, name) for name in lt.__all__), *RESULTS]
PUBLIC = {name_of(own): own for root in ROOTS for own in walk(root)}


def sections(docstring):
    _, *parts = re.split(r"^(\w+)\n-{3,}\n", inspect.cleandoc(docstring), flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def faults(thing):
    # An inherited docstring does not count, and nor does the one that a dataclass is given.
    if not thing.__doc__ or thing.__doc__.startswith(f"{name_of(thing)}("):
        yield "no docstring"
        return
    is_class = inspect.isclass(thing)
    if not callable(thing) or thing in RESULTS or (is_class and issubclass(thing, Exception)):
        return
    found = sections(thing.__doc__)
    signature = inspect.signature(thing, annotation_format=Format.STRING)
    entries = re.findall(r"^[*\w][*\w, ]*", found.get("Parameters", ""), re.M)
    described = set(re.findall(r"\w+", " ".join(entries)))
    taken = signature.parameters.keys() - {"self"}
    yield from (f"{name} is not in Parameters" for name in sorted(taken - described))
    yield from (f"{name} is not a parameter" for name in sorted(described - taken))
    returns = not is_class and signature.return_annotation not in ("None", "NoReturn")
    if returns and not found.keys() & {"Returns", "Yields"}:
        yield "no Returns"
    is_main = issubclass(thing, Estimator) if is_class else thing.__name__ in WITH_EXAMPLES
    if is_main and "Examples" not in found:
        yield "no Examples"


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_is_complete(name):
    assert not list(faults(PUBLIC[name]))


def test_the_walk_reaches_every_kind_of_member():
    kinds = {"select", "heights", "PPCA", "Estimator.save", "Fit.has_data", "UpperBound.__call__"}
    assert kinds <= PUBLIC.keys()


def test_faults_are_found():
    def scale(x, factor) -> float:
        """Multiply `x` by `factor`.

        Parameters
        ----------
        x, y : float
            Scaled by factor.
        """

    assert list(faults(scale)) == [
        "factor is not in Parameters",
        "y is not a parameter",
        "no Returns",
    ]
    assert list(faults(lambda: None)) == ["no docstring"]


def test_mixture_lists_the_families():
    listed = lt.Mixture.__doc__.partition("The names")[2].partition("The objects")[0]
    assert sorted(re.findall(r'"(\w+)"', listed)) == sorted(FAMILIES)
