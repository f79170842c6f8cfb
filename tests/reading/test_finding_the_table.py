import bz2
import datetime
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from evotune.service.reading.options import ReadOptions
from evotune.service.reading.reader import read_history, read_series
from evotune.trainables.errors import InputError
from numpy.testing import assert_array_equal

TIMES = pd.date_range("2024-03-13", periods=6, freq="h")
VALUES = [[7.5, 11], [7.25, 14], [8, 12], [6.5, 19], [7.75, 13], [9.5, 17]]
FRAME = pd.DataFrame(VALUES, columns=["oxygen", "flow"]).assign(time=TIMES)[["time", "oxygen", "flow"]]
NAMES = "time,oxygen,flow"
ROWS = [f"{time:%Y-%m-%d %H:%M},{a},{b}" for time, (a, b) in zip(TIMES, VALUES, strict=True)]
CLEAN = "\n".join([NAMES, *ROWS]) + "\n"


def assert_clean(series):
    assert_array_equal(series.values, VALUES)
    assert_array_equal(series.times, TIMES)


FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "bars": CLEAN.replace(",", " | "),
    "single spaces": CLEAN.replace(",", " "),
    "aligned": ["date time   oxygen mg/L   flow", *("  " + row.replace(",", "    ") for row in ROWS)],
    "old line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "quotes after spaces": ['"' + line.replace(",", '", "') + '"' for line in [NAMES, *ROWS]],
    "title with a stray quote": ['Well 4, 6" casing', "", NAMES, *ROWS],
    "device block": ["Serial:,4711", "Date:,2024-03-01", "Offset,0.5,2", "Channel,Level,Flow", NAMES, *ROWS],
    "dated lines in the block": ["2024-03-01 09:00,12,3", "Calibrated,yes", NAMES, *ROWS],
    "statistics above": [",7.7,14.3", "MEAN,7.7,14.3", "SD,1.1,2.9", "MAX,9.5,19", NAMES, *ROWS],
    "log of events above": ["time,event", *(f"2024-03-01 0{n}:00,Start" for n in range(3)), NAMES, *ROWS * 3],
    "channels, then quantities": ["time,1,2", "S/N,4711,4711", "Property,oxygen,flow", *ROWS],
    "second table below": [NAMES, *ROWS, "", "time,daily rain", "2024-03-13 00:00,55"],
    "joined files with moved columns": [NAMES, *ROWS[:4], FRAME[4:].iloc[:, [0, 2, 1]].to_csv(index=False)],
    "long preamble": [*(f"# remark {n}, of 900" for n in range(900)), NAMES, *ROWS],
    "commented names": ["# made by a script", "# " + NAMES, *ROWS],
    "units and processing": ['"T5","st","CR"', NAMES, "TS,mg/L,cumecs", ",Avg,Smp", *ROWS],
    "types": [NAMES, "20d,14n,14n", *ROWS],
    "rule under the names": [NAMES, "----,------,----", *ROWS],
    "groups above": [",Sonde,", NAMES, *ROWS],
    "name over two lines": ['time,"oxygen\n(mg/L)",flow', *ROWS],
    "footer": [NAMES, *ROWS, ",,", "Total,46.5,86", "Source: river authority, 2024, all rights, reserved"],
    "empty rows and columns": [",,,,,", *(f",{line},,\n" for line in [NAMES, *ROWS])],
    "separator ends only the rows": [NAMES, *(row + "," for row in ROWS)],
    "separator ends only the names": [NAMES + ",", *ROWS],
    "remarks beyond the names": [NAMES, ROWS[0], ROWS[1] + ",cleaned probe", *ROWS[2:]],
    "remark column seldom filled": [NAMES + ",remark", ROWS[0] + ',"wet,\nwindy"', *ROWS[1:]],
    "comment among the rows": [NAMES, ROWS[0], "# restarted", "#" + ROWS[0], *ROWS[1:]],
    "two files joined": [NAMES, *ROWS[:4], NAMES, *ROWS[3:]],
    "unnamed row labels": [NAMES, *(f'"{n}",{row}' for n, row in enumerate(ROWS, 1))],
    "padded names": [" time ,  oxygen\u00a0, flow ", *ROWS],
    "column written twice": [NAMES + ",flow", *(row + "," + row.split(",")[2] for row in ROWS)],
    "zero bytes after a power cut": CLEAN + "\0" * 64,
    **{name: CLEAN.replace("oxygen", "oxygen µg/€ °").encode(name) for name in ("cp1252", "utf-8-sig")},
    **{name: CLEAN.replace("flow", "flow m³").encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be")},
    **{module.__name__: module.compress(CLEAN.encode()) for module in (gzip, bz2, lzma)},
}


@pytest.mark.parametrize("form", FORMS)
def test_reads_the_same_as_a_clean_file(read, form):
    assert_clean(read(FORMS[form], target="oxygen"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_symbols_in_names_survive(read, encoding):
    series = read(CLEAN.replace("oxygen", "µS/cm;€").encode(encoding), target="µS")
    assert series.layout.target == "µS/cm;€"


def test_a_zip_of_one_file_is_that_file(read):
    def zipped(*names):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name in names:
                archive.writestr(name, CLEAN)
        return buffer.getvalue()

    assert_clean(read(zipped("a.csv"), target="oxygen"))
    with pytest.raises(InputError, match="Unpack"):
        read(zipped("a.csv", "b.csv"))


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.set_index("time"),
        FRAME.set_index("time").rename_axis(None),
        FRAME.set_index("time").to_period("h"),
        FRAME.astype(str),
        FRAME.astype({"oxygen": "Float32", "flow": "category", "time": "datetime64[ns]"}),
        FRAME.astype(object),
        FRAME.astype({"oxygen": "Sparse[float]", "flow": "int8[pyarrow]", "time": "timestamp[s][pyarrow]"}),
        FRAME.assign(time=TIMES.tz_localize("Asia/Kolkata")),
        FRAME.assign(time=TIMES.date, clock=TIMES.time),
        FRAME.assign(extra=[[1], {}, "a", 2, None, 3.5]),
    ],
)
def test_dataframes_of_any_types(read, frame):
    before = frame.copy()
    assert_clean(read(frame, target="oxygen"))
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("frame", [FRAME, FRAME.set_index("time").rename_axis(None)])
def test_parquet(read, frame):
    assert_clean(read(frame.to_parquet(), target="oxygen"))


def test_a_storage_uri(save):
    assert_clean(read_series(save(CLEAN).as_uri(), ReadOptions(target="oxygen")))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


SHEET = [
    ["Monitoring 2024"],
    [],
    [None, "Date", "Time", "oxygen", "flow"],
    *([None, time.date(), time.time(), *values] for time, values in zip(TIMES, VALUES, strict=True)),
]


def test_a_workbook_with_a_cover_sheet(read):
    cover = [["Report"], ["Made", datetime.date(2024, 4, 1)]]
    assert_clean(read(workbook(Cover=cover, Readings=SHEET), target="oxygen"))


def test_several_tables_in_a_workbook_need_a_choice(read):
    book = workbook(North=SHEET[:-1], South=SHEET)
    with pytest.raises(InputError, match=r"'North', 'South'.*--sheet"):
        read(book, target="oxygen")
    assert_clean(read(book, target="oxygen", sheet="south"))
    with pytest.raises(InputError, match="nearest names are 'South'"):
        read(book, target="oxygen", sheet="Suoth")


def test_a_numeric_cell_among_text_cells_keeps_its_value(read):
    series = read(workbook(Data=[["x"], ["1,5"], [1.234], ["2,25"], ["3,5"]]))
    assert_array_equal(series.values[:, 0], [1.5, 1.234, 2.25, 3.5])


def test_columns_without_names_are_numbered(read):
    assert_clean(read(ROWS, target="column 2"))


def test_units_come_from_a_row_a_name_or_the_cells(read):
    assert read([NAMES, ",[mg/L],", *ROWS], target="oxygen").layout.unit == "mg/L"
    assert read(CLEAN.replace("oxygen", "oxygen (% sat)"), target="oxygen").layout.unit == "% sat"
    assert read([NAMES, *(row + " m³/s" for row in ROWS)], target="flow").layout.unit == "m3/s"


@pytest.mark.parametrize(
    ("header", "second"),
    [
        (["time,T,T"], "T (2)"),
        (["time,T,T", ",°C,°F"], "T (°F)"),
        ([",Air,Soil", "time,T,T"], "Soil T"),
        (["time,Air,", ",T,RH"], "Air RH"),
    ],
)
def test_repeated_names_are_told_apart(read, header, second):
    assert_array_equal(read([*header, *ROWS], target=second).values[:, 0], FRAME.flow)


def test_a_repeated_name_alone_is_ambiguous(read):
    with pytest.raises(InputError, match=r"'T \(1\)', 'T \(2\)'"):
        read(["time,T,T", *ROWS], target="T")


def test_a_row_with_shifted_cells_is_left_out_not_misread(read):
    series = read([NAMES, ROWS[0], ROWS[1].replace("7.25", "7,25"), *ROWS[2:]], target="flow")
    assert_array_equal(series.values[:, 0], [11, np.nan, 12, 19, 13, 17])
    assert "line 3" in " ".join(series.notes)


def test_a_last_line_cut_short_is_left_out(read):
    lines = [f"2024-01-{day:02},{day % 5 + 10.5},3" for day in range(1, 21)]
    assert len(read("\n".join([NAMES, *lines, "2024-01-21,1"]), target="oxygen").values) == 20


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (NAMES, "no rows of numbers"),
        (bytes(range(256)) * 9, "no rows of numbers"),
        (gzip.compress(CLEAN.encode())[:-20], "complete file"),
        (workbook(Data=SHEET)[:900], "complete file"),
        (b"PAR1 and no more", "complete file"),
        ([NAMES, *(row.replace(".", ",") for row in ROWS)], "quote the value"),
        (
            [NAMES + ",note", *(row + ',"x' * (row == ROWS[1]) + "," * (row != ROWS[1]) for row in ROWS)],
            "line 3",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "file",
)
def test_damaged_files_get_a_message(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, target="oxygen")


def test_a_missing_file_or_a_folder_gets_a_message(read, tmp_path):
    with pytest.raises(InputError, match="no file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="directory"):
        read(tmp_path)


@pytest.mark.parametrize(
    "uri", ["file://key:hunter2@/no.csv", "nowhere://key:hun/ter2@b/k", "fsspec+no://b/k?key=hunter2"]
)
def test_no_message_shows_the_keys_in_a_uri(uri):
    with pytest.raises(InputError) as refusal:
        read_series(uri, ReadOptions())
    assert not re.search("key|hun|ter2", str(refusal.value))


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("日付,水温(℃),水位(m)", "shift_jis"),
        ("监测时间,溶解氧(mg/L),水温", "gbk"),
        ("Datum,Höhe,Größe", "cp1252"),
        ("time,T (°C),µS/cm", "cp1252"),
        ("time,−Δh,flow", "utf-8"),
    ],
)
def test_a_row_of_names_shows_the_encoding_of_a_long_file(read, names, encoding):
    series = read("\n".join([names, *ROWS * 700]).encode(encoding), target=names.split(",")[1])
    assert series.layout.columns == tuple(names.split(",")[1:])


def test_a_given_encoding_also_serves_the_history(read, save):
    text = CLEAN.replace("oxygen", "кислород")
    layout = read(text.encode("cp1251"), target="кислород", encoding="cp1251").layout
    for encoding in ("cp1251", "utf-8"):
        assert_clean(read_history(save(text.encode(encoding)), layout))
    for wrong in ("utf-8", "klingon"):
        with pytest.raises(InputError, match="--encoding"):
            read(text.encode("cp1251"), encoding=wrong)


@pytest.mark.parametrize("epoch", [datetime.datetime(1899, 12, 30), datetime.datetime(1904, 1, 1)])
def test_unformatted_dates_count_from_the_workbooks_own_day_zero(read, epoch):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.epoch = epoch
    for row in [NAMES.split(","), *FRAME.assign(time=(TIMES - epoch) / pd.Timedelta(days=1)).values.tolist()]:
        book.active.append(row)
    book.save(buffer)
    assert_clean(read(buffer.getvalue(), target="oxygen"))
