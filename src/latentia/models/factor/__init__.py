"""Factor analysis and PPCA: each row has a few Gaussian factors."""
