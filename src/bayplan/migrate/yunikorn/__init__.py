"""Migration from YuniKorn."""
