"""Asking autoscalers for nodes, keeping those nodes, and giving up on ones that do not come."""
