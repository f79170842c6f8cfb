"""USGS's RDB files: a table for each site, whose numbered columns the comments describe."""

import re
from contextlib import suppress

import pyarrow as pa

from .delimited import NoTableError, read_delimited
from .table import Table, build_table

NAMES = re.compile(rb"(?m)^(?=agency_cd\tsite_no\t)")
# The numbers of a time series, its parameter and perhaps a statistic, then words.
_DESCRIPTION = re.compile(rb"(?m)^# +(\d+ +\d{5}(?: +\d{5})?) +(\D.*)")
_UNIT = re.compile(r"[^,]*\b(per|degrees|units|feet|meters|inches|percent|millimeters|volts)\b[^,(]*")


def read_sites(data: bytes) -> Table:
    comments, *texts = NAMES.split(data)
    sites = []
    for text in (comments + texts[0], *texts[1:]):
        with suppress(NoTableError):
            sites.append(read_delimited(text, separator="\t"))
    if not sites:
        raise NoTableError
    table = sites[0] if len(sites) == 1 else _stacked(sites)
    for numbers, words in _DESCRIPTION.findall(data):
        code, description = "_".join(numbers.decode().split()), words.decode().strip()
        for name in table.columns:
            if code in table.aliases.setdefault(name, [name, _parameter(name)]):
                table.aliases[name].append(description)
                if units := list(_UNIT.finditer(description)):
                    table.units[name] = units[-1][0].strip()
    return table


def _parameter(name: str) -> str:
    return re.sub(r"^\d+_(?=\d)", "", name)


def _stacked(sites: list[Table]) -> Table:
    """Each site numbers its time series in its own way, so columns are matched by parameter."""
    parts, aliases = [], {}
    for site in sites:
        columns = {}
        for name, cells in site.columns.items():
            # A site's second sensor keeps its own name.
            label = name if _parameter(name) in columns else _parameter(name)
            columns[label] = cells.cast(pa.string())
            aliases.setdefault(label, []).append(name)
        # Empty rows in place of the names keep the lines' numbers right.
        parts += [pa.table({"site_no": pa.nulls(site.first_line - 1)}), pa.table(columns)]
    whole = pa.concat_tables(parts[1:], promote_options="default")
    table = build_table(whole.column_names, whole.columns)
    table.separator, table.first_line, table.aliases = "tab", sites[0].first_line, aliases
    table.notes.append(f"Stacked the tables of {len(sites)} sites, with columns named by parameter code.")
    return table
