import csv
from datetime import datetime

import openpyxl
import pytest

from agristream.answer_columns import Refusal, with_answers
from agristream.table_output import table_writer
from schemas.events import Reading
from schemas.files import open_table, read_events
from schemas.options import NO_OPTIONS
from schemas.results import CropChance, Driver, Flag, Score
from tests.saving import as_text, as_workbook

SOIL = [
    ["测土结果"],
    ["样品编号", "crop", "ph", "=note", "temperature", "Date"],
    ["007", "水稻", "5.9", "=1+1", "-3.5", "2026-05-31"],
    ["008", "@SUM(A1)", "acid", "-", "2", "2026-05-31"],
    ["123456789012345678", "{=A1}", "7", "-2+3", "1", "2026-05-31", "surplus"],
    ["平均", "", "6.45"],
]


def answer(entry):
    if not isinstance(entry.event, Reading):
        return Refusal(entry.event.reason, entry.origin)
    crops = [CropChance("=rice", 0.75), CropChance("小麦", 0.25)]
    flag = Flag("crop", "ph", 5.9, "out of range", (6, 8))
    return Score(entry.event.key, crops, [Driver("ph", 5.9, 0.2)], height_m=12.345, flags=[flag])


def written(source, name):
    table = open_table(source, Reading, NO_OPTIONS)
    with (path := source.with_name(name)).open("wb") as file:
        table_writer(path)(file, table, with_answers(table, map(answer, table.entries())))
    return path


def saved(folder, content):
    (path := folder / "given").write_bytes(content.encode() if type(content) is str else content)
    return path


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_csv_has_the_users_cells_then_the_answers_and_no_formula(tmp_path):
    path = written(saved(tmp_path, as_text(SOIL)), "out.csv")
    title, header, good, bad, long, mean = rows_of(path)
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert (title[0], header[3], mean[:3]) == ("测土结果", "'=note", SOIL[-1])
    assert good[:6] == ["007", "水稻", "5.9", "'=1+1", "-3.5", "2026-05-31"]
    assert good[6:13] == ["'=rice", "0.75", "小麦", "0.25", "", "", "ph = 5.9 (+0.20)"]
    assert good[header.index("agristream_flags")] == "crop: ph = 5.9 is out of range (6 to 8)"
    assert (bad[1:4], "not a number" in bad[-1]) == (["'@SUM(A1)", "acid", "-"], True)
    assert (long[3], long[-1], "agristream_height_m" in header) == ("'-2+3", "surplus", False)


def test_xlsx_has_numbers_as_numbers_and_text_as_text(tmp_path):
    sheet = openpyxl.load_workbook(written(saved(tmp_path, as_text(SOIL)), "out.xlsx")).active
    day = datetime.fromisoformat("2026-05-31")
    assert [cell.value for cell in sheet[3][:8]] == [
        *("007", "水稻", 5.9, "=1+1", -3.5, day, "=rice", 0.75)
    ]
    assert sheet["A5"].value == "123456789012345678"
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n", "d"}


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
@pytest.mark.parametrize(
    "content",
    [
        as_text(SOIL),
        "sep=;\nplot;DBH;height_m;K\n;mm;m;\n1.10;205,5;15;1.200\n2;300;;<0,5\n",
        as_workbook({"A2": "0.0%"}, soil=[["OM", "P"], [0.03125, 1.234]]),
    ],
    ids=["text", "decimal commas", "workbook"],
)
def test_the_output_reads_as_the_table_did_and_is_scored_again_alike(tmp_path, content, name):
    def events(path):
        return [getattr(each.event, "reason", "")[:9] or each.event for each in read_events(path)]

    first = written(source := saved(tmp_path, content), name)
    assert events(first) == events(source)
    headers = [
        open_table(path, Reading, NO_OPTIONS).header
        for path in (first, written(first, f"again-{name}"))
    ]
    assert headers[0] == headers[1]


def test_a_tally_gets_heights_beside_its_own_and_no_crops(tmp_path):
    header, row = rows_of(written(saved(tmp_path, "dbh_cm,height_m\n20,15\n"), "out.csv"))
    assert (header[:3], row[:3]) == (
        ["dbh_cm", "height_m", "agristream_height_m"],
        ["20", "15", "12.35"],
    )
    assert not any("crop" in name for name in header)


def test_the_command_takes_the_options_and_writes_a_whole_file_or_none(command):
    def score(*more, status=1):
        return command("score", "pairs.csv", "--kind", "pair", *more, status=status)

    (command.folder / "pairs.csv").write_text("甲,乙\n稻瘟病？,稻瘟病\n稻瘟病,\n", "utf-8")
    named = "--column", "甲=text_a", "--column", "乙=text_b"
    assert "--column NAME=FIELD" in score("--output", "out.csv").stderr
    assert ".csv or .xlsx" in score(*named, "--output", "out.txt").stderr
    assert "the table itself" in score(*named, "--output", "pairs.csv", "--overwrite").stderr
    assert not list(command.folder.glob("out*"))
    assert score(*named, "--output", "out.csv").stdout == ""
    header, same, bad = rows_of(command.folder / "out.csv")
    assert header[2:4] == ["agristream_probability", "agristream_verdict"]
    assert (same[3], bad[-1]) == ("duplicate", "`text_b` is empty")
    assert "--overwrite" in score(*named, "--output", "out.csv").stderr


@pytest.mark.parametrize(
    ("table", "cells"),
    [
        ('ph,a,b,c,d\n6.50,"10,20",3.10,3.1,"1,200"', [6.5, "10,20", "3.10", 3.1, "1,200"]),
        ("ph;a;b;c;d\n6,50;3.1;3,10;3,1;1.200", [6.5, "3.1", "3,10", 3.1, "1.200"]),
        ("ph\ta\tb\n6\t2,5\t2,50", [6, 2.5, "2,50"]),
        ("ph,a,\n6.5,+1,12.10", [6.5, "+1", "12.10"]),
        ("pH,Total,Available\n,N,N\n6.5,700,70", [6.5, 700, 70]),
    ],
)
def test_a_further_cell_stays_as_typed_and_reads_as_it_did(tmp_path, table, cells):
    book = written(source := saved(tmp_path, table), "out.xlsx")
    *_, last = openpyxl.load_workbook(book).active.values
    assert list(last[: len(cells)]) == cells
    for path in (book, written(source, "out.csv")):
        assert [each.event for each in read_events(path)] == [next(read_events(source)).event]
