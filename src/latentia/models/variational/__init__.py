"""A mixture of Gaussians whose parameters are hidden too, fitted by variational EM."""
