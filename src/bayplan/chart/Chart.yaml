apiVersion: v2
name: bayplan
description: A Kubernetes batch scheduler that decides quota, nodes and NUMA placement as one, and its node agent
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [batch, scheduler, gpu, kueue]
