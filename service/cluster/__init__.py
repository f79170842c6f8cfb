"""Where runs execute: embedded Ray, the standing local cluster, or Ray Jobs."""
