"""A saved result comes back whole, and only with its own models."""

import datetime as dt
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import arviz as az
import bambi
import h5netcdf
import h5py
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from support import (
    assert_same_comparison,
    black_box,
    compare,
    fixed_mean,
    normal_data,
    normal_mean,
    normal_mean_predictive,
)

import bayesel as bs

Y, X = normal_data(12), normal_data(12, seed=1)


def regression(y=Y, x=X, scale=1.0, limit=-3.0, noise=pm.Normal, **prior):
    with pm.Model() as model:
        slope, sigma = pm.Normal("slope", 0, scale), pm.LogNormal("sigma", 0, 0.3, **prior)
        pm.Potential("floor", pt.switch(slope > limit / 3, 0, -np.inf))
        noise("y", slope * pm.Data("x", x), sigma, observed=y, shape=model["x"].shape)
    return bs.Candidate(model, potentials={"floor": "prior"})


def models():
    return {"<b>μ/σ</b>": regression(), "$a_1": normal_mean(Y), " no\0 parameters ": fixed_mean(Y)}


@pytest.fixture(scope="module")
def result():
    return compare(models(), model_priors=dict(zip(models(), (1, 2, 3), strict=True)), draws=500, tolerance=0.03)


@pytest.fixture(scope="module")
def path(result, tmp_path_factory):
    result.save(path := tmp_path_factory.mktemp("saved") / "résultat 1.nc")
    return path


def test_everything_comes_back_without_the_models_or_pickle(result, path, tmp_path, monkeypatch):
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    loaded = bs.load(path)
    monkeypatch.undo()
    assert_same_comparison(loaded, result)
    assert loaded.evidence["$a_1"].idata is loaded.idata["$a_1"]
    assert az.loo(loaded.idata["$a_1"]).elpd == pytest.approx(result.loo["$a_1"].elpd, abs=0.01)
    with pytest.raises(bs.BayeselError, match=r"load\(path, models"):
        loaded.average()
    loaded.save(again := tmp_path / "again.nc")
    assert_same_comparison(bs.load(again, models()), result)


def test_given_the_models_it_predicts_as_before(result, path):
    before, after = result.average(), bs.load(str(path), models=models() | {"unused": None}).average()
    new = {"x": [0.0, 2.0]}
    xr.testing.assert_identical(after.logpdf([0.1, 0.2], new), before.logpdf([0.1, 0.2], new))
    xr.testing.assert_identical(after.sample(20, new), before.sample(20, new))


def test_given_the_models_it_supports_further_studies(result, path):
    loaded, options = bs.load(path, models()), {"var_names": "mu", "progressbar": False}
    pd.testing.assert_frame_equal(loaded.bic_gap(), result.bic_gap())
    found, expected = (x.prior_sensitivity([0.7, 1.5], **options).log_evidence for x in (loaded, result))
    pd.testing.assert_frame_equal(found, expected)
    for needs_models in (bs.load(path).bic_gap, bs.load(path).prior_sensitivity):
        with pytest.raises(bs.BayeselError, match="needs the models"):
            needs_models()


def test_another_transform_is_the_same_model(result, path):
    other = models() | {"<b>μ/σ</b>": regression(default_transform=pm.distributions.transforms.log_exp_m1)}
    np.testing.assert_allclose(bs.load(path, other).average().pdf(Y), result.average().pdf(Y), rtol=1e-10)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: regression(y=Y[::-1], x=X[::-1]), "'y' observes other data"),
        (lambda: regression(x=X + 1e-3 * (np.arange(12) == 5)), "likelihood of 'y' differs"),
        (lambda: regression(noise=pm.Laplace), "likelihood of 'y' differs"),
        (lambda: regression(scale=1.001), "prior of 'slope' differs"),
        (lambda: regression(limit=-30.0), "prior of 'floor' differs"),
        (lambda: bs.Candidate(regression().model, potentials={"floor": "prior"}, n_obs=5), "counts 5"),
        (lambda: normal_mean(Y), "parameters"),
    ],
)
def test_other_models_are_refused_by_name(path, model, message):
    with pytest.raises(bs.DataMismatchError, match=f"<b>μ/σ</b>.*{message}"):
        bs.load(path, models() | {"<b>μ/σ</b>": model()})


def test_a_missing_model_is_named(path):
    with pytest.raises(bs.BayeselError, match="lacks '<b>μ/σ</b>'"):
        bs.load(path, {"$a_1": normal_mean(Y)})


def test_plain_xarray_opens_it(result, path):
    table = xr.load_dataset(path).to_dataframe()
    pd.testing.assert_frame_equal(table.reset_index(drop=True), result.table.reset_index(drop=True))
    with xr.open_datatree(path) as tree:
        np.testing.assert_array_equal(tree["models/_$a_1/idata/posterior/mu"], result.idata["$a_1"]["posterior/mu"])


def test_draws_that_no_criterion_needed_are_made_after_loading(tmp_path):
    (result := compare({"mean": normal_mean(Y)}, criteria=["bic"])).save(path := tmp_path / "bic.nc")
    with pytest.raises(bs.BayeselError, match="saved without draws"):
        bs.load(path).idata["mean"]
    with pytest.raises(bs.DataMismatchError):
        bs.load(path, {"mean": normal_mean(Y, scale=2)})
    loaded = bs.load(path, {"mean": normal_mean(Y)}, progressbar=False)
    assert_same_comparison(loaded, result)
    assert loaded.average("bic").cdf(0.5) == pytest.approx(normal_mean_predictive(Y).cdf(0.5), abs=0.01)


def test_doubts_and_failures_are_kept(tmp_path):
    def broken(mu):
        raise OSError("no licence")

    given = {"failing": black_box(Y, broken), "rough": normal_mean(Y)}
    with pytest.warns(bs.BayeselWarning):
        (result := compare(given, tolerance=1e-5, budget=20_000, draws=200)).save(path := tmp_path / "doubts.nc")
    for loaded in bs.load(path), bs.load(path, given):
        assert (repr(loaded), loaded.unreliable()) == (repr(result), ["rough"])
        with pytest.raises(bs.UndefinedScoreError, match="no licence"):
            loaded.weights()


LABELS = {
    "text": ["<b>μ/σ</b>", ""],
    "control characters": ["a\0b", "c\nd"],
    "floats": [0.5, np.nan],
    "flags": [True, False],
    "days": pd.date_range("1500-01-01", periods=2, unit="s"),
    "instants": np.array(["2020-01-01T00:00:00.000000001", "NaT"], "datetime64[ns]"),
    "zoned": pd.date_range("2020-03-29", periods=2, tz="Europe/Paris"),
    "offset": pd.to_datetime(["2020-01-01T00:00+02:00", "2020-01-02T00:00+02:00"]),
    "dates": [dt.date(2020, 1, 1), dt.date(2021, 1, 1)],
    "times": [dt.time(1), dt.time(2, 30)],
    "spans": pd.to_timedelta([1, 36], unit="h"),
    "months": pd.period_range("2020-01", periods=2, freq="M"),
    "categories": pd.Categorical(["low", "high"]),
    "bins": pd.cut([1, 5], 2).categories,
    "pairs": pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]),
    "gaps": ["a", None],
    "bytes": [b"a", b"\xff"],
    "prices": [Decimal("1.10"), Decimal(2)],
    "model": ["a", "b"],
    "km/h": [1, 2],
    "long" * 100: [1, 2],
}


def test_names_labels_and_added_groups_survive(tmp_path):
    with pm.Model(coords=LABELS) as model:
        mu = pm.Normal("<b>μ $a_1", 0, 1)
        for dim in LABELS:
            pm.Deterministic(f" by {dim.replace('/', ' ')}", mu * np.ones(2), dims=dim)
        pm.Normal("y", mu, 1, observed=Y)
    result = compare({"m": model}, criteria=["evidence"], draws=100)
    attrs = {"units": "days since 2000-01-01", "_FillValue": 1, "$odd": {1: (None, np.inf, np.arange(2))}}
    result.idata["m"]["mine/nested"] = xr.Dataset({"none": ("empty", []), "one": ((), 1, attrs)}, attrs={"by": "é"})
    own = xr.Dataset(coords={dim: (dim, x) for dim, x in LABELS.items() if dim not in ("pairs", "km/h")})
    result.idata["m"]["own"] = own = own.assign(cells=(("text", "months"), np.eye(2))).stack(pair=["text", "months"])
    result.save(path := tmp_path / "labels.nc")
    loaded, posterior = bs.load(path).idata["m"], result.idata["m"]["posterior"]
    xr.testing.assert_identical(loaded["posterior"].to_dataset(), posterior.to_dataset())
    assert {x: loaded["posterior"][x].dtype for x in posterior.coords} == {
        x: posterior[x].dtype for x in posterior.coords
    }
    xr.testing.assert_identical(loaded["own"].to_dataset(), own)
    for dim, index in own.indexes.items():
        pd.testing.assert_index_equal(loaded["own"].indexes[dim], index, check_freq=False)
    np.testing.assert_equal(loaded["mine/nested/one"].attrs, attrs)
    assert loaded["mine/nested"].attrs == {"by": "é"} and loaded["mine/nested/none"].shape == (0,)
    with xr.open_datatree(path) as tree:
        assert len(tree["models/m/idata/posterior"].load().data_vars) == len(posterior.data_vars)


def test_cut_off_damaged_foreign_and_newer_files_get_clear_errors(path, tmp_path):
    content, bad = path.read_bytes(), tmp_path / "bad.nc"
    with h5py.File(path) as file:
        start = file["log_evidence"].id.get_offset()
    changed = content[:start] + bytes([content[start] ^ 1]) + content[start + 1 :]
    zeroed = content[: len(content) // 2].ljust(len(content), b"\0")
    for damaged in (b"", content[:5], content[:2000], content[:-1], changed, zeroed):
        bad.write_bytes(damaged)
        with pytest.raises(bs.BayeselError, match="cut off or damaged"):
            bs.load(bad)
    for write in (xr.Dataset({"a": 1}).to_netcdf, pd.Series([1]).to_pickle, pd.Series([1]).to_csv):
        write(bad)
        with pytest.raises(bs.BayeselError, match="not a saved bayesel result"):
            bs.load(bad)
    bad.write_bytes(content)
    with h5netcdf.File(bad, "a") as file:
        file.attrs.update(bayesel_format=99, bayesel_version="7.0")
    with pytest.raises(bs.BayeselError, match=r"newer bayesel \(7.0\).*Upgrade"):
        bs.load(bad)
    for nowhere in (tmp_path / "absent.nc", tmp_path, 3):
        with pytest.raises(bs.BayeselError, match="path"):
            bs.load(nowhere)


def test_a_failed_save_leaves_the_old_file(result, tmp_path, monkeypatch):
    (path := tmp_path / "old.nc").write_text("old")
    for nowhere in (tmp_path / "absent" / "new.nc", tmp_path, path / "new.nc"):
        with pytest.raises(bs.BayeselError, match="cannot be written"):
            result.save(nowhere)

    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(h5netcdf.Group, "create_group", interrupted)
    with pytest.raises(KeyboardInterrupt):
        result.save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_bambi_models_are_saved_checkpointed_and_sent(tmp_path):
    def made():
        frame, lock = pd.DataFrame({"y": np.exp(Y), "x": X + 100, "g": list("abc") * 4}), threading.Lock()
        with lock:  # a formula holds its whole namespace, which need not be picklable
            return {"plain": bambi.Model("y ~ x", frame), "log": bambi.Model("np.log(y) ~ x + g", frame)}, frame

    (given, frame), options = made(), {"criteria": ["evidence"], "draws": 200, "tolerance": 0.05}
    (serial := compare(given, **options)).save(path := tmp_path / "bambi.nc")
    with ThreadPoolExecutor(1) as pool:
        assert_same_comparison(compare(given, executor=pool, checkpoint=tmp_path / "runs", **options), serial)
    for result in bs.load(path, made()[0]), compare(made()[0], checkpoint=tmp_path / "runs", **options):
        assert_same_comparison(result, serial)
        xr.testing.assert_identical(result.average().pdf(1.0, frame), serial.average().pdf(1.0, frame))
    assert len(list((tmp_path / "runs").iterdir())) == 2


def test_the_likelihood_of_repeated_values_is_compressed_without_loss(tmp_path):
    result = compare({"free": normal_mean(normal_data(200).round())}, criteria="evidence")
    result.save(path := tmp_path / "rounded.nc")
    pointwise = result.idata["free"]["log_likelihood"]["y"]
    assert path.stat().st_size < pointwise.nbytes / 3
    xr.testing.assert_identical(bs.load(path).idata["free"]["log_likelihood"]["y"], pointwise)
