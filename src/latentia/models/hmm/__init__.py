"""Hidden Markov models: initial + transition + emission."""
