"""Latent structures. None of them knows any particular family."""
