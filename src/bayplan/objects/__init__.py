"""Kubernetes' own objects: reading files and JSON, the API server's defaulting, and conversion to the model."""
