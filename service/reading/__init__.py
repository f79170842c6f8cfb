"""The one reader of users' data.

A file goes one way: `source` (bytes to a table of cells, through `delimited` or `workbook` and `header`),
`timeline` (which columns hold the time), `numbers` and `sentinels` (cells to readings), `steps` and `grid`
(readings to a regular grid), `features` (which columns help). `reader` joins them.
"""
