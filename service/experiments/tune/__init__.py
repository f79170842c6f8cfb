"""A search over the user's own code."""
