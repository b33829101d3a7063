"""The PodGroups of scheduler-plugins and of Kubernetes itself: their parsing and their statuses."""
