"""What Cluster Autoscaler and Karpenter keep in a cluster, and what bayplan writes for them to see."""
