"""What a kubelet's Topology, CPU, Memory and Device Managers will do with a pod."""
