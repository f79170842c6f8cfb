"""The process that carries out a stored run on Ray Tune."""
