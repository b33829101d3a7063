"""One file per kind of job, each registered in `kinds.py`, and what the kinds share."""
