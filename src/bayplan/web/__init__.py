"""Read-only HTTP: metrics, health and the visibility API."""
