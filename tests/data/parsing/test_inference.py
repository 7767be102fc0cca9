"""Inferring types and parsing numbers, dates and labels in their written formats."""

from datetime import date, datetime, time

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from foldwise import InputError, ReadOptions
from foldwise.data.table.loading import load_table

MANY = [str(number) for number in range(100, 130)]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,395", "477"], [1395, 477]),
        (["1,395", "4,5"], [1.395, 4.5]),
        (["1.234,5", "1.000", "7"], [1234.5, 1000, 7]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1.234.567", "2.500"], [1234567, 2500]),
        (["0,125", "1,500"], [0.125, 1.5]),
        (["1\u00a0234,5", "12 000"], [1234.5, 12000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["$72,200.00", "-$5", "($1.50)", "$-2", "3"], [72200, -5, -1.5, -2, 3]),
        (["12,50 €", "3 €"], [12.5, 3]),
        (["12.5%", "3 %"], [12.5, 3]),
        (["12 kg", "3.5 kg"], [12, 3.5]),
        (["−5", "５", "6-", "+7", "1E3", ".5", "2."], [-5, 5, -6, 7, 1000, 0.5, 2]),
        (["1", "NA", "n/a", "?", "-", "None", "#DIV/0!", "NaN", "."], [1, *[None] * 8]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["01", "12"], [1, 12]),
        (["02134", "10001"], ["02134", "10001"]),
        (["4G", "5G"], ["4G", "5G"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["TRUE", "false", "None", "True "], [True, False, None, True]),
        (["13/01/2024", "01/02/2024"], [date(2024, 1, 13), date(2024, 2, 1)]),
        (["1/13/24", "1/2/68"], [date(2024, 1, 13), date(1968, 1, 2)]),
        (["01.02.2024", "03.04.2024"], [date(2024, 2, 1), date(2024, 4, 3)]),
        (["31-Jan-24", "Jan 31st, 2024", "Wed, 31 January 2024", "2024. 1. 31."], [date(2024, 1, 31)] * 4),
        (["2024년 2월 29일", "29/02/2567", "2024-02-29 00:00"], [date(2024, 2, 29)] * 3),
        (["2024-03", "Mar 2024"], [date(2024, 3, 1)] * 2),
        (["2024-01-31T23:30:00-02:00", "2024-02-01 01:30Z", "1 Feb 2024 1:30 AM"], [datetime(2024, 2, 1, 1, 30)] * 3),
        (["1/31/2024 12:05 AM", "1/31/2024 12:05 pm"], [datetime(2024, 1, 31, 0, 5), datetime(2024, 1, 31, 12, 5)]),
        (["None", "Mild", "+", "-", "?", "N/A", ""], ["None", "Mild", "+", "-", None, None, None]),
        (["NA", "EU", "AS"], ["NA", "EU", "AS"]),
        (["NA", "EMEA", "APAC"], ["NA", "EMEA", "APAC"]),
        (["Na", "K", "Mg", "Ca"], ["Na", "K", "Mg", "Ca"]),
        (["NA", "MALE", "FEMALE"], [None, "MALE", "FEMALE"]),
        (["NA", "M", "F"], [None, "M", "F"]),
    ],
)
def test_formats(cells, values, column):
    assert column(cells)[0] == values


@pytest.mark.parametrize(
    ("cells", "separator", "flag", "option", "values"),
    [
        (["1,395", "477"], "\t", "--decimal", {"decimal": ","}, [1.395, 477]),
        (["1.395", "477"], ";", "--decimal", {"decimal": ","}, [1395, 477]),
        (["01/02/2024"], ",", "--day-first", {"day_first": False}, [date(2024, 1, 2)]),
        ([*MANY, "<5"], ",", "--number", {"types": {"x": "number"}}, [*range(100, 130), None]),
        ([*MANY, "12a"], ",", "--category", {"types": {"x": "category"}}, [*MANY, "12a"]),
        ([*MANY, *["ND"] * 40], ",", "--number", {"missing": "ND"}, [*range(100, 130), *[None] * 40]),
    ],
)
def test_an_error_names_the_option_that_resolves_it(cells, separator, flag, option, values, column):
    with pytest.raises(InputError, match=rf"in line \d+.*{flag}"):
        column(cells, separator)
    assert column(cells, separator, **option)[0] == values


@pytest.mark.parametrize(
    ("usual", "odd"),
    [("{}.5", "3,5"), ("{}%", "0.5"), ("${}", "€5"), ("{} kg", "300 g"), ("{}", "inf"), ("{}", "1,23,4"), ("{}", "(5")],
)
def test_a_cell_in_another_format_is_not_guessed(usual, odd, column):
    with pytest.raises(InputError, match="in line 32"):
        column([*map(usual.format, MANY), odd])


def test_a_day_that_does_not_exist_is_cited(column):
    with pytest.raises(InputError, match='"2023-02-29" in line 30'):
        column([f"2023-02-{day:02}" for day in range(1, 30)])


def test_other_columns_resolve_an_ambiguous_one(load):
    frame = load("a;b;c;d\n1,5;1.234;01/02/2024;25/02/2024\n").frame
    assert frame.row(0)[:3] == (1.5, 1234, date(2024, 2, 1))
    assert load("a;b\n1.5;1,234\n").frame.row(0) == (1.5, 1234)


def test_an_ordinal_scale_with_a_word_is_read_as_labels_with_a_note(column):
    cells = ["0", "1", "2", "3+"] * 5
    values, notes = column(cells)
    assert values == cells
    assert '"3+" in line 5' in notes


def test_user_markers(column):
    assert column(["-999", "-999.0", "NA", "4.5"], missing=[-999])[0] == [None, None, None, 4.5]
    assert column(["NA", "EU", "AS"], missing="NA")[0] == [None, "EU", "AS"]
    assert column(["NA", "Europe", ""], missing="")[0] == ["NA", "Europe", None]


def test_variants_of_one_label_are_merged_and_reported(column):
    values, notes = column(["Café", "Café", "Cafe\u0301", " café ", "CAFÉ.", "Ｃafé", "Yes", "yes", "No", "no"])
    assert values == ["Café"] * 6 + ["Yes", "Yes", "No", "No"]
    assert '"yes" as "Yes"' in notes


def test_case_that_may_carry_meaning_is_kept(column):
    cells = ["a", "A"] * 10 + ["b"] * 20 + ["B"]
    values, notes = column(cells)
    assert values == cells
    assert "--merge-case" in notes
    assert set(column(cells, keep_case=False)[0]) == {"A", "b"}
    assert set(column(["M"] * 20 + ["m"])[0]) == {"M"}
    assert set(column(["AABB", "AaBb", "aabb"] * 4)[0]) == {"AABB", "AaBb", "aabb"}
    assert column(["Polish", "polish"], keep_case=True)[0] == ["Polish", "polish"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_are_typed_as_files_are(frame):
    cells = {"pay": ["$1,200", None], "day": ["2024-01-31", "NA"], "grade": ["1", "2"], "x": [1.5, float("nan")]}
    assert load_table(frame(cells)).frame.rows() == [(1200, date(2024, 1, 31), "1", 1.5), (None, None, "2", None)]


def test_pandas_types():
    frame = pd.DataFrame(
        {
            "mixed": [1, "2.5", None],
            "zone": pd.Categorical([10, 20, 10]),
            "count": pd.array([1, None, 3], "Int64"),
            "wait": pd.to_timedelta([1, 2, None], unit="m"),
            "clock": [time(1), time(2), None],
            "parts": [[1], [2], [3]],
        }
    )
    table = load_table(frame, ReadOptions(missing=[3]))
    assert table.frame.drop("parts", "clock").rows() == [(1, 10, 1, 60), (2.5, 20, None, 120), (None, 10, None, None)]
    assert (
        " ".join(column.kind for column in table.columns.values()) == "number category number number category ignored"
    )
    with pytest.raises(InputError, match="distinct names"):
        load_table(pd.DataFrame([[1, 2]], columns=["a", "a"]))


@pytest.mark.parametrize("line", ["{code},1.5\n", "1.5,{code}\n", "1.5;{code}\n", '"{code}",1.5\n'])
@pytest.mark.parametrize("plain_rows", [2000, 500_000])
def test_leading_zeros_make_codes_however_late_they_begin(tmp_path, line, plain_rows):
    path = tmp_path / "postcodes.csv"
    rows = [line.format(code=code) for code in ("90210", "10001", "02134")]
    path.write_text(line.format(code="code").replace("1.5", "x") + (rows[0] + rows[1]) * (plain_rows // 2) + rows[2])
    assert load_table(path).frame["code"].cast(pl.String).tail(2).to_list() == ["10001", "02134"]
