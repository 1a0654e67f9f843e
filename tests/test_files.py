import gzip
import json
import time
from datetime import date

import openpyxl
import pytest

from schemas import tables, workbooks
from schemas.errors import FileError
from schemas.events import Answer, Click, Pair, Reading
from schemas.files import batches, read_events
from tests.harness import click
from tests.saving import reader

CLEAN = "crop,phosphorus,organic_matter,ph,zinc\n水稻,5.6,29.5,5.9,1.25\n小麦,1200,,7.25,\n"


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path)


def test_further_columns_of_a_reading_are_its_attributes(read):
    first, second = read(CLEAN)
    assert (first.crop, first.ph, first.attributes) == ("水稻", 5.9, {"zinc": 1.25})
    assert (second.phosphorus, second.organic_matter, second.attributes) == (1200, None, {})


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode(),
        gzip.compress(CLEAN.encode()),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200").encode(),
        CLEAN.replace("1200,,", '"1,200",NA,').upper().encode(),
        f"2026年测土结果,,\n\n{CLEAN},,,,\n".encode(),
        CLEAN.replace(
            "crop,phosphorus,organic_matter,ph", "作物,速效磷(mg/kg),有机质(g/kg),pH值"
        ).encode("gbk"),
        CLEAN.replace("organic_matter", "有機質（%）").replace("29.5", "2.95").encode(),
    ],
    ids=["BOM", "UTF-16", "CR", "gzip", "semicolons", "grouped", "title", "GBK", "per cent"],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(read, content):
    assert read(content) == read(CLEAN)


@pytest.mark.parametrize("species", ["Boë Ränö-Tuçfômî", "窥焦拔方" * 9, "µS °C"])
def test_utf_8_is_never_taken_for_another_encoding(read, species):
    trees = read("dbh_cm,species\n" + f"27.7,{species}\n" * 11)
    assert {tree.species for tree in trees} == {species}


def test_a_guessed_encoding_is_named_and_can_be_overruled(read, caplog):
    content = "dbh_cm,species\n20,臺灣冷杉\n".encode("big5")
    assert read(content, encoding="big5")[0].species == "臺灣冷杉"
    assert read("胸徑(cm),樹種\n20,臺灣冷杉\n".encode("big5"))[0].species == "臺灣冷杉"
    assert read(CLEAN.encode("utf-8-sig"), encoding="utf-8-sig") == read(CLEAN)
    assert "--encoding" not in caplog.text
    with pytest.raises(FileError, match="--encoding cp950 for '臺灣冷杉'"):
        read(content)
    assert read("dbh_cm,species\n20,臭冷杉\n".encode("gbk"))[0].species == "臭冷杉"
    assert "as in '臭冷杉': if that is wrong, use --encoding" in caplog.text


def test_a_workbook_reads_as_its_csv(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Catalogue"], ["Item ID", "Title", "Start date"], [17, "Rain", date(2020, 1, 31)]):
        book.active.append(row)
    book.save(tmp_path / "made.xlsx")
    content = (tmp_path / "made.xlsx").read_bytes()
    assert read(content, "items.xlsx") == read("item_id,title,start_date\n17,Rain,2020-01-31\n")


def test_a_cell_merged_downwards_holds_for_each_row(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["plot_id", "dbh_cm"], ["p1", 20], [None, 30], [None, 40]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "made.xlsx")
    trees = read((tmp_path / "made.xlsx").read_bytes(), "trees.xlsx")
    assert [tree.plot_id for tree in trees] == ["p1", "p1", None]


def test_ids_and_texts_stay_as_written(read):
    (event,) = read('item_id,title,categories\n007,"NA, ""so"" on\ntwo lines",A > B|C\n')
    assert (event.item_id, event.title) == ("007", 'NA, "so" on\ntwo lines')
    assert event.categories == ("A>B", "C")


def test_a_quotation_mark_in_unquoted_tsv_is_text(read):
    pairs = read('text_a\ttext_b\tlabel\n"稻瘟"病\t稻瘟病\t1\n"纹枯\t纹枯病\t0\n', "pairs.tsv")
    assert pairs == [
        Pair(text_a='"稻瘟"病', text_b="稻瘟病", label=1),
        Pair(text_a='"纹枯', text_b="纹枯病", label=0),
    ]


def test_equal_trees_stay_two_and_keep_their_ids(read):
    ids = [tree.reading_id for tree in read("dbh_cm,height_m\n20,15\n20,15\n")]
    assert len(set(ids)) == 2
    assert ids == [tree.reading_id for tree in read("Height (dm),DBH (mm)\n150,200\n150,200\n")]


def test_a_comma_in_a_remark_does_not_change_the_decimal_mark(read):
    assert read('dbh_cm,stems\n1.250,"1,2"\n')[0].dbh_cm == 1.25


def test_a_bad_row_is_a_dead_letter_and_the_others_go_on(read):
    good, word, long, unsure = read('ph,phosphorus\n6,1\nacid,2\n6,1,5\n6,"1,200"\n')
    assert isinstance(good, Reading)
    assert (word.origin.line, word.reason) == (3, "`ph` is 'acid', which is not a number")
    assert json.loads(word.payload_base64) == {"ph": "acid", "phosphorus": "2"}
    assert "3 cells" in long.reason
    assert "decimals or thousands" in unsure.reason


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("Dbh,Height\n390,205\n", "t.csv", "'Dbh' has no unit"),
        ("ph,P (lb/ac)\n6,30\n", "t.csv", "unit that cannot be converted"),
        ("ph,pH\n6,7\n", "t.csv", "more than one column holds ph"),
        ("question_id,text\n1,稻\n", "t.csv", "question or answer"),
        ("user_id,timestamp\n1,2\n", "t.csv", "no header"),  # never taken for erasures
        ('item_id,title\n1,"open\n2,b\n', "t.csv", "line 2: a quotation mark"),
        ('[\n {"type": "click"}\n]', "t.json", "JSON document"),
        ('{"type": "click"}'.encode("utf-16"), "t.jsonl", "UTF-16"),
        (b"PK\x03\x04broken", "t.xlsx", "not a workbook"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(read, content, name, cause):
    with pytest.raises(FileError, match=cause):
        read(content, name)


def test_kind_settles_what_a_header_leaves_open(read):
    assert read("question_id,text\n1,晒田\n", kind=Answer) == [Answer(question_id="1", text="晒田")]


def test_a_spreadsheets_day_number_is_not_taken_for_a_second_in_1970(read):
    days = "user_id,item_id,timestamp\nu,a,46024.5\nu,b,46024\n"
    with pytest.raises(FileError, match="--dates days"):
        read(days)
    times = [str(each.timestamp) for each in read(days, dates="days")]
    assert times == ["2026-01-02 12:00:00+00:00", "2026-01-02 00:00:00+00:00"]
    assert read(days, dates="epoch")[1].timestamp.year == 1970
    assert "day number" in read(days + "u,c,2026-01-03\n")[1].reason
    assert read(days + "u,c,0\n")[1].timestamp.year == 1970  # a log that gives only an order


def test_a_table_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 100)
    with pytest.raises(FileError, match="split it"):
        read(gzip.compress(b"ph\n" + b"6\n" * 100))


@pytest.mark.parametrize(
    ("filler", "name", "cause"),
    [(b"\n", "a.jsonl.gz", "blank"), (b" ", "a.jsonl.gz", "MiB long"), (b"6", "a.csv.gz", "split")],
)
def test_gigabytes_in_a_small_compressed_file_are_refused_at_once(read, filler, name, cause):
    start = time.monotonic()
    with pytest.raises(FileError, match=cause):
        read(gzip.compress(filler * 2**24) * 1_000, name)
    assert time.monotonic() - start < 10


def test_a_workbook_that_would_fill_the_memory_is_refused(read, tmp_path, monkeypatch):
    def saved():
        workbook.save(path := tmp_path / "book.xlsx")
        return path.read_bytes()

    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["A2"] = "ph", 6
    workbook.active["XFD1048576"].number_format = "0.0"  # formatted, but empty
    assert len(read(saved())) == 1
    workbook.active["XFD1048576"] = "stray"
    with pytest.raises(FileError, match="column XFD and row 1048576"):
        read(saved())
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(FileError, match="unpacks to more"):
        read(saved())


def test_a_log_is_decoded_line_by_line(read):
    line = json.dumps(click("u", "i\u2028j", 0), ensure_ascii=False).encode()
    first, bad, last = read(b"\xef\xbb\xbf" + line + b"\r\n\n\xff\n" + line, "log.jsonl")
    assert isinstance(first, Click)
    assert first == last
    assert (bad.origin.line, bad.payload_base64) == (3, b"\xff")


def test_a_log_that_breaks_off_gives_its_events_and_then_the_error(tmp_path):
    path = tmp_path / "log.jsonl.gz"
    lines = "".join(json.dumps(click("u", n, n)) + "\n" for n in range(1000))
    path.write_bytes(gzip.compress(lines.encode())[:-4])
    read = batches(read_events(path))
    assert len(next(read)) == 1000
    with pytest.raises(FileError, match="cannot read"):
        next(read)
