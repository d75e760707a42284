"""What all models of steps in time share: forecasts, and pictures over time."""
