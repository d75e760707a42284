"""The one way into a fit, for the estimators, `lt.fit`, the command and every larger job."""

from typing import Any

from latentia.data.inputs import Inputs
from latentia.engine.settings import Settings
from latentia.models.structure import Fitted, Spec, Start


def fit_spec(
    inputs: Inputs,
    spec: Spec,
    settings: Settings,
    start: Start | None = None,
    keep_path: bool = False,
) -> Fitted[Any]:
    return spec.kind.fit(checked_inputs(inputs, spec), spec, settings, start or Start(), keep_path)


def checked_inputs(inputs: Inputs, spec: Spec) -> Inputs:
    spec.kind.check_sides(inputs)
    return inputs.require_in_memory(spec.kind.name) if spec.kind.needs_memory else inputs
