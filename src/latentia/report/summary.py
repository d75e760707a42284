"""A fit as plain text."""

import math
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from latentia.engine.result import OtherMaximum, SearchReport
from latentia.fitting.findings import about_convergence
from latentia.fitting.gaussian_mixture import GaussianMixtureFit

WIDTH = 100
MOST_OTHERS = 5


class Summary(str):
    """Text that shows as itself at a prompt or in a notebook."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def summarise(fit: GaussianMixtureFit) -> Summary:
    result, k = fit.result, len(fit.result.params["weights"])
    ending = "Converged" if result.converged else "Not converged"
    notes = [
        f"Log-likelihood {result.log_likelihood:.4f}, BIC {fit.bic:.2f}, AIC {fit.aic:.2f}, "
        f"{_count(fit.n_parameters, 'parameter')}.",
        f"{ending} after {_count(result.n_iter, 'iteration')}. {_search(result.search)}",
        *_other_maxima(result.search.others),
        *(f"Warning: {text}" for text in (*fit.warnings, *about_convergence(result))),
    ]
    title = (
        f"Gaussian mixture: {_count(k, 'component')}, {fit.density.covariance_type} covariance, "
        f"{_count(fit.n_rows, 'row')}"
    )
    wrapped = (textwrap.fill(note, WIDTH, subsequent_indent="  ") for note in notes)
    return Summary("\n".join([title, "", *_components(fit), "", *wrapped]))


def _components(fit: GaussianMixtureFit) -> list[str]:
    """One line for each component if that fits the page, and otherwise a block for each."""
    weights, means = fit.result.params["weights"], fit.result.params["means"]
    deviations, labels = fit.density.deviations(), [_printable(label) for label in fit.labels]
    leads = [[str(k), f"{w:.1%}", f"{w * fit.n_rows:,.0f}"] for k, w in enumerate(weights)]
    cells = [
        _column(mean, deviation) for mean, deviation in zip(means.T, deviations.T, strict=True)
    ]
    heading = ["component", "share", "rows"]
    across = _table(
        [heading + [text for label in labels for text in (f"{label} mean", "sd")]]
        + [lead + [text for column in cells for text in column[k]] for k, lead in enumerate(leads)]
    )
    if len(across[0]) <= WIDTH:
        return across
    down = [
        [*(lead if j == 0 else [""] * len(lead)), label, *cells[j][k]]
        for k, lead in enumerate(leads)
        for j, label in enumerate(labels)
    ]
    return _table([[*heading, "column", "mean", "sd"], *down])


def _column(means: Sequence[float], deviations: Sequence[float]) -> list[tuple[str, str]]:
    """Means and deviations, to the third digit of the least deviation."""
    last = math.floor(math.log10(min(deviations))) - 2
    if -9 <= last <= 9:
        mean_form = deviation_form = f",.{max(-last, 0)}f"
    else:
        digits = math.floor(math.log10(max(*map(abs, means), *deviations))) - last
        mean_form, deviation_form = f".{min(digits, 15)}e", ".2e"
    pairs = zip(means, deviations, strict=True)
    return [(f"{mean:z{mean_form}}", f"{sd:{deviation_form}}") for mean, sd in pairs]


def _table(lines: list[list[str]]) -> list[str]:
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(" " * (width - _width(c)) + c for c, width in zip(line, widths, strict=True))
        for line in lines
    ]


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _printable(text: str) -> str:
    """A heading must not be able to move the cursor."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _search(search: SearchReport) -> str:
    if search.n_starts == 1:
        return "One start, with no search."
    if search.n_reached:
        return f"{search.n_reached} of {search.n_starts} starts led to this maximum."
    return f"None of {search.n_starts} starts led to this maximum: split-and-merge moves found it."


def _other_maxima(others: Sequence[OtherMaximum]) -> Iterator[str]:
    def describe(other: OtherMaximum) -> str:
        details = [_count(other.n_starts, "start") if other.n_starts else "a move"]
        details += ["degenerate"] * other.degenerate + ["on a sample"] * other.estimated
        return f"{-other.shortfall:+,.2f} ({', '.join(details)})"

    if others:
        more = f", and {len(others) - MOST_OTHERS} more" if len(others) > MOST_OTHERS else ""
        listed = ", ".join(map(describe, others[:MOST_OTHERS]))
        yield f"Other maxima seen, in nats from this one: {listed}{more}."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
