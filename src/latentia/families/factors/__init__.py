"""Gaussian columns that a few hidden factors explain."""

lazy from latentia.families.factors.emission import FactorEmission as FAMILY  # noqa: N814
lazy from latentia.families.factors.emission import Factors as OPTIONS  # noqa: N814

__all__ = ["FAMILY", "OPTIONS"]
