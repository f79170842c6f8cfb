import gzip
import io
import tracemalloc

import openpyxl
import pandas as pd
import pytest
from evotune.service.reading import limits
from evotune.trainables.errors import InputError

FRAME = pd.DataFrame({"date": pd.date_range("2024", periods=50), "x": range(50), "y": 1.5})


@pytest.mark.parametrize("source", [FRAME, FRAME.to_csv(index=False), FRAME.to_parquet()], ids=type)
@pytest.mark.parametrize(("limit", "size"), [("ROWS", 49), ("COLUMNS", 2), ("CELLS", 149)])
def test_data_at_a_limit_is_read_and_past_it_refused(read, monkeypatch, source, limit, size):
    monkeypatch.setattr(limits, f"MAX_{limit}", size + 1)
    assert len(read(source, target="x", features=()).values) == 50
    monkeypatch.setattr(limits, f"MAX_{limit}", size)
    with pytest.raises(InputError, match=f"limit.* is {size}"):
        read(source, target="x", features=())


def test_an_oversized_file_is_refused_unread(read, tmp_path):
    with (path := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        read(path)


def test_compressed_data_is_measured_without_being_held(read, save, monkeypatch):
    path = save(gzip.compress(b"1\n" * 10_000_000, compresslevel=1))
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="after decompression"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_a_stray_cell_in_the_far_corner_of_a_sheet_is_refused(read):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["ZZ1000000"] = "x", 1
    book.save(buffer)
    with pytest.raises(InputError, match="702,000,000 cells"):
        read(buffer.getvalue())


def test_an_endless_line_is_refused(read):
    with pytest.raises(InputError, match="A line is longer"):
        read("1," * 2_000_000)


def test_the_grid_has_a_limit_of_its_own(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_GRID_ROWS", 49)
    with pytest.raises(InputError, match="grid of 50 rows"):
        read(FRAME.drop(range(9, 19)), target="x")


@pytest.mark.parametrize("remark", ["# remark {}\n", "remark\n"])
def test_a_preamble_past_the_limit_names_it(read, remark):
    preamble = [remark.format(n) for n in range(6000)]
    assert len(read("".join(preamble[:5000]) + FRAME.to_csv(index=False), target="x").values) == 50
    for lines in (preamble, [f"Remark {n} of the log\n" for n in range(6000)]):
        with pytest.raises(InputError, match=r"limit.*5,000 lines"):
            read("".join(lines) + FRAME.to_csv(index=False), target="x")
