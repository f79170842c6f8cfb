"""`evotune ui`: a read-only site over a store, made of the report's blocks and template."""
