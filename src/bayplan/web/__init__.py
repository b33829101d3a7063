"""Read-only HTTP: the dashboard, the visibility API, YuniKorn's REST API, metrics and health."""
