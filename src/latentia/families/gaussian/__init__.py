"""Jointly Gaussian columns."""

lazy from latentia.families.gaussian.emission import Gaussian as OPTIONS  # noqa: N814
lazy from latentia.families.gaussian.emission import GaussianEmission as FAMILY  # noqa: N814

__all__ = ["FAMILY", "OPTIONS"]
