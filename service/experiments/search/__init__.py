"""A search for the best forecaster of a series."""
