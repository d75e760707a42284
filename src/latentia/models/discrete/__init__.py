"""What mixtures and chains share: a hidden variable that picks one of several components."""
