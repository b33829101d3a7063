"""The kubelet's configuration and checkpoints, and NodeResourceTopology reports."""
