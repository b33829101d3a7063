"""The DRA plugin: which devices a pod's ResourceClaims can have, and on which nodes."""
