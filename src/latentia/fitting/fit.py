"""The one way into a fit, for the estimators, `lt.fit`, the command and every larger job."""

from typing import Any

from latentia.data.inputs import Inputs
from latentia.engine.settings import Settings
from latentia.models.structure import Fitted, Spec, Start


def fit_spec(
    inputs: Inputs, spec: Spec, settings: Settings, start: Start | None = None
) -> Fitted[Any]:
    fit = spec.kind.fit(spec.kind.accepted(inputs), spec, settings, start or Start())
    if "time" in spec.kind.accepts:
        fit.remarks.extend(inputs.about_time())
    return fit
