"""What the API server checks when a pod is created: its resources, LimitRanges and ResourceQuotas."""
