"""What `bayplan manifests` prints. `whole` puts the parts together, and `chart` makes a Helm chart of that."""
