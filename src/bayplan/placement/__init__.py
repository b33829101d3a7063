"""Which nodes can hold a pod, and which of them is best."""
