"""Asks an autoscaler for nodes, with a ProvisioningRequest, before a workload is admitted."""
