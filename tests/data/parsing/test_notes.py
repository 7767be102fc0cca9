"""A note that suggests an option names it for the interface in use, and following it has the promised effect."""

import re

import pytest

from foldwise.data.table.batches import load_rows
from foldwise.data.table.loading import infer_training_schema
from foldwise.notes import Interface, Severity


def table_of(cells):
    return "n,x\n" + "".join(f"{row}.5,{cell}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("text", "flag", "keyword", "options", "values"),
    [
        ("1,2\n7,4\n5,3\n", "--header", "header=True", {"header": True}, [4, 3]),
        (table_of(["007", "120"]), '--number "x"', 'types={"x": "number"}', {"types": {"x": "number"}}, [7, 120]),
        (table_of(["NA", "EU", "AS"]), "--missing NA", 'missing="NA"', {"missing": "NA"}, [None, "EU", "AS"]),
        (table_of(["NA", "red", "blue"]), '--missing ""', 'missing=""', {"missing": ""}, ["NA", "red", "blue"]),
        (table_of(["Yes", "yes"]), "--keep-case", "keep_case=True", {"keep_case": True}, ["Yes", "yes"]),
        (table_of(["a", "A", "b"]), "--merge-case", "keep_case=False", {"keep_case": False}, ["A", "A", "b"]),
    ],
)
def test_suggested_options(text, flag, keyword, options, values, load):
    [note] = load(text).notes
    assert note.text(Interface.CLI).endswith(f"use {flag}.")
    assert f"use {keyword} " in note.text(Interface.PYTHON)
    assert not re.search(r"--\w", note.text(Interface.PYTHON))
    assert load(text, **options).frame.to_series(-1).to_list() == values


def test_unseen_labels_in_new_rows_are_a_warning_with_their_count(load, write):
    table = load(table_of(["red", "blue"] * 3))
    schema = infer_training_schema(table.frame, table)
    [note] = load_rows(write(table_of(["red", "pink", "grey"]), "new.csv"), schema).notes
    assert note.severity is Severity.WARNING
    assert str(note) == 'In column "x", "pink" in line 3 (and 1 more) was not seen in training.'
