"""What can be asked of any fit: its error bars, and the bound behind it."""
