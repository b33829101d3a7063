"""Taking bayplan off a cluster."""
