"""Saved fits: round trips, files of format 1, and files that are not sound."""

import datetime as dt
import io
import pickle
import uuid
import zipfile
from dataclasses import replace
from decimal import Decimal
from functools import cache

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
import saved_fits
from nestlap._records import saved_classes
from nestlap.blocks.base import Block
from nestlap.families import Family
from saved_fits import FITS, FOLDER, context, results, table
from scipy import sparse


@cache
def fitted(name):
    return FITS[name]()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit é.nestlap"


def edited(path, change, name="areal", **options):
    """Writes a file of format 1 with other members, and sound checksums."""
    with (
        zipfile.ZipFile(FOLDER / f"{name}.nestlap") as old,
        zipfile.ZipFile(path, "w", **options) as new,
    ):
        for member in old.namelist():
            new.writestr(member, change(member, old.read(member)))
    return path


@pytest.mark.parametrize("name", FITS)
def test_a_loaded_fit_gives_the_same_bits(name, path):
    fit = fitted(name)
    fit.save(path)
    loaded = nl.load(path, context())
    assert type(loaded) is type(fit)
    assert results(loaded) == results(fit)
    assert str(loaded) == str(fit)
    np.testing.assert_array_equal(loaded.draws(5).beta, fit.draws(5).beta)


def test_every_block_family_and_prior_can_be_saved():
    def family_tree(kind):
        return {kind}.union(*map(family_tree, kind.__subclasses__()))

    kinds = set().union(*map(family_tree, (Block, Family, nl.priors.Prior)))
    ours = {k for k in kinds if k.__module__.startswith("nestlap.") and not k.__subclasses__()}
    assert [kind for kind in ours if not kind.record_tag()] == []
    assert [kind for kind in ours if not issubclass(kind, saved_classes()[kind.record_tag()])] == []


def test_a_closure_is_known_by_its_values(path):
    def field(power=1, last=1, mean=0, prior=0.5):
        return nl.tgmrf(
            lambda theta: np.exp(power * theta[0]) * sparse.diags_array([1.0, 1, 1, last]),
            lambda theta: -prior * theta[0] ** 2,
            [0.0],
            mu=lambda theta: np.full(4, mean * theta[0]),
        )

    fit = nl.laplace(nl.Model([1, 4, 2, 7], None, field(), family="poisson"))
    fit.save(path)
    nl.load(path).save(path)
    assert nl.load(path, {"tgmrf": field()}).predict().equals(fit.predict())
    nl.load(path, {"tgmrf": field(last=1 + 1e-9)})
    for other in (field(power=2), field(last=1.001), field(mean=1), field(prior=1)):
        with pytest.raises(nl.ModelError, match="differs from the saved one in its Q, mu or prior"):
            nl.load(path, {"tgmrf": other})


def test_a_custom_family_is_known_by_its_values(path):
    def family(power):
        def f(y, eta, theta):
            precision = np.exp(power * theta[0])
            gap = y - eta
            return (np.log(precision) - precision * gap**2) / 2, precision * gap, -precision

        return nl.families.custom(f, init=[0.0], prior=lambda t: -t @ t, link="identity")

    fit = nl.laplace(nl.Model([1, 4, 2, 7], np.ones((4, 1)), family=family(1)))
    fit.save(path)
    assert nl.load(path, {"custom": family(1)}).predict().equals(fit.predict())
    with pytest.raises(nl.ModelError, match="differs from the saved one in its log-likelihood"):
        nl.load(path, {"custom": family(2)})


def test_a_loaded_fit_runs_no_chains(path, monkeypatch):
    fit = saved_fits.areal(mode="exact", n_iter=700, warmup=100, chains=2)
    draws = fit.posterior
    fit.posterior = replace(draws, theta=draws.theta[::4], x=draws.x[::4])
    fit.save(path)
    expected = fit.predict()
    monkeypatch.delattr(nl._core, "replay")
    loaded = nl.load(path)
    np.testing.assert_allclose(loaded.predict(), expected, rtol=1e-10)
    assert set(loaded.draws(1200).beta[:, 0]) <= set(draws.x[:, -len(fit.model.coef_names)])


def test_tables_and_sparse_columns_survive(path):
    values = [table(), sparse.csc_array(np.triu(np.ones((2, 3))))]
    fit = nl.load(FOLDER / "areal.nestlap")
    fit.scores = {"values": values}
    fit.save(path)
    frame, matrix = nl.load(path).scores["values"]
    pd.testing.assert_frame_equal(frame, values[0])
    assert matrix.format == "csc" and (matrix != values[1]).nnz == 0


@pytest.mark.parametrize("name", FITS)
def test_pickles(name):
    dumps = pytest.importorskip("cloudpickle").dumps if name == "closures" else pickle.dumps
    assert results(pickle.loads(dumps(fitted(name)))) == results(fitted(name))


def test_without_its_functions_a_fit_still_reports(path):
    fit = saved_fits.closures()
    fit.save(path)
    nl.load(path).save(path)
    loaded = nl.load(path)
    assert str(loaded) == str(fit)
    assert loaded._repr_html_() == fit._repr_html_()
    assert loaded.latent().equals(fit.latent())
    assert loaded.diagnostics().summary.equals(fit.diagnostics().summary)
    assert "holds no code" in loaded.diagnostics().param_table_declined
    assert repr(loaded.convergence_status()) == repr(fit.convergence_status())
    for call in (loaded.predict, loaded.draws, loaded.loo):
        with pytest.raises(nl.ModelError, match="holds no code"):
            call()
    with pytest.raises(nl.ModelError, match="uses cube"):
        loaded.predict(table())
    other = nl.tgmrf(saved_fits.field().Q, lambda theta: 0.0, {"other": 0.0})
    with pytest.raises(nl.ModelError, match="differs from the saved one"):
        nl.load(path, {"field": other})


DAYS = pd.date_range("2021-10-30", periods=4, freq="D")
LABELS = [
    pd.Index(["é", "ß", "東", "\ud7ff\x00"], name="naïve"),
    pd.Index(["a", "b", "c", "d"], dtype="string"),
    pd.Index([1, "1", 2.5, (1, "a")], dtype=object),
    pd.Index([2**70, 1, 2, 3]),
    pd.Index([0.1, 0.2, 0.3, 0.4], dtype="float32"),
    pd.Index([1, 2, 3, 2**60 + 1], dtype="Int64"),
    pd.RangeIndex(10, 2, -2, name=("a", 1)),
    DAYS,
    DAYS.as_unit("s").tz_localize("America/St_Johns"),
    DAYS.tz_localize("UTC"),
    DAYS.tz_localize(dt.timezone(dt.timedelta(hours=5, minutes=45))),
    DAYS - DAYS[0],
    pd.period_range("2020Q1", periods=4, freq="Q-MAR"),
    pd.Index(DAYS.date),
    pd.Index(DAYS.tz_localize("Europe/Oslo").to_pydatetime(), dtype=object),
    pd.Index(list(DAYS), dtype=object),
    pd.Index([dt.time(hour) for hour in range(4)]),
    pd.Index([Decimal(k) / 10 for k in range(4)]),
    pd.Index([uuid.UUID(int=k) for k in range(4)]),
    pd.Index([b"a", b"\xff", b"c", b"d"]),
    pd.interval_range(0, 4),
    pd.CategoricalIndex(list("dcba"), categories=list("edcba"), ordered=True),
    pd.CategoricalIndex(pd.cut([1, 2, 3, 4], 4)),
    pd.MultiIndex.from_product([["a", "b"], DAYS[:2].tz_localize("Asia/Tokyo")], names=["k", None]),
]


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(labels.dtype))
def test_labels_survive(labels, path):
    y = pd.Series([1.0, 4, 2, 7], labels)
    index = np.arange(4) if labels.inferred_type.startswith("mixed") else pd.Series(labels, labels)
    fit = nl.laplace(nl.Model(y, None, nl.iid(index, name="g"), family="poisson"))
    fit.save(path)
    loaded = nl.load(path)
    pd.testing.assert_frame_equal(loaded.latent(), fit.latent(), check_index_type=True)
    pd.testing.assert_frame_equal(loaded.predict(), fit.predict(), check_index_type=True)
    assert list(map(type, loaded.predict().index)) == list(map(type, fit.predict().index))


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    fitted("areal").save(path)
    old = path.read_bytes()
    y = pd.Series([1.0, 2], [frozenset("a"), frozenset("b")])
    with pytest.raises(nl.ModelError, match="cannot hold a frozenset"):
        nl.laplace(nl.Model(y, np.ones((2, 1)), family="poisson")).save(path)

    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(OSError, match="No space"):
        fitted("times").save(path)
    assert path.read_bytes() == old
    assert list(path.parent.iterdir()) == [path]


def test_truncated_and_corrupt_files(path):
    whole = (FOLDER / "areal.nestlap").read_bytes()
    damaged = [whole[:end] for end in np.linspace(0, len(whole) - 1, 40, dtype=int)]
    at = whole.index(b"NUMPY") + 130
    damaged += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :], pickle.dumps([1])]
    for data in damaged:
        path.write_bytes(data)
        with pytest.raises(nl.ModelError, match="truncated, corrupt or not a file from"):
            nl.load(path)
    with pytest.raises(FileNotFoundError):
        nl.load(path.with_name("absent"))


@pytest.mark.parametrize(
    ("dtype", "shape"), [("<f8", (2**20, 2**20)), ("<f8", (10**15, 0)), ("O", ())]
)
def test_a_header_cannot_ask_for_memory_or_a_pickle(dtype, shape, path):
    header = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    with pytest.raises(nl.ModelError, match=r"header|shape"):
        nl.load(edited(path, lambda name, data: header.getvalue() if name == "0.npy" else data))


def test_a_product_cannot_ask_for_more_levels_than_the_file_has_effects(path):
    fit = nl.load(FOLDER / "products.nestlap")
    (product,) = fit.model.blocks
    product.block.levels = product.other.levels = pd.RangeIndex(10**6)
    fit.save(path)
    with pytest.raises(nl.ModelError, match="blocks and its effects differ"):
        nl.load(path)


def test_other_formats_and_classes_are_refused(path):
    for old, new, message in [
        (b'"format":1', b'"format":3', r"format 3.*Upgrade"),
        (b'"prior.pc_sd"', b'"pathlib.Path"', "which this release lacks"),
        (b'"max_iter":', b'"summary":', "a field 'summary', which this release lacks"),
        (b'"formula.context"', b'"model"', "its model has a field"),
    ]:
        with pytest.raises(nl.ModelError, match=message):
            nl.load(edited(path, lambda _, data, old=old, new=new: data.replace(old, new)))
    with pytest.raises(nl.ModelError, match="compressed"):
        nl.load(edited(path, lambda _, data: data, compression=zipfile.ZIP_DEFLATED))


def test_a_formula_from_a_file_runs_no_code(path, capsys):
    def change(_, data):
        data = data.replace(b'"supplied":[]', b'"supplied":null')
        return data.replace(b"log(k * share)", b"print(share)")

    fit = nl.load(edited(path, change))
    with pytest.raises(nl.ModelError, match="not a known transform"):
        fit.predict(table())
    assert not capsys.readouterr().out
