"""Detecting the table in a file: its separator, its header and its rows."""

import pytest

from foldwise import InputError
from foldwise.data.formats.header import PreambleSkipped, UnitsRowSkipped
from foldwise.data.formats.non_data_rows import SkipReason
from foldwise.data.formats.row_filter import LinesSkipped

BODY = "1.5,2,x\n2.5,7,y\n3.5,4,x\n0.5,1,y\n"
ROWS = [(1.5, 2, "x"), (2.5, 7, "y"), (3.5, 4, "x"), (0.5, 1, "y")]
MANY = "".join(f"{row}.5,{row % 7},x\n" for row in range(400))


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n" + BODY,
        "Report for May, 2024\n\na,b,c\n" + BODY,
        "Exported by,Ann\nRows,4\n\na,b,c\n" + BODY,
        '# a "stray, quote\n# more,"open\na,b,c\n' + BODY,
        "# a,b,c\n" + BODY,
        "#a,b,c\n" + BODY,
        "Measured,,Seen\na,b,c\n" + BODY,
        "a,b,c\nkg,(mm),\n" + BODY,
        "a,b,c\n" + BODY + "\nSource: the survey\n",
        "a,b,c\n" + BODY + "Total,14,\n",
        "a,b,c\n1.5,2,x\n2.5,7,y\n,,\nSecond part,,\na,b,c\n3.5,4,x\n# checked\n0.5,1,y",
        "a,b,c,\n" + BODY,
        "a,b,c\n" + BODY.replace("\n", ",\n"),
        "a,,b,c\n" + BODY.replace(".5,", ".5,,"),
        "sep=;\n" + ("a,b,c\n" + BODY).replace(",", ";"),
        '"a", "b" , "c"\n' + BODY.replace(",x", ', "x"'),
        ("a,b,c\n" + BODY).replace("\n", "\r\r\n"),
        "```csv\na,b,c\n" + BODY + "```\n",
        "| a | b | c |\n|---|---|---|\n" + "".join(f"| {a} | {b} | {c} |\n" for a, b, c in ROWS),
        "a  b  c\n---  --  --\n" + BODY.replace(",", "   "),
        "a  b\tc\n" + "".join(f"{a}  {b}\t{c}\n" for a, b, c in ROWS),
        "a b c\n" + BODY.replace(",", " ").replace(".", ","),
    ],
)
def test_the_table_is_found(text, load):
    frame = load(text).frame
    assert (frame.columns, frame.rows()) == (["a", "b", "c"], ROWS)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        (BODY, ["column_1", "column_2", "column_3"], 4),
        ("1,2,3,4\n5,6,7,8\n2,3,4,5\n", ["column_1", "column_2", "column_3", "column_4"], 3),
        ("e,x\np,y\ne,y\ne,x\np,x\n", ["column_1", "column_2"], 5),
        ("1.5\n2.5\n", ["column_1"], 2),
        ("1,5;2,5\n3,5;4,25\n", ["column_1", "column_2"], 2),
        ("0,1,2,3\n.5,.1,.9,.3\n.2,.8,.1,.7\n", ["0", "1", "2", "3"], 2),
        (",0,1\n0,.5,.1\n1,.2,.8\n", ["column_1", "0", "1"], 2),
        ("land,2019,2020\nPeru,5,7\nMali,3,2\n", ["land", "2019", "2020"], 2),
        ("y,400.1,402.3,405.0\n1.5,.3,.1,.2\n2.5,.2,.5,.1\n", ["y", "400.1", "402.3", "405.0"], 2),
        ("land,1/22/20,1/23/20\nPeru,5,7\nMali,3,2\n", ["land", "1/22/20", "1/23/20"], 2),
        ("a,a, a ,a_2,\n1,2,3,4,5\n", ["a", "a_3", "a_4", "a_2", "column_5"], 1),
        ("#,name\n1,x\n2,y\n", ["#", "name"], 2),
        ("# of items,price\n1,2.5\n4,3.5\n", ["# of items", "price"], 2),
        ("colour,n\n#ff0000,1\n#00ff00,2\nred,3\nblue,4\npink,5\n", ["colour", "n"], 5),
        ('"a" "b"\n"1" 2.5 "p q"\n"2" 3.5 "r"\n', ["column_1", "a", "b"], 2),
        ("tags,n\na;b,1\nc;d,2\n", ["tags", "n"], 2),
        ("size, mm\tn\n1,5\t2\n2,5\t3\n", ["size, mm", "n"], 2),
        ("x\n1,5\n2,25\n", ["x"], 2),
        ("full name\nAnn Lee\nBo Kim\n", ["full name"], 2),
        ("*,^a$\n1,2\n", ["[*]", "[^a$]"], 1),
        ("name,a,b\nAnn,NA,NA\nBo,1,2\nCy,,\n", ["name", "a", "b"], 3),
        ("text,y\n# first,1\nplain,0\n# again,1\nmore,0\nlast,1\n", ["text", "y"], 5),
        ("x,NA,NA\ny,1,2\nx,3,4\ny,5,6\n", ["column_1", "column_2", "column_3"], 4),
        ("a b,c d\nNew York,1 2\nLa Paz,3 4\n", ["a b", "c d"], 2),
        ("team,n\nRed,1\nBlue,2\nTotal,9\n", ["team", "n"], 3),
        ('size,n\n5" disk,1\n3" disk,2\ntape,3\n', ["size", "n"], 3),
    ],
)
def test_names_and_rows(text, names, rows, load):
    frame = load(text).frame
    assert (frame.columns, len(frame)) == (names, rows)


@pytest.mark.parametrize("before", ["", MANY], ids=["early", "late"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1.5,2\n", "has 2 cells, but the table has 3"),
        ("1.5\n", "has 1 cell, but"),
        ("1.5,2,x,y\n", "has 4 cells"),
        ('1.5,2,"x\n', "opens a quotation mark"),
        ("1.5,two,x\n", '"two" in'),
    ],
)
@pytest.mark.parametrize("after", ["", BODY], ids=["last", "inside"])
def test_a_malformed_line_is_cited(before, fault, message, after, load):
    line = 6 + before.count("\n")
    with pytest.raises(InputError, match=f"(?i)line {line} {message}|{message} line {line}"):
        load("a,b,c\n" + BODY + before + fault + after)


def test_decimal_commas_between_commas_do_not_shift_the_columns(load):
    with pytest.raises(InputError, match="Line 2 has 3 cells"):
        load("id,x\n1,2,5\n2,3,25\n3,1,5\n")


def test_the_first_of_two_tables_is_not_taken_for_a_preamble(load):
    with pytest.raises(InputError, match='"c" in line 5'):
        load("a,b\n1,2\n3,4\n\nc,d\n5,6\n7,8\n9,9\n")


def test_a_short_first_row_is_not_taken_for_a_title(load):
    with pytest.raises(InputError, match="Line 2 has 2 cells"):
        load("a,b,c\n1.5,2\n" + BODY)


@pytest.mark.parametrize(("late", "value"), [("2.5", 2.5), ("NA", None), (" 3 ", 3), ('"1,234"', 1234), ("nan", None)])
def test_a_late_cell_unlike_the_first_ones(late, value, load):
    assert load(f"a,b,c\n{MANY}1.5,{late},x\n").frame["b"].to_list() == [*(row % 7 for row in range(400)), value]


def test_a_first_row_of_words_that_recur_is_not_units(load):
    assert len(load("a,b\nND,ND\n1,2\nND,ND\n3,4\n5,6\n7,8\n", missing="ND").frame) == 6


def test_a_blank_line_in_a_single_column_is_a_missing_value(load):
    assert load("x\n1\n\n3\n4\n\n").frame["x"].to_list() == [1, None, 3, 4]


def test_what_is_skipped_is_reported(load):
    assert load("Title\na,b,c\nkg,mm,\n" + BODY + "a,b,c\n" + BODY + "Total,28,\n").notes == (
        PreambleSkipped(line_count=1),
        UnitsRowSkipped(line=3),
        LinesSkipped(SkipReason.REPEATED_HEADER, first_lines=(8,)),
        LinesSkipped(SkipReason.TOTAL, first_lines=(13,)),
    )


def test_options_override_the_detected_layout(load):
    ambiguous = "0,1\n0.1,1.105\n0.2,1.221\n"
    with pytest.raises(InputError, match="--header or --no-header"):
        load(ambiguous)
    assert len(load(ambiguous, header=False).frame) == 3
    assert load(ambiguous, header=True).frame.columns == ["0", "1"]
    assert load("p,q\n1,2\na,b\n3,4\n", skip_lines=2).frame.to_dicts() == [{"a": 3, "b": 4}]
    assert load("a:b\n1:2\n", separator=":").frame.rows() == [(1, 2)]


@pytest.mark.parametrize(("text", "message"), [("", "empty"), ("\n \n", "empty"), ("a,b\n", "no rows")])
def test_no_rows(text, message, load):
    with pytest.raises(InputError, match=message):
        load(text)
