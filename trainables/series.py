"""A table of measurements on a regular time grid."""
