"""The one way into a fit, for the estimators, `lt.fit`, the command and every larger job."""

from dataclasses import replace
from typing import Any

from latentia.data.inputs import Inputs
from latentia.data.timeline import about_spacing, about_stride
from latentia.engine.settings import Settings
from latentia.models.structure import Fitted, Spec, Start


def fit_spec(
    inputs: Inputs, spec: Spec, settings: Settings, start: Start | None = None
) -> Fitted[Any]:
    fit = spec.kind.fit(spec.kind.accepted(inputs), spec, settings, start or Start())
    if "time" not in spec.kind.accepts or inputs.time is None or inputs.is_sample:
        return fit
    fit.remarks.extend(about_spacing(inputs.time, inputs.marks() == 0, inputs.is_skipped))
    return replace(fit, warnings=(*about_stride(inputs.time, inputs.is_skipped), *fit.warnings))
