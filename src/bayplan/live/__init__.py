"""The Kubernetes driver: watches in, writes out."""
