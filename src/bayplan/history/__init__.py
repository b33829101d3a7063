"""What really happened on a cluster: its jobs, from the recorder or from the files that batch systems write."""
