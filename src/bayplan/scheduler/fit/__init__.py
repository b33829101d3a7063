"""Finding flavors and nodes for a whole gang."""
