"""Public files, as their authors saved them."""

import pytest

import foldwise as fw
from foldwise.data.table.loading import infer_training_schema, load_table

ALGERIAN = "everyday/Algerian_forest_fires_dataset_UPDATE.csv"
FILES = {
    "published/data-04-zoo.csv": (101, 17, -1),
    "published/Pontius.dat": (40, 2, "y"),
    "everyday/adult_first500.data": (500, 15, -1),
    "everyday/winequality-white.csv": (4898, 12, "quality"),
    "everyday/sao_paulo_traffic.csv": (135, 18, -1),
    ALGERIAN: (244, 14, "Classes"),
    "everyday/SomervilleHappiness_utf16.csv": (143, 7, "D"),
    "everyday/salaries-by-college-type.csv": (269, 8, "School Type"),
    "everyday/penguins_raw.csv": (344, 17, "Species"),
    "everyday/bike_hour_first1000.csv": (1000, 17, "cnt"),
    "everyday/music.csv": (593, 78, [1, 2, 3, 4, 5, 6]),
    "everyday/ENB2012_data.xlsx": (768, 10, ["Y1", "Y2"]),
    "everyday/thai_header_central_provinces.csv": (21, 10, 3),
    "everyday/thai_province_demographics2562.tsv": (77, 8, "destination"),
    "everyday/thai_province_tis620.csv": (77, 3, None),
    "everyday/korean_crime_in_Seoul_cp949.csv": (31, 11, -1),
    "everyday/korean_crime_pandas_index.csv": (31, 13, "폭력 검거"),
}


@pytest.mark.parametrize("name", FILES)
def test_each_has_its_shape_and_trains(name, public_data):
    *shape, target = FILES[name]
    read = fw.ReadOptions(types={"DC": "number"} if name == ALGERIAN else {})
    assert list(load_table(public_data / name, read).frame.shape) == shape
    if target is not None:
        result = fw.select(public_data / name, target=target, read=read, models=["baseline"])
        assert result.rows == shape[0]


def test_a_line_with_a_missing_comma_is_cited(public_data):
    with pytest.raises(fw.InputError, match=r'"14\.6 9" in line 171'):
        fw.read_table(public_data / ALGERIAN)


def test_values(public_data):
    def read(name):
        return fw.read_table(public_data / "everyday" / name)

    korean = read("korean_crime_in_Seoul_cp949.csv")
    assert korean.equals(read("korean_crime_pandas_index.csv").select(korean.columns))
    assert read("thai_province_tis620.csv").row(1) == ("กทม", "กรุงเทพมหานคร", "Bangkok")
    assert read("sao_paulo_traffic.csv").row(0)[-1] == 4.1
    assert read("salaries-by-college-type.csv").row(1)[2:5] == (75500, 123000, None)
    assert str(read("bike_hour_first1000.csv")["dteday"][24]) == "2011-01-02"


def test_ignored_columns(public_data):
    table = load_table(public_data / "everyday/penguins_raw.csv")
    ignored = [column.name for column in infer_training_schema(table.frame, table).columns if column.reason]
    assert ignored == ["Sample Number", "Region", "Stage", "Individual ID", "Comments"]
