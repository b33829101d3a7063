"""`bayplan migrate`: taking a cluster over from another scheduler, and handing it back."""
