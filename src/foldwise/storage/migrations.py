"""Upgrading the contents of an older model file to the current format, one version at a time.

A migration works on the JSON and the arrays alone, so it does not change when the classes do.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from foldwise.arrays import Array

Fields = dict[str, Any]


@dataclass(frozen=True)
class Migration:
    """What changed from one format to the next. Every key is a name in the older format."""

    renamed_types: Mapping[str, str] = field(default_factory=dict)
    renamed_fields: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each type, the new name of each renamed field."""
    converters: Mapping[str, Callable[[Fields, dict[str, Array]], Fields]] = field(default_factory=dict)
    """For each type that changed in another way, a function from its fields to the new ones. It may add arrays.

    It runs after the renames, and after the records inside those fields have been upgraded.
    """

    def apply(self, node: Any, arrays: dict[str, Array]) -> Any:
        """A copy of the JSON value `node` in the newer format."""
        if isinstance(node, list):
            # Most items are a column's levels, of which there can be very many.
            return [item if isinstance(item, str) else self.apply(item, arrays) for item in node]
        if not isinstance(node, dict):
            return node
        if "type" not in node:
            return {key: self.apply(value, arrays) for key, value in node.items()}
        name = node["type"]
        new_names = self.renamed_fields.get(name, {})
        fields = {new_names.get(key, key): self.apply(value, arrays) for key, value in node["fields"].items()}
        if name in self.converters:
            fields = self.converters[name](fields, arrays)
        return {"type": self.renamed_types.get(name, name), "fields": fields}


def _split_encoder(fields: Fields, arrays: dict[str, Array]) -> Fields:
    """Format 1 has one record for the whole encoder, and format 2 one for each column transformer.

    Format 1 numbers its sparse outputs ("slots") together: knots, missing indicators, levels and then calendar levels.
    """

    def read(name: str) -> Array:
        return arrays[fields[name]["array"]]

    def record(kind: str, **values: Any) -> dict[str, Any]:
        for key, value in values.items():
            if isinstance(value, np.ndarray):
                name = f"migrated {len(arrays)}"
                arrays[name] = value
                values[key] = {"array": name}
        return {"type": kind, "fields": values}

    def one_hot(code_counts: Array, slots: Array) -> dict[str, Any]:
        first_slot = slots[slots >= 0].min()
        indices = np.where(slots < 0, -1, slots - first_slot)
        return record("OneHotEncoder", code_counts=code_counts, output_indices=indices)

    config = fields["config"]["fields"]
    transformers = [record("NumericScaler", scaling=config["scaling"], centres=read("centres"), scales=read("scales"))]
    if read("centres").size:
        if config["bins"]:
            transformers.append(
                record("PiecewiseLinearEmbedding", knots=read("knots"), knot_counts=read("knot_counts"))
            )
        transformers.append(record("MissingIndicator", has_missing=read("missing_slots") >= 0))

    # The table's own categorical columns are followed by a month, a weekday and an hour for each date.
    n_categories = read("code_counts").size - 3 * read("dates").size
    category_counts, calendar_counts = np.split(read("code_counts"), [n_categories])
    category_slots, calendar_slots = np.split(read("level_slots"), [category_counts.sum()])
    if category_counts.size:
        transformers.append(one_hot(category_counts, category_slots))
    if calendar_counts.size:
        calendar_one_hot = one_hot(calendar_counts, calendar_slots)
        transformers.append(record("CalendarEncoder", date_columns=read("dates"), one_hot=calendar_one_hot))
    if read("sparse_factors").size:
        is_scaled = config["scaling"] != "none"
        transformers.append(record("SparsePassthrough", is_scaled=is_scaled, multipliers=read("sparse_factors")))
    return {"config": fields["config"], "transformers": transformers}


MIGRATIONS = {
    1: Migration(
        renamed_types={"Recipe": "EncoderConfig"},
        renamed_fields={
            "Column": {"spelling": "format"},
            "Encoder": {"recipe": "config"},
        },
        converters={"Encoder": _split_encoder},
    ),
}
"""For each older format, how to turn it into the next one."""

FORMAT_VERSION = max(MIGRATIONS) + 1


def migrate(contents: Any, arrays: dict[str, Array], version: int) -> Any:
    """The `contents` of a file of this format version, in the current format. It may add to `arrays`."""
    for step in range(version, FORMAT_VERSION):
        contents = MIGRATIONS[step].apply(contents, arrays)
    return contents
