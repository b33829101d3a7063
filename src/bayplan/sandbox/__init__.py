"""A real control plane on loopback, with make-believe nodes."""
