import numpy as np
import polars as pl
import pytest

from foldwise.data.dataset.loading import RowsWithoutTarget, load_xy
from foldwise.data.table.sampling import sample_table
from foldwise.errors import InputError

FRAME = pl.DataFrame(
    {
        "site": ["a", "a", "b", "b", "a"],
        "year": [2001, 2002, 2001, 2001, 2001],
        "weight": [1.0, 2.0, 3.0, 4.0, 5.0],
        "y": [0.5, 1.5, 2.5, 3.5, 4.5],
    }
)


def test_rows_without_a_target_are_dropped_and_noted_by_line(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,y\n" + "".join(f"{row},{'' if row % 2 else row}\n" for row in range(20)))
    data = load_xy(path, target="y")
    assert data.positions.tolist() == list(range(0, 20, 2))
    [note] = data.notes
    assert str(note) == "Left out 10 rows that have no target (lines 3, 5, 7, 9, 11, 13, …)."


def test_an_array_has_no_lines_to_note():
    data = load_xy(np.ones((3, 2)), [1.0, np.nan, 2.0], sample_weight=[4, 5, 6])
    assert data.notes == (RowsWithoutTarget(1),)
    assert str(data.notes[0]) == "Left out 1 row that has no target."
    assert data.roles["sample_weight"].tolist() == [4, 6]


def test_a_role_column_is_not_an_input_unless_it_orders_the_rows():
    data = load_xy(FRAME, target="y", sample_weight="weight", groups="site", order_by="year")
    assert data.inputs.columns == ["year"]
    assert data.role_columns == {"sample_weight": "weight", "groups": "site", "order_by": "year"}


def test_several_group_columns_stay_inputs_and_group_by_their_combination():
    data = load_xy(FRAME, target="y", groups=["site", "year"])
    assert data.inputs.columns == ["site", "year", "weight"]
    assert data.roles["groups"].tolist() == [0, 1, 2, 2, 0]


@pytest.mark.parametrize("groups", ["site", ["site", "year"]])
def test_an_array_cannot_be_given_column_names(groups):
    with pytest.raises(InputError, match="'site' names a column"):
        load_xy(np.ones((5, 2)), np.arange(5), groups=groups)


def test_a_trained_input_stays_an_input_when_it_also_gives_the_groups():
    schema = load_xy(FRAME, target="y").schema()
    data = load_xy(FRAME, target="y", schema=schema, groups="site")
    assert "site" in data.inputs.columns
    assert data.roles["groups"].tolist() == FRAME["site"].to_list()


@pytest.mark.parametrize("role", ["groups", "order_by"])
def test_a_missing_role_is_reported_by_its_row_in_the_table(role):
    with pytest.raises(InputError, match=f"{role} is missing in row 3"):
        load_xy(np.ones((3, 2)), [np.nan, 1.0, 2.0], **{role: [np.nan, 1, np.nan]})


def test_an_input_that_is_the_time_is_no_row_number():
    frame = pl.DataFrame({"index": np.arange(60), "x": np.sin(np.arange(60)), "y": np.cos(np.arange(60))})
    assert load_xy(frame, target="y").schema().columns[0].kind == "ignored"
    for data in (
        load_xy(frame, target="y", order_by="index"),
        load_xy(frame, target="y", order_by=np.arange(60)),
        load_xy(frame["index", "x"].to_numpy(), frame["y"], order_by=np.arange(60)),
    ):
        assert data.schema().columns[0].kind == data.concat(data).schema().columns[0].kind == "number"


def test_values_for_each_row_are_sampled_with_the_table():
    rows = np.arange(50)
    table = sample_table(pl.DataFrame({"x": rows, "y": rows / 2}), None, 10, seed=0)
    data = load_xy(table, target="y", groups=list(rows // 5), order_by=-rows, sample_weight=pl.Series(rows))
    kept = data.inputs["x"].to_numpy()
    assert {role: values.tolist() for role, values in data.roles.items()} == {
        "groups": (kept // 5).tolist(),
        "order_by": (-kept).tolist(),
        "sample_weight": kept.tolist(),
    }
    with pytest.raises(InputError, match="one value for each of the 50 rows"):
        load_xy(table, target="y", groups=rows[:10])
