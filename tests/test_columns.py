"""Which of a reading's values the crop and height models learn from."""

import random

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from models.columns import Columns, given
from schemas.events import Reading

RNG = random.Random(0)
ROWS = 300


def fitted(name, values):
    return Columns.fit([given(Reading(attributes={name: value}), ()) for value in values], ())


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("batch", [float(n) for n in range(ROWS)]),
        ("batch", [float(n) for n in RNG.sample(range(20_260_000, 20_260_900), ROWS)]),
        ("batch", [str(10 * n) for n in range(ROWS)]),
        ("batch", [float(n % 100) for n in range(ROWS)]),
        ("batch", [float(n % 270) for n in range(ROWS)]),
        ("batch", [f"S-{n}" for n in range(ROWS)]),
        *(
            (name, [float(n % 7) for n in range(ROWS)])
            for name in (
                "ID",
                "OBJECTID",
                "fieldId",
                "Farm No.",
                "lab_code",
                "樣品編號",
                "地块号",
                "农户ID",
            )
        ),
    ],
)
def test_an_id_is_left_out(name, values):
    columns = fitted(name, values)
    assert (columns.names, len(columns.ids)) == ([], 1)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("elevation", [float(RNG.randrange(200, 3_000)) for _ in range(ROWS)]),
        ("stand_age", [float(RNG.randrange(20, 300)) for _ in range(ROWS)]),
        ("easting", [float(RNG.randrange(300_000, 500_000)) for _ in range(1_000)]),
        ("soil_type_id", [float(n % 7) for n in range(ROWS)]),
        ("year", [float(2015 + n % 10) for n in range(ROWS)]),
        ("site_index", [RNG.uniform(10, 30) for _ in range(ROWS)]),
        ("humic acid", [RNG.random() for _ in range(ROWS)]),
        ("NO3", [RNG.random() for _ in range(ROWS)]),
        ("hybrid", [RNG.choice(["yes", "no"]) for _ in range(ROWS)]),
        ("soil_code", [RNG.choice("ABC") for _ in range(ROWS)]),
    ],
)
def test_a_measurement_or_a_class_is_kept(name, values):
    columns = fitted(name, values)
    assert (len(columns.names), columns.ids) == (1, [])


def test_spellings_of_a_name_a_class_or_a_number_are_one():
    def row(**attributes):
        return given(Reading(attributes=attributes), ())

    columns = Columns.fit([row(质地="红壤", Zn=n + 0.5) for n in range(5)], ())
    plain, other = columns.table([row(质地="红壤", Zn=2.5)]), [row(質地=" 紅壤", zn="2.5")]
    assert [part.tolist() for part in columns.table(other)] == [[[2.5]], [[1]]]
    assert [part.tolist() for part in plain] == [[[2.5]], [[1]]]


@for_all(st.floats(0, 14), st.sampled_from(["clay", "Clay", "peat"]))
def test_exactly_what_is_unlike_the_training_rows_is_flagged(ph, soil):
    columns = Columns.fit([{"ph": 5 + n / 2, "soil_type": "clay"} for n in range(5)], ["soil_type"])
    rows = [{"ph": ph, "soil_type": soil, "other": 1.0}, {}]
    flags, none = columns.flags("crop", rows, columns.table(rows))
    expected = [("ph", ph, "out of range", (5, 7))] * (not 5 <= ph <= 7)
    expected += [("soil_type", "peat", "unseen", None)] * (soil == "peat")
    assert [(each.input, each.value, each.problem, each.range) for each in flags] == expected
    assert none == []
