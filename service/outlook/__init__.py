"""A prediction for people: in words, and as one page."""
