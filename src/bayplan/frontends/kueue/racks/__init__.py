"""Kueue's topologies: their objects, annotations and assignments."""
