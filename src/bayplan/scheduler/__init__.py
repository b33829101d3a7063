"""The scheduling cycle: facts go in, decisions come out."""
