"""What mixtures of regressions and switching regressions share."""
