import numpy as np
import pytest

import foldwise as fw
from foldwise.models.unwrap import find_model
from foldwise.storage.migrations import Migration
from tests.storage.forgery import repack, unpack
from tests.storage.write_saved import SAVED


def record(name, **fields):
    return {"type": name, "fields": fields}


def test_renames_reach_nested_records_of_that_type_only():
    migration = Migration(renamed_types={"Old": "New"}, renamed_fields={"Old": {"a": "b", "b": "c"}})
    before = record("Other", a={"dict": [["type", record("Old", a="Old", b=[record("Old", a=1)], type=2)]]})
    after = record("Other", a={"dict": [["type", record("New", b="Old", c=[record("New", b=1)], type=2)]]})
    assert migration.apply(before, {}) == after


def test_a_converter_sees_renamed_fields_and_upgraded_children():
    migration = Migration(
        renamed_fields={"Outer": {"a": "inner"}, "Inner": {"x": "y"}},
        converters={"Outer": lambda fields, arrays: fields["inner"]["fields"]},
    )
    assert migration.apply(record("Outer", a=record("Inner", x=1)), {}) == record("Outer", y=1)


@pytest.fixture
def format_1_network():
    header, arrays = unpack((SAVED / "network.foldwise").read_bytes())
    encoder = header["contents"]["model"]["fields"]["members"][0]["fields"]["encoder"]["fields"]
    names = {field: value["array"] for field, value in encoder.items() if "array" in value}
    return header, arrays, names


def test_a_format_1_encoder_keeps_every_output_in_its_position(format_1_network):
    _, arrays, names = format_1_network
    model = find_model(fw.load(SAVED / "network.foldwise"))
    encoder = model.members[0].encoder
    outputs = np.array([str(name) for name in encoder.sparse_names(model.schema)])
    missing_slots = arrays[names["missing_slots"]]
    level_slots = arrays[names["level_slots"]]
    assert len(outputs) == level_slots.max() + 1
    assert outputs[missing_slots[missing_slots >= 0]].tolist() == ["width is missing"]
    assert outputs[level_slots[2:5]].tolist() == ["colour=blue", "colour=green", "colour=red"]
    assert outputs[level_slots[7]] == "day month=Jan"
    assert outputs[-1] == "day hour=0"


@pytest.mark.parametrize("field", ["centres", "scales", "knots", "knot_counts", "level_slots", "code_counts", "dates"])
def test_a_format_1_encoder_with_a_truncated_array_is_refused(field, format_1_network, tmp_path):
    header, arrays, names = format_1_network
    (tmp_path / "model").write_bytes(repack(header, arrays | {names[field]: arrays[names[field]][:-1]}))
    with pytest.raises(fw.InputError, match="encoder does not match"):
        fw.load(tmp_path / "model")
