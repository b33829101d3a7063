"""The volume plugin: which nodes a pod's PersistentVolumeClaims and disks allow."""
