"""What the defender knows and what it is allowed to do. Nothing here is hidden from a policy."""
