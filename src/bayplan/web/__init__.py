"""Read-only HTTP: the dashboard, the visibility API, front ends' APIs, metrics and health."""
