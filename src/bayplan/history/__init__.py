"""What really happened on a cluster: its jobs, read from the files that batch systems write."""
