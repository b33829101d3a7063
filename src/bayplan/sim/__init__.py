"""The embedded driver: objects from files, on a virtual clock."""
