"""Filtering and scoring of nodes for a pod, as in kube-scheduler, but on NumPy columns."""
