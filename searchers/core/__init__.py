"""The search algorithms. They know nothing of Ray."""
