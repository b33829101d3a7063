"""YuniKorn's REST API and metrics."""
