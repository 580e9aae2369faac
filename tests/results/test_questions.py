"""Averages, totals, contrasts and grids, against dense algebra, closed forms and joint draws."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Fixed, Normal
from nestlap.results import questions
from scipy import special, stats

pytestmark = pytest.mark.filterwarnings("error")
KNOWN = {"sigma": Fixed(0.5), "id.sd": Fixed(0.8)}


@pytest.fixture(scope="module")
def trial():
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(40), 3)
    d = pd.DataFrame({"id": subject, "visit": np.tile(["w1", "w2", "w3"], 40)})
    d = d.assign(arm=np.array(["a", "b", "c"])[subject % 3], age=rng.normal(50, 9, 40)[subject])
    eta = 0.4 * (d.arm == "b") + 0.03 * (d.age - 50) + 0.8 * rng.normal(size=40)[subject]
    d = d.assign(y=eta + 0.5 * rng.normal(size=120), size=rng.uniform(1, 4, 120))
    return d.assign(k=rng.poisson(np.exp(1 + eta)), ok=rng.binomial(9, special.expit(eta)))


@pytest.fixture(scope="module")
def linear(trial):
    options = {"family": "gaussian", "priors": KNOWN, "beta_prior": Normal(0, 10)}
    return nl.fit("y ~ arm * visit + age + (1 | id)", trial, **options)


@pytest.fixture(scope="module")
def counts(trial):
    return nl.fit("k ~ arm + age + (1 | id)", trial, family="poisson")


def dense(fit, trial, weights, new=None, effects=True):
    """The mean and sd of `weights @ eta` at some rows, whose subjects may be new."""
    new = trial if new is None else new

    def design(d):
        subjects = d.id.to_numpy()[:, None] == np.arange(50)
        return np.hstack([fit.model.rows(d).X, subjects])

    A, a = design(trial), np.atleast_2d(weights @ design(new))
    a[:, -50:] *= effects
    prior = np.r_[np.full(A.shape[1] - 50, 1e-2), np.full(50, 0.8**-2)]
    covariance = np.linalg.inv(np.diag(prior) + 4 * A.T @ A)
    return np.column_stack(
        [a @ covariance @ A.T @ (4 * trial.y), np.diag(a @ covariance @ a.T) ** 0.5]
    )


def test_weighted_means_and_totals_are_exact(linear, trial):
    sums = pd.get_dummies(trial.arm).T.to_numpy() * trial["size"].to_numpy()
    found = linear.predict(trial, by="arm", weights="size", level=0.9)
    expected = dense(linear, trial, sums / sums.sum(axis=1, keepdims=True))
    assert list(found) == ["mean", "sd", "q5", "q50", "q95"] and list(found.index) == [*"abc"]
    np.testing.assert_allclose(found[["mean", "sd"]], expected, rtol=1e-6)
    np.testing.assert_allclose(found.q95, expected @ [1, stats.norm.ppf(0.95)], rtol=1e-6)
    total = linear.predict(weights=trial["size"], total=True)
    np.testing.assert_allclose(total[["mean", "sd"]], dense(linear, trial, sums.sum(0)), rtol=1e-6)
    above = linear.exceedance(0.3, trial, by="arm", weights="size")
    np.testing.assert_allclose(above, stats.norm.sf(0.3, *expected.T), atol=1e-6)


def test_rows_of_one_new_level_move_together_in_a_sum(linear, trial):
    new = trial[:12].assign(id=trial.id[:12] + 38)
    found = linear.predict(new, total=True)[["mean", "sd"]]
    np.testing.assert_allclose(found, dense(linear, trial, np.ones(12), new), rtol=1e-6)
    draws = linear.predict_draws(4000, new, total=True)
    assert draws.std() == pytest.approx(found.sd.item(), rel=0.05)


def test_marginal_means_on_a_grid(linear, trial):
    grid = linear.grid()
    assert len(grid) == 9 and np.allclose(grid.age, trial.age.mean())
    found = linear.predict(grid.drop(columns="id"), by="arm", exclude=["id"])
    expected = dense(linear, trial, pd.get_dummies(grid.arm).T.to_numpy() / 3, grid, effects=False)
    np.testing.assert_allclose(found[["mean", "sd"]], expected, rtol=1e-6)
    assert len(linear.grid(age=[40, 60], arm="b")) == 6


def test_contrasts_by_visit_are_exact(linear, trial):
    found = linear.contrast("arm", by="visit")
    assert list(found.index[:3]) == [("w1", "b - a"), ("w1", "c - a"), ("w2", "b - a")]
    new = pd.concat([trial[2:3].assign(arm=arm) for arm in "ac"])
    ((mean, sd),) = dense(linear, trial, np.array([-1, 1]), new)
    got = found.loc[("w3", "c - a"), ["mean", "sd", "p_positive"]]
    np.testing.assert_allclose(got, [mean, sd, stats.norm.cdf(mean / sd)], rtol=1e-6)
    slope = linear.contrast("age").iloc[0, :5]
    np.testing.assert_allclose(slope, linear.summary().loc["age"], rtol=1e-5)


@pytest.mark.parametrize("mode", ["nested_laplace", "ep", "exact", "laplace"])
def test_a_poisson_total_under_a_flat_intercept_is_gamma(trial, mode):
    fit = nl.fit("k ~ (1 | id)", trial, family="poisson", beta_prior=Normal(0, 50), mode=mode)
    found, total = fit.predict(total=True).iloc[0], stats.gamma(trial.k.sum())
    expected = [total.mean(), total.std(), *total.ppf([0.025, 0.5, 0.975])]
    np.testing.assert_allclose(found, expected, atol=0.2 * total.std())


def test_a_ratio_under_a_log_link_is_the_coefficient(counts):
    found, beta = counts.contrast("arm", kind="ratio"), counts.summary().loc["arm[T.b]"]
    logs = np.log(found.loc["b / a", ["q2.5", "q50", "q97.5"]])
    np.testing.assert_allclose(logs, beta[2:], atol=0.15 * beta.sd)


def test_population_means(counts, trial):
    new, draws = pd.DataFrame({"arm": ["a"], "age": 50.0}), counts.draws(4000)
    expected = np.exp(draws["Intercept"] + 50 * draws["age"] + draws["id.sd"] ** 2 / 2)
    found = counts.predict(new, marginal=["id"]).iloc[0]
    np.testing.assert_allclose(found[:2], [expected.mean(), expected.std()], atol=0.06 * found.sd)

    options = {"family": nl.families.Binomial(link="probit"), "n_trials": 9}
    fit = nl.fit("ok ~ arm + (1 | id)", trial, **options)
    draws = fit.draws(4000)
    scale = np.sqrt(1 + draws["id.sd"] ** 2)
    a, b = (special.ndtr((draws["Intercept"] + k * draws["arm[T.b]"]) / scale) for k in (0, 1))
    for kind, values in {"difference": b - a, "odds_ratio": b / (1 - b) * (1 - a) / a}.items():
        found = fit.contrast("arm", values=["a", "b"], kind=kind, marginal="id").iloc[0]
        np.testing.assert_allclose(found[:2], [values.mean(), values.std()], atol=0.1 * found.sd)


def test_a_population_of_slopes_widens_with_its_covariate():
    fit = nl.fit(
        "Reaction ~ Days + (Days | Subject)", nl.datasets.sleepstudy().data, family="lognormal"
    )
    new, d = pd.DataFrame({"Days": [0, 9]}), fit.draws(4000)
    a, b, r = (d[f"Subject.{n}"] for n in ("sd[Intercept]", "sd[Days]", "corr[Intercept,Days]"))
    variance = a**2 + 18 * r * a * b + 81 * b**2
    ratio = fit.predict(new, marginal="Subject").q50 / fit.predict(new, exclude="Subject").q50
    np.testing.assert_allclose(np.log(ratio), [np.mean(a**2) / 2, variance.mean() / 2], rtol=0.15)


def test_pieces_change_nothing(linear, counts, trial, monkeypatch):
    new = trial.assign(id=trial.id + 5)
    calls = [(linear, trial), (linear, new), (counts, trial), (counts, new)]
    whole = [fit.predict(rows, by="arm", total=True) for fit, rows in calls]
    monkeypatch.setattr(questions, "_PIECE", 25)
    for (fit, rows), expected in zip(calls, whole, strict=True):
        error = (fit.predict(rows, by="arm", total=True) - expected).div(expected.sd, axis=0)
        # New levels give the counts' total so long a tail that its draws barely fix its sd.
        compared = ["mean", "q50" if fit is counts and rows is new else "sd"]
        assert error[compared].abs().max(axis=None) < 0.1


def test_arrays_joint_models_and_saved_fits(linear, trial, tmp_path):
    X = pd.DataFrame({"one": 1.0, "treated": 1.0 * (trial.arm == "b"), "age": trial.age - 50})
    arms = {
        "y": nl.Model(trial.y, X, nl.iid(trial.id, name="id"), family="gaussian"),
        "k": nl.Model(trial.k, X, nl.iid(trial.id, name="id"), family="poisson"),
    }
    fit = nl.fit(nl.joint(arms))
    found = fit.contrast("treated", arm="k", scale="link", by=trial.visit)
    np.testing.assert_allclose(found.iloc[0, :2], fit.summary().loc["k.treated"][:2], rtol=1e-6)
    new = fit.predict({"X": X[:1]}, arm="y", exclude="id")
    assert new["mean"].item() == pytest.approx(X.iloc[0].to_numpy() @ fit.summary()["mean"][:3])
    linear.save(tmp_path / "fit")
    loaded = nl.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(
        loaded.contrast("arm", by="visit"), linear.contrast("arm", by="visit")
    )
    pd.testing.assert_frame_equal(loaded.grid(), linear.grid())


def test_a_family_of_two_parts_is_averaged_over_its_draws():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"g": np.arange(2000) % 2})
    d["y"] = rng.poisson(6 + 3 * d.g) * (rng.random(2000) > 0.3)
    fit = nl.fit("y ~ g", d, family="hurdle_poisson", zero="~ g")
    found, cells = fit.contrast("g").iloc[0], d.groupby("g").y
    assert found["mean"] == pytest.approx(cells.mean().diff()[1], abs=0.1 * found.sd)
    assert found.sd == pytest.approx(np.sqrt((cells.var() / 1000).sum()), rel=0.08)


def test_other_levels_of_summaries(linear, counts):
    found = linear.latent("id", level=0.5)
    np.testing.assert_allclose(found.q75, found["mean"] + stats.norm.ppf(0.75) * found.sd)
    found, draws = counts.summary(level=0.8), counts.draws(4000)
    expected = np.array([np.quantile(draws[name], [0.1, 0.9]) for name in found.index])
    assert (np.abs(found[["q10", "q90"]] - expected).max(axis=1) < 0.1 * found.sd).all()


def test_slips_are_named(linear, trial):
    for call, message in [
        (lambda: linear.predict(exclude=["subject"]), "Its blocks are: 'id'"),
        (lambda: linear.predict(trial, by=["arm", "vist"]), "Did you mean 'visit'"),
        (lambda: linear.predict(weights="size"), "newdata"),
        (lambda: linear.predict(weights=[1, 2]), "2 values for 120 rows"),
        (lambda: linear.predict(weights=-trial["size"]), "negative in row"),
        (lambda: linear.predict(by="arm", weights=1 * (trial.arm != "b")), "'b' is 0"),
        (lambda: linear.predict(by=trial.arm[::-1]), "indexes"),
        (lambda: linear.predict(by=trial.arm.mask(trial.id == 2)), "missing in row 6"),
        (lambda: linear.predict(level=95), "such as 0.9"),
        (lambda: linear.contrast("size"), "do not read 'size'"),
        (lambda: linear.contrast("age", kind="ratio"), "values="),
        (lambda: linear.contrast("arm", values=["a"]), "two or more"),
        (lambda: linear.contrast("arm", kind="odds_ratio"), "probabilities"),
        (lambda: linear.grid(dose=[1]), "does not read 'dose'"),
    ]:
        with pytest.raises(nl.ModelError, match=message):
            call()


def test_a_long_call_has_one_bar_that_never_goes_back(trial, monkeypatch):
    bars = []

    class Bar:
        def __init__(self, initial, **_):
            self.n, self.steps = initial, []
            bars.append(self)

        def update(self, step):
            self.n += step
            self.steps.append(step)

        def set_description_str(self, *_, **__):
            pass

        def close(self):
            pass

    monkeypatch.setattr("tqdm.auto.tqdm", Bar)
    monkeypatch.setattr(questions, "_PIECE", 25)
    fit = nl.fit("k ~ (1 | id)", trial, family="poisson", control=nl.Control(progress=True))
    bars.clear()
    fit.predict(trial, by="arm")
    assert len(bars) == 1 and min(bars[0].steps) >= 0 and bars[0].n == bars[0].total
