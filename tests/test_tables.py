from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas.errors import FileError
from schemas.events import Answer, Pair, Question
from schemas.files import read_events
from tests.saving import as_text, as_workbook, reader

TALLY = [(390, 205), (480, 330), (150, 140), (520, 300), (310, 260), (280, 220)]  # mm, dm


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path)


def tally(header, scale=(1, 1)):
    return header + "\n" + "".join(f"{d * scale[0]:g},{h * scale[1]:g}\n" for d, h in TALLY)


# Each field's names, and its units with how many of them make one of the field's own.
SPELLINGS = {
    "crop": (["crop", "Crop Name", "作物"], {}),
    "phosphorus": (["Olsen P", "速效磷", "有效磷"], {"mg/kg": 1, "ppm": 1, "mg/100g": 0.1}),
    "organic_matter": (["OM", "有机质", "有機質"], {"g/kg": 1, "g·kg-1": 1, "%": 0.1}),
    "ph": (["pH", "pH值", "酸鹼度"], {}),
    "dbh_cm": (["DBH", "胸径", "胸徑"], {"cm": 1, "mm": 10}),
    "timestamp": (["timestamp", "Sample date", "採樣日期"], {}),
    "锌": (["锌", "鋅"], {}),
}
ROWS = st.lists(
    st.tuples(
        st.sampled_from(["水稻", "Sweet corn", 'a "b"; c, d']),
        st.none() | st.integers(10, 999).map(lambda n: n / 10),
        st.none() | st.integers(110, 900).map(lambda n: n / 10),
        st.integers(40, 80).map(lambda n: n / 10 + 0.05),
        st.integers(50, 900).map(lambda n: n / 10),
        st.dates(datetime(2000, 1, 1, tzinfo=UTC).date(), datetime(2025, 1, 1, tzinfo=UTC).date()),
        st.none() | st.integers(-99, 99).map(lambda n: n / 4),
    ),
    min_size=1,
    max_size=6,
)


@settings(max_examples=120)
@given(ROWS, st.data())
def test_any_saved_form_of_a_table_gives_the_clean_tables_events(tmp_path_factory, rows, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    form = pick("xlsx", "utf-8", "utf-8-sig", "utf-16", "gb18030")
    separator, missing = pick(",", ";", "\t"), pick("", ".", "NA", "—", "未检出", "< LOD")
    mark = pick(".", ",")
    dates = pick("%Y-%m-%d", "%Y/%m/%d", "%Y年%m月%d日", "%d %b %Y", "%B %d, %Y", "%Y%m%d")
    style, case = pick("{} ({})", "{}/({})", "{}_{}", "{}（{}）", "{}"), pick(str, str.upper)
    header, under, scales = [], [], []
    for names, units in SPELLINGS.values():
        name, unit = pick(*names), pick(*units or [""])
        header.append(case(style.format(name, unit) if unit else name))
        under.append(unit)
        scales.append(units.get(unit, 1))

    def saved(value, scale):
        if isinstance(value, float):
            value = round(value * scale, 6)
            return value if form == "xlsx" else f"{value:g}".replace(".", mark)
        return missing if value is None else value if type(value) is str else value.strftime(dates)

    table = [
        *pick([], [["2026年测土结果"], []], [[f"sep={separator}"]]),
        header,
        *([under] if style == "{}" else []),
        *([saved(*each) for each in zip(row, scales, strict=True)] for row in rows),
        *pick([], [[""] * 7], [["平均", 1, 2, 3]], [["Total", 9], ["SD", 1], ["注：风干样"]]),
    ]
    content = as_workbook(s=table) if form == "xlsx" else as_text(table, separator).encode(form)
    clean = [[round(each, 6) if type(each) is float else each for each in row] for row in rows]
    read = reader(tmp_path_factory.mktemp("saved"))
    expected = read(as_text([SPELLINGS, *clean]))
    assert [each.crop for each in expected] == [row[0] for row in rows]
    assert read(content) == expected


@pytest.mark.parametrize(
    ("clean", "saved", "row"),
    [
        ("user_id,item_id,timestamp", "用戶ID,數據集編號,點擊時間", "u,007,2026-05-31"),
        ("user_id,item_id,timestamp", "User,Product ID,Click Time", "u,i,1780000000"),
        ("item_id,title,description,withdrawn", "ID,Name,摘要,是否下架", "1,Rain,Daily,否"),
        ("question_id,text", "問題編號,問題", "1,稻瘟病"),
        ("question_id,text", "QID,Answer", "1,晒田"),
        ("text_a,text_b,label", "question1,question2,is_duplicate", "甲,乙,1"),
        ("text_a,text_b,label", "句子1,句子2,標籤", "甲,乙,不同"),
    ],
)
def test_every_kind_is_known_by_its_usual_headers(read, clean, saved, row):
    (event,) = read(f"{saved}\n{row}\n")
    assert event.key
    assert [event] == read(f"{clean}\n{row}\n", kind=type(event))


def test_one_table_gives_its_questions_or_its_answers(read):
    table = "question_id,text,answer\n1,稻瘟病,三环唑\n"
    assert read(table, kind=Question) == [Question(question_id="1", text="稻瘟病")]
    assert read(table, kind=Answer) == [Answer(question_id="1", text="三环唑")]


def test_na_for_an_event_id_is_none_and_not_the_id_of_all(read):
    pairs = read("text_a,text_b,label,event_id\nNA,b,1,NA\n")
    assert pairs == [Pair(text_a="NA", text_b="b", label=1)]


@pytest.mark.parametrize(
    ("header", "field", "value"),
    [
        ("有机质/(g·kg⁻¹)", "organic_matter", 10), ("OM_%", "organic_matter", 100),
        ("olsenP_mg.kg", "phosphorus", 10), ("P (mg P/kg)", "phosphorus", 10),
        ("P₂O₅ (mg/kg)", "phosphorus", 4.364), ("有效磷(以P2O5计) mg/kg", "phosphorus", 4.364),
        ("K2O mg/100g", "potassium", 83.01), ("Exch. K (cmol(+)/kg)", "potassium", 3910),
        ("K (meq/100g)", "potassium", 3910), ("碱解氮(g/kg)", "nitrogen", 10_000),
        ("胸径 DBH/cm", "dbh_cm", 10), ("DBH in inches", "dbh_cm", 25.4),
        ("Height, ft", "height_m", 3.048), ("height_m (m)", "height_m", 10),
        ("Height (mm)", "height_m", 0.01), ("H (m)", "height_m", 10),
    ],
)  # fmt: skip
def test_a_unit_in_the_header_is_converted(read, header, field, value):
    other = "ph" if field == "dbh_cm" else "dbh_cm"
    assert getattr(read(as_text([[header, other], [10, 7]]))[0], field) == value


@pytest.mark.parametrize(
    "header",
    ["全氮(g/kg)", "totalN_%", "TN", "nitrateN_mg.kg", "NH4-N (mg/kg)", "N (total)", "全磷",
     "缓效钾", "Total K (g/kg)", "P2O5 (kg/ha)", "有机碳(g/kg)", "Buffer pH", "PH (cm)", "Hm",
     "height_min"],
)  # fmt: skip
def test_what_only_resembles_a_field_is_an_attribute(read, header):
    (reading,) = read(f"dbh_cm,{header}\n20,1.5\n")
    assert list(reading.attributes.values()) == [1.5]


def test_an_attribute_has_one_name_however_its_unit_is_set_off(read):
    forms = ["Zn (mg/kg)", "zn_mg.kg", "ZN/(mg·kg⁻¹)"]
    assert [read(f"ph,{name}\n6,1\n")[0].attributes for name in forms] == [{"zn_mg_kg": 1}] * 3


def test_n_in_a_tally_counts_stems_and_nd_among_names_is_a_name(read):
    first, _ = read("dbh_cm,N,state,zinc\n20,800,ND,ND\n20,800,MT,2\n")
    assert (first.nitrogen, first.attributes) == (None, {"n": 800, "state": "ND"})


def test_two_methods_fill_one_field_unless_a_row_has_both(read):
    table = "Olsen P,Bray P\n19,\n,63\n"
    assert [each.phosphorus for each in read(table)] == [19, 63]
    with pytest.raises(FileError, match="--column 'Olsen P=phosphorus'"):
        read(table + "5,9\n")
    last = read(table + "5,9\n", columns={"olsen p": "phosphorus"})[-1]
    assert (last.phosphorus, last.attributes) == (5, {"bray_p": 9})


def test_a_second_copy_of_an_outcome_is_not_learned_from(read):
    (tree,) = read("dbh_cm,height_m,Total height (ft)\n20,15,49.2\n")
    assert (tree.height_m, tree.attributes) == (15, {})


def test_per_cent_in_cells_and_formats(read):
    rows = [["reading_id", "OM", "clay"], [7, 0.0295, 0.31]]
    book = as_workbook({"A2": "000", "B2": "0.00%", "C2": "0%"}, soil=rows)
    clean = read("reading_id,organic_matter,clay\n007,29.5,31\n")
    assert read(book) == read("reading_id,OM,clay\n007,2.95%,31 %\n") == clean
    literal = as_workbook({"A2": '0.0"%"'}, soil=[["OM (%)"], [2.95]])
    assert read(literal)[0].organic_matter == 29.5


def test_a_workbooks_number_is_no_thousand_beside_typed_decimal_commas(read):
    assert read(as_workbook(soil=[["ph", "P"], ["6,5", 1.234]]))[0].phosphorus == 1.234


def test_limits_of_detection_and_the_decimal_option(read):
    assert [each.phosphorus for each in read("P\n<0.5\n＜ 1\n>90\n")] == [0.25, 0.5, 90]
    assert [read('K\n"1,200"\n', decimal=mark)[0].potassium for mark in ".,"] == [1200, 1.2]


@pytest.mark.parametrize(
    "cell",
    ["2026年5月31日 20时", "2026年5月31日 下午8:00", "31/05/2026 20:00", "5/31/26 8:00 PM",
     "31.05.2026 20:00:00", "May 31, 2026 8:00 pm", "31-May-26 20:00", "202605312000",
     "1 Jun 2026 4:00 GMT+8", "Sun, 31 May 2026 20:00:00 GMT", "２０２６／５／３１ 20:00"],
)  # fmt: skip
def test_usual_spellings_of_a_time(read, cell):
    (click,) = read(f'user_id,item_id,timestamp\nu,i,"{cell}"\n')
    assert click.timestamp == datetime(2026, 5, 31, 20, tzinfo=UTC)


@pytest.mark.parametrize(
    "cell", ["May 2026", "8:30", "2026/13/05", "31 May 2026 8:00 CST", "1.78E+12", "Mon 01/02/2026"]
)
def test_a_time_that_would_be_guessed_is_a_dead_letter(read, cell):
    assert cell in read(f"user_id,item_id,timestamp\nu,i,{cell}\n")[0].reason


def test_the_column_shows_whether_day_or_month_comes_first(read):
    table = "user_id,item_id,timestamp\nu,i,01/02/2026\n"
    assert read(table + "u,i,13/02/2026\n")[0].timestamp.month == 2
    assert read(table + "u,i,02/13/2026\n")[0].timestamp.month == 1
    assert read(table, dates="dmy")[0].timestamp.month == 2
    for rest in ("", "u,i,13/02/2026\nu,i,02/13/2026\n"):
        with pytest.raises(FileError, match="--dates dmy or --dates mdy"):
            read(table + rest)


def test_totals_are_left_out_but_a_class_named_average_is_not(read, caplog):
    trees = read("样地,树号,胸径/cm\n1,1,20\n1,小计,20\n2,1,30\n平均值,,25\n制表人：王\n")
    assert [tree.dbh_cm for tree in trees] == [20, 30]
    assert "left out (line 3, 5, 6)" in caplog.text
    assert len(read("drainage,ph\naverage,6\ngood,5\naverage,7\n")) == 3
    assert len(read("user_id,item_id,timestamp\nAnn,1,1780000000\nMax,2,1780000000\n")) == 2
    assert len(read("ph,P\n6,1\n7,2\nAverage,1.5\nSD,0.7\n")) == 2
    assert len(read("plot,dbh_cm\nNE,20\nSE,30\n")) == 2


def test_a_tally_loads_with_its_units_and_loses_no_row(read):
    table = "Plot,Tree,Species,Dbh,Height,Age\n1,1,,,,40\n2,1,DF,390,205,40\n2,2,WP,667,0,40\n"
    empty, whole, unmeasured = read(table, units={"dbh": "mm", "height_m": "dm"}, ignored=("age",))
    assert "no tree" in empty.reason
    assert (whole.dbh_cm, whole.height_m, whole.attributes) == (39, 20.5, {})
    assert (unmeasured.dbh_cm, unmeasured.height_m) == (66.7, None)


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (tally("Dbh,Height"), {}, "--unit Dbh=UNIT.*--unit Height=UNIT"),
        (tally("X,Y"), {"columns": {"X": "dbh_cm", "Y": "height_m"}}, "'X' has no unit"),
        (tally("dbh_cm,height_m"), {}, "likely holds mm.*likely holds dm"),
        (tally("Dbh,Height"), {"units": {"Dbh": "mm", "Height": "m"}}, "likely holds dm"),
        (tally("dbh_cm,height_m", (0.04, 0.25)), {}, "inches and feet"),
        (tally("dbh_cm,height_m", (0.3, 0.04)), {}, "diameters in mm"),
        (tally("Dbhib,Height (ft)"), {}, "--column Dbhib=dbh_cm"),
        ("species,Umfang,Height (m)\nfir,60,20\n", {}, "no diameters beside it"),
        ("K\n" + "0.4\n" * 5, {}, "cmol/kg"),
        ("Organic Matter\n2.9\n", {}, "likely holds %"),
        ("ph,N (%)\n6,0.1\n", {}, "total nitrogen"),
        ("ph,P2O5\n6,30\n", {}, "has no unit"),
        ("ph,x_lb_ac\n6,30\n", {"columns": {"x_lb_ac": "nitrogen"}}, "cannot be converted"),
        ("ph,K\n6,30\n", {"units": {"K": "bushels"}}, "cannot be converted"),
        ("ph,K\n6,30\n", {"units": {"Ka": "ppm"}}, "names 'Ka', but the columns are ph, K"),
        ("ph,x\n6,30\n", {"columns": {"x": "potash"}}, "names none of"),
        ("ph,x\n6,30\n", {"units": {"x": "ppm"}}, "--column x=FIELD"),
        ("Tree,dbh_cm\n1,20\n1,30\n", {"columns": {"Tree": "reading_id"}}, "replace each other"),
        ('{"type": "reading", "dbh_cm": 390}', {"units": {"dbh_cm": "mm"}}, "event log"),
    ],
)
def test_what_would_be_misread_is_refused_whole(read, table, options, cause):
    with pytest.raises(FileError, match=cause):
        read(table, **options)


def test_odd_values_load_with_a_warning_once_their_unit_is_confirmed(read, caplog):
    giants = read("dbh_cm\n" + "400\n" * 5, units={"dbh_cm": "cm"})
    assert ([tree.dbh_cm for tree in giants], "median of 400" in caplog.text) == ([400] * 5, True)


def test_files_that_each_number_from_one_never_share_a_reading_id(read):
    first, second = read("样品编号,ph\n1,6\n1,6\n2,6\n"), read("Sample ID,ph\n1,7\n")
    ids = [each.reading_id for each in first + second]
    assert (len(set(ids)), [each.partition("@")[0] for each in ids]) == (4, ["1", "1", "2", "1"])
    assert first[0].attributes == {}
    assert read("样品编号,ph\n007,6\n", columns={"樣品編號": "reading_id"})[0].reading_id == "007"


def test_a_sheet_is_chosen_by_title_or_number(read):
    book = as_workbook(说明=[["x"]], 春=[["ph"], [6]], 秋=[["ph"], [7]])
    assert [read(book, sheet=sheet)[0].ph for sheet in ("秋", "2")] == [7, 6]
    for options, cause in (({}, "choose one with --sheet"), ({"sheet": "夏"}, "only 说明, 春, 秋")):
        with pytest.raises(FileError, match=cause):
            read(book, **options)


@pytest.mark.parametrize(
    "table",
    [
        "item_id,title\nrain,Rain\nTOTAL,Total column ozone\nmean_2020,Annual mean temperature",
        "item_id,title\nrain,Rain\n#ozone,",
        "user_id,item_id,timestamp\nann,1,1700000000\nmean42,2,1700000001\nTotal,3,1700000002",
        "text_a,text_b,label\n水稻,稻,1\nTotal N?,total nitrogen?,1",
        "farm,ph,crop\nSmith,6,rice\nMeans,6.1,corn\nTotal,7,rice",
        "farm,ph,crop\nSmith,6,1\nTotal,7,2",
        "farm,ph\nSmith,6\nMeans,6.1\nmean_2020,7\nTotal N,7",
        "farmer,ph,P\nAnn,6,10\nBob,6.1,12\nMax,7,9",
        "farmer,ph\nAnn,7\nBob,6\nMax,7",
        "field,soil_type,crop\nA,clay,rice\n#B,loam,corn",
    ],
)
def test_a_name_that_resembles_a_summary_loses_no_row(read, table):
    assert len([each.key for each in read(table)]) == table.count("\n")


def test_a_summary_is_known_by_its_figures_and_can_be_kept_as_a_dead_letter(read, tmp_path):
    table = "farmer,ph,P\nAnn,6,10\nBob,7,13\n"
    assert len(read(table + "Max,7,9\nMean,6.7,10.7\n")) == 3
    assert len(read("text_a,text_b,label\n甲,乙,1\nTotal,,1\n")) == 1
    assert len(read(table + "Average,6.5,11.5\nSD,0.7,2.1\n")) == 2
    *_, average, _ = read_events(tmp_path / "table.csv", summaries=True)
    assert (average.origin.line, b"11.5" in average.payload) == (4, True)
    assert "total" in average.event.reason


@pytest.mark.parametrize(
    ("table", "value"),
    [
        ('ph,x\n6.5,"1,2"', "1,2"), ("ph;x\n6.5;1,2", "1,2"), ('ph,x\n6,"1,2"', "1,2"),
        ("ph;x\n6,5;3.10", "3.10"), ('ph,x\n"6,5","1,2"', 1.2), ("ph;x\n6;1,2", 1.2),
        ("ph\tx\n6\t1,2", 1.2), ("ph;x;y\n6;1,2;3.10", 1.2), ('ph,x\n6.5,"1,200"', 1200),
    ],
)  # fmt: skip
def test_an_attribute_is_a_number_only_with_the_tables_mark(read, caplog, table, value):
    assert read(table)[0].attributes["x"] == value
    assert ("--decimal" in caplog.text) == isinstance(value, str)


@pytest.mark.parametrize(
    "header",
    [
        "Soil test\n,Total,Total,Available\npH,N (mg/kg),P (mg/kg),P (mg/kg)",
        "pH,全量,,速效\n,N (mg/kg),P (mg/kg),P (mg/kg)",
        ",Total nutrients (mg/kg),,Available (mg/kg)\npH,N,P,P",
        ",Total,,\npH,N,P,Olsen P\n,ppm,ppm,ppm",
        "pH,N,P,\n,Total,Total,Available\n,ppm,ppm,ppm",
    ],
)
def test_a_total_in_a_header_of_several_rows_is_an_attribute(read, header):
    table = header + "\n6.5,700,400,10"
    book = as_workbook(soil=[line.split(",") for line in table.split("\n")])
    for (soil,) in (read(table), read(book)):
        assert (soil.ph, soil.nitrogen, soil.phosphorus) == (6.5, None, 10)
        assert sorted(soil.attributes.values()) == [400, 700]


def test_an_unclear_group_is_refused_and_a_title_is_no_group(read):
    table = ",Total by digestion\npH,N\n6,70\n"
    with pytest.raises(FileError, match="stands under 'Total by digestion'"):
        read(table)
    assert read(table, columns={"N": "nitrogen"})[0].nitrogen == 70
    assert read("全县测土汇总\npH,N\n6,70\n")[0].nitrogen == 70


@pytest.mark.parametrize(
    ("header", "prefix", "ids"),
    [
        ("Stand,Plot", "", ["A/1", "B/1"]),
        ("林班号,样地", "北-", ["北-A/1", "北-B/1"]),
        ("Stand,plot_id", "", ["1", "1"]),
        ("Crew,Plot", "", ["1", "1"]),
        ("Crew,Plot", "7", ["71", "71"]),
    ],
)
def test_a_plot_is_known_by_what_encloses_it(read, caplog, header, prefix, ids):
    trees = read(f"{header},dbh_cm\nA,1,12\nB,1,12\nB,,12\n", plot_prefix=prefix)
    assert [tree.plot_id for tree in trees] == [*ids, None]
    assert caplog.text.count("--plot-prefix") == (ids == ["1", "1"])


def test_a_readings_unclear_dates_are_asked_about_and_years_are_not(read):
    for cell in ("01/02/2024", "46024"):
        with pytest.raises(FileError, match=r"--dates.*--ignore Date"):
            read(f"Date,ph\n{cell},6\n")
    assert read("Date,ph\n01/02/2024,6\n", dates="dmy")[0].timestamp.month == 2
    assert read("Date,ph\n2024,6\n")[0].attributes == {"date": 2024}


def test_a_user_may_be_called_na(read):
    asked = read("question_id,text,user_id\n1,a,NA\n2,b,null\n3,c,\n", kind=Question)
    assert [each.user_id for each in asked] == ["NA", "null", None]
