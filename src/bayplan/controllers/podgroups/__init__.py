"""The gang that every PodGroup front end shares, and the front ends for coscheduling and Kubernetes' own API."""
