"""The one reader of users' data.

A file goes one way: `source` (bytes to a table of cells, through `delimited` and `header`), `timeline` (which
columns hold the time), `measurements` (cells to readings), `steps` and `grid` (readings to a regular grid),
`features` (which columns help). `reader` joins them.
"""
