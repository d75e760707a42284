"""Sentences for the summary of any fit that has a likelihood, or a bound on one."""

from collections.abc import Iterable, Iterator
from typing import Any

from latentia.core import text
from latentia.inference.uncertainty import Uncertainty
from latentia.models.structure import Fitted


def about_objective(fit: Fitted[Any]) -> str:
    if fit.structure.objective == "ELBO":
        return f"ELBO {fit.heights['elbo']:.4f}, a lower bound on the log evidence."
    criteria = f"BIC {fit.bic:.2f}, AIC {fit.aic:.2f}"
    size = text.count(fit.n_parameters, "parameter")
    return f"Log-likelihood {fit.result.log_likelihood:.4f}, {criteria}, {size}."


def about_rows(
    fit: Fitted[Any], errors: Uncertainty | None, units: str, about_size: Iterable[str]
) -> Iterator[str]:
    """Their weights, design and missing cells. `about_size` says what BIC's n counts."""
    if fit.weight_type == "counts":
        total = f"{fit.total_weight:,.10g} {units}"
        yield f"The weights are taken as counts, of {total} in all."
    elif fit.weight_type:
        totals = (
            "ELBO is" if fit.structure.objective == "ELBO" else "log-likelihood, BIC and AIC are"
        )
        yield (
            f"The weights are taken as sampling weights. The {totals} "
            f"for the effective sample size, {fit.sample_size:,.1f}."
        )
    if fit.result.design:
        yield f"The sample has {fit.result.design}."
    if errors and (fit.result.design or fit.weight_type == "sampling"):
        is_by_design = errors.method in ("sandwich", "bootstrap")
        yield f"The SEs are {'design' if is_by_design else 'model'}-based."
    yield from about_size
    if fit.n_missing:
        yield f"Integrated out: {text.count(fit.n_missing, 'missing cell')}."


def about_empty_rows(fit: Fitted[Any], units: str) -> Iterator[str]:
    has_bic = fit.structure.objective == "likelihood"
    if has_bic and fit.n_missing and fit.sample_size < (1 - 1e-9) * fit.total_weight:
        size = f"{fit.sample_size:,.10g}"
        yield f"BIC's n is {size}: {units} with no seen cell do not count."
