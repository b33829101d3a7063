"""Runs a job on whichever worker cluster admits it first."""
