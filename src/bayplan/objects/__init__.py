"""Outside objects to the model, and back."""
