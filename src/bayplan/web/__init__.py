"""Read-only HTTP: the visibility API, metrics and health."""
