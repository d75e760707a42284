"""What every structure shares whose rows come from families."""
