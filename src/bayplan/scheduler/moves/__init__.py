"""Defragmenting by consent: movable jobs are restarted elsewhere, so that a waiting one can start."""
