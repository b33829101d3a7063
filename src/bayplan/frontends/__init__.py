"""Whose objects these are: one package for each scheduler whose objects bayplan takes."""
