"""A Kubernetes batch scheduler that decides quota, nodes and NUMA placement as one."""
