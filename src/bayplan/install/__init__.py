"""What `bayplan manifests` prints. `whole` puts the parts together, and `chart_data` shares them with Helm."""
