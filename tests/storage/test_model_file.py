import json
import pickle

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import foldwise as fw
from foldwise.models.unwrap import find_model
from foldwise.storage.migrations import FORMAT_VERSION
from foldwise.storage.model_file import model_bytes
from foldwise.storage.serialization import from_json, to_json
from tests.storage.forgery import repack, unpack


@pytest.fixture(scope="module")
def penguins(penguins_path):
    return fw.read_table(penguins_path).drop_nulls("body_mass_g")


@pytest.fixture(scope="module")
def saved(penguins):
    return model_bytes(fw.MLPClassifier(hidden=(4,), epochs=2).fit(penguins.drop("species"), penguins["species"]))


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "model.foldwise").write_bytes(content)
        return fw.load(tmp_path / "model.foldwise")

    return load


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (fw.MLPClassifier(hidden=(4,), epochs=2, optimizer=fw.SGD(0.1)), "species"),
        (fw.MLPRegressor(hidden=(4,), epochs=2), ["body_mass_g", "year"]),
        (fw.SoftmaxClassifier(class_weight={2007: 2.0}), "year"),
        (fw.PolynomialRegressor(degree=2, alpha=1.0), "body_mass_g"),
    ],
)
def test_a_loaded_estimator_is_the_one_that_was_saved(estimator, target, penguins, tmp_path):
    estimator.fit(penguins.drop(target), penguins[target])
    fw.save(estimator, tmp_path / "model.foldwise")
    loaded = fw.load(tmp_path / "model.foldwise")
    np.testing.assert_array_equal(loaded.predict(penguins), estimator.predict(penguins), strict=True)
    assert repr(loaded) == repr(estimator)
    assert model_bytes(loaded) == (tmp_path / "model.foldwise").read_bytes()


@pytest.mark.parametrize("holder", ["search", "nested search", "result", "result's model"])
def test_a_search_is_saved_as_its_best_estimator(holder, penguins, load):
    X = penguins.select("flipper_length_mm", "island")
    y = penguins["body_mass_g"]
    search = fw.Search(fw.PolynomialRegressor(), {"degree": [1, 2]})
    if holder == "search":
        fitted = model = search.fit(X, y)
    elif holder == "nested search":
        fitted = model = fw.Search(search, {"estimator__alpha": [0.0, 1.0]}).fit(X, y)
    else:
        result = fw.select(X, y, models=[search], n_jobs=1)
        model = result.model
        fitted = result if holder == "result" else model
    loaded = load(model_bytes(fitted))
    assert isinstance(loaded, fw.PolynomialRegressor)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    if holder.startswith("result"):
        np.testing.assert_array_equal(loaded.model_.predict_interval(X), find_model(model).predict_interval(X))


def test_number_and_date_formats_are_saved(load):
    rows = pl.DataFrame({"x": ["1,5 €", "2.000 €", "4 €"], "day": ["13/01/2024", "01/02/2024", "09/09/2024"]})
    model = fw.PolynomialRegressor().fit(rows, [1.0, 5.0, 2.0])
    assert load(model_bytes(model)).predict(rows[1]) == pytest.approx([5.0])


def test_a_strided_array_is_saved_by_value():
    array = np.arange(12.0).reshape(3, 4).T[::2]
    arrays = {}
    description = to_json(array, arrays)
    np.testing.assert_array_equal(from_json(description, safetensors.numpy.load(safetensors.numpy.save(arrays))), array)


def test_what_cannot_be_saved_is_refused_and_leaves_no_file(tmp_path):
    X = np.arange(40.0).reshape(20, 2) ** 0.5
    y = np.arange(20.0) / 3
    external = [
        Ridge().fit(X, y),
        make_pipeline(fw.PolynomialRegressor()).fit(X, y),
        fw.Search(Ridge(), {"alpha": [1.0]}).fit(X, y),
        fw.select(X, y, models=[Ridge()]).model,
    ]
    for model in external:
        with pytest.raises(fw.InputError, match="cannot be saved, because the file holds no code"):
            fw.save(model, tmp_path / "model.foldwise")
    with pytest.raises(fw.InputError, match="Only a fitted model"):
        fw.save(fw.PolynomialRegressor(), tmp_path / "model.foldwise")
    assert not list(tmp_path.iterdir())


def test_a_truncated_or_altered_file_is_refused(saved, load):
    for length in np.linspace(0, len(saved) - 1, 30, dtype=int):
        with pytest.raises(fw.InputError, match="damaged"):
            load(saved[:length])
    for altered in (saved[:-1] + bytes([saved[-1] ^ 1]), saved.replace(b"Adelie", b"Adelia")):
        with pytest.raises(fw.InputError, match="damaged or altered"):
            load(altered)


def test_a_newer_file_asks_for_an_upgrade(saved, load):
    header, arrays = unpack(saved)
    with pytest.raises(fw.InputError, match="newer foldwise"):
        load(repack(header | {"format": FORMAT_VERSION + 1}, arrays))
    header["contents"]["model"]["fields"]["novelty"] = 1
    with pytest.raises(fw.InputError, match="Upgrade"):
        load(repack(header, arrays))


@pytest.mark.parametrize("version", [0, 1, 1.5, "2", None])
def test_a_wrong_format_version_is_refused(version, saved, load):
    header, arrays = unpack(saved)
    with pytest.raises(fw.InputError, match="damaged"):
        load(repack(header | {"format": version}, arrays))


def test_loading_runs_no_code(saved, load, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    header, arrays = unpack(saved)
    header["contents"]["model"] = {"type": "open", "fields": {"file": str(tmp_path / "ran"), "mode": "w"}}
    for content in (pickle.dumps(Touch()), repack(header, arrays)):
        with pytest.raises(fw.InputError, match="Cannot load"):
            load(content)
    assert not (tmp_path / "ran").exists()


def test_inconsistent_contents_are_refused_despite_a_valid_checksum(saved, load):
    header, arrays = unpack(saved)
    assert load(repack(header, arrays)).classes_.tolist() == ["Adelie", "Chinstrap", "Gentoo"]
    member = header["contents"]["model"]["fields"]["members"][0]["fields"]
    predictor = member["predictor"]["fields"]
    transformers = member["encoder"]["fields"]["transformers"]
    encoder_arrays = [value for each in transformers for value in each["fields"].values() if isinstance(value, dict)]
    assert len(encoder_arrays) == 7
    for part in (*predictor["weights"], *predictor["biases"], *encoder_arrays):
        with pytest.raises(fw.InputError, match=r"do not fit|does not match"):
            load(repack(header, arrays | {part["array"]: arrays[part["array"]][:-1]}))
    with pytest.raises(fw.InputError, match="repeats"):
        load(repack(json.loads(json.dumps(header).replace('"Dream"', '"Biscoe"')), arrays))
    with pytest.raises(fw.InputError, match='"kind" of its Column'):
        load(repack(json.loads(json.dumps(header).replace('"category"', '"colour"')), arrays))


def test_an_encoder_that_would_index_out_of_bounds_is_refused(saved, load):
    header, arrays = unpack(saved)
    transformers = header["contents"]["model"]["fields"]["members"][0]["fields"]["encoder"]["fields"]["transformers"]
    name = transformers[-1]["fields"]["output_indices"]["array"]
    for index in (-2, 2**31):
        with pytest.raises(fw.InputError, match="encoder does not match"):
            load(repack(header, arrays | {name: np.append(arrays[name][:-1], index)}))
    original = list(transformers)
    for changed in ([], original[1:], original[:-1], original[::-1], original + original[-1:]):
        transformers[:] = changed
        with pytest.raises(fw.InputError, match="encoder does not match"):
            load(repack(header, arrays))
