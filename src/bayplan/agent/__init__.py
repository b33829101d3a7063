"""What runs on a node and reads its hardware."""
