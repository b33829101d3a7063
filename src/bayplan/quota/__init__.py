"""The queue tree: who may use how much, and who must give way."""
