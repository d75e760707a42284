"""`latentia explain`: EM shown step by step, on a Gaussian mixture of one column."""
