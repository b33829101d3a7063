"""From Kueue, and back to it."""
