"""From the name of an algorithm to the update rule that suits a model."""

from typing import cast

from latentia.core.protocols import Acceleration, EMModel, ExponentialModel, MomentumModel
from latentia.engine.anderson import Anderson
from latentia.engine.momentum import Momentum
from latentia.engine.online import Incremental
from latentia.engine.quasi_newton import QuasiNewton
from latentia.engine.rules import PlainEM, Rule
from latentia.engine.spaces import GradientSpace, ParameterSpace, ScoringSpace, StatisticsSpace

ALGORITHMS = ("auto", "em", "gradient", "online")


def make_rule(algorithm: str, model: EMModel) -> Rule:
    if algorithm == "em":
        return PlainEM(model)
    if algorithm == "online":
        return Incremental(model)
    match Acceleration.GRADIENT if algorithm == "gradient" else model.acceleration:
        case Acceleration.STATISTICS:
            return QuasiNewton(StatisticsSpace(cast(ExponentialModel, model)))
        case Acceleration.PARAMETERS:
            return QuasiNewton(ParameterSpace(model))
        case Acceleration.GRADIENT:
            return QuasiNewton(GradientSpace(model))
        case Acceleration.SCORES:
            return QuasiNewton(ScoringSpace(model), ScoringSpace.PATIENCE)
        case Acceleration.MOMENTUM:
            return Momentum(cast(MomentumModel, model))
        case Acceleration.STEPS:
            return Anderson(model)
