"""One pod's way to its node."""
