"""One package for each kind of hidden variable. `structure.py` is all that other layers know."""
