import numpy as np
import polars as pl

from foldwise.api.inspect import inspect_table


def test_inspecting_a_table_again_gives_the_same_digits():
    labels = np.random.default_rng(0).zipf(1.5, (2000, 8)).clip(max=60).astype(str)
    frame = pl.DataFrame({f"c{index}": np.char.add("label ", column) for index, column in enumerate(labels.T)})
    first, *others = (inspect_table(frame, ["c0"]).columns for _ in range(6))
    assert others == [first] * 5
