"""Forecasters: from a series and a config to a scored, delivered model."""
