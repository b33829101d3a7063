"""The embedded driver: objects from files, on a virtual clock.

`Store` plays the API server. A stand-in plays one of Kubernetes' controllers, an operator or the kubelets.
"""
