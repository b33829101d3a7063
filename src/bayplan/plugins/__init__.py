"""What a node must have beyond totals: NUMA alignment, devices and volumes."""
