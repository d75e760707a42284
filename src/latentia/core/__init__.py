"""What every layer shares. It knows nothing of data or of any model."""
