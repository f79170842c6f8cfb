"""A run as one HTML page. Needs neither TensorFlow nor Ray."""

from .importance import Importance, hyperparameter_importance

__all__ = ["Importance", "hyperparameter_importance"]
