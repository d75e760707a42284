"""A fit, for people: text, pictures and progress."""
