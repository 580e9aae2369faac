"""Blocks with a given matrix, graph, pedigree or design against dense algebra."""

import io

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from dense_blocks import level_covariance, noise_covariance, random_map
from numpy.testing import assert_allclose
from scipy import sparse, special


@pytest.mark.parametrize("sizes", [[9], [5, 1, 3]])
def test_leroux_and_sar_match_their_precisions(sizes):
    A = random_map(sizes)
    degrees, identity = A.sum(axis=1), np.eye(len(A))
    Q = 0.8 * (np.diag(degrees) - A) + 0.2 * identity
    found = level_covariance(nl.leroux([0], A), [np.log(2), special.logit(0.8)])
    assert_allclose(found, 4 * np.linalg.inv(Q), atol=1e-10)
    for rho in (0.9, -0.4):
        root = identity - rho * A / degrees.clip(1)[:, None]
        found = level_covariance(nl.sar([0], A), [np.log(2), np.arctanh(rho)])
        assert_allclose(found, 4 * np.linalg.inv(root.T @ root), atol=1e-9)


K = np.exp(-np.abs(np.subtract.outer([0, 1, 3, 3.5], [0, 1, 3, 3.5]))) * 50
FRAME = pd.DataFrame(K, list("dbca"), list("dbca"))


@pytest.mark.parametrize(
    "options",
    [
        {"covariance": FRAME},
        {"covariance": FRAME[list("abcd")]},
        {"covariance": pd.read_csv(io.StringIO(FRAME.to_csv()))},
        {"covariance": FRAME.reset_index(drop=True)},
        {"covariance": K, "labels": list("dbca")},
        {"precision": sparse.coo_matrix(np.linalg.inv(K)), "labels": list("dbca")},
    ],
)
def test_a_known_covariance_in_any_form(options):
    block = nl.known(["a", "d", "a"], name="g", **options)
    assert list(block.levels) == list("dbca")
    assert list(block.design().indices) == [3, 0, 3]
    assert_allclose(level_covariance(block, [np.log(2)]), 4 * K)
    assert block.priors() == {"g.sd": str(nl.priors.HalfT(3, 50**-0.5))}


def relationships(parents):
    """The tabular method, for animals that come after their parents."""
    A = np.zeros((len(parents), len(parents)))
    for i, pair in enumerate(parents):
        A[i, :i] = A[:i, i] = sum(A[p, :i] for p in pair if p >= 0) / 2
        A[i, i] = 1 + (A[pair[0], pair[1]] / 2 if min(pair) >= 0 else 0)
    return A


@pytest.mark.parametrize("unknown", ["0", "", "NA", "."])
@pytest.mark.parametrize("prefix", ["", "cow"])
def test_a_pedigree_as_breeders_keep_it(prefix, unknown):
    rng = np.random.default_rng(0)
    parents = [rng.integers(-2, i, 2).clip(-1) if i > 2 else [-1, -1] for i in range(40)]
    word = lambda i: f"{prefix}{i + 1}" if i >= 0 else unknown  # noqa: E731
    lines = [f"{word(parents[i][0])},{word(parents[i][1])},{word(i)}" for i in range(1, 40)]
    text = "\n".join(["Sire,Dam,id", *rng.permutation(lines + lines[:2])])
    inverse = nl.pedigree(pd.read_csv(io.StringIO(text)))
    order = [int(str(label).removeprefix(prefix)) - 1 for label in inverse.labels]
    expected = relationships(parents)[np.ix_(order, order)]
    assert len(order) == 40
    assert expected.diagonal().max() > 1.2
    assert_allclose(inverse.inbreeding, expected.diagonal() - 1, atol=1e-12)
    block = nl.known([word(5) if prefix else 6], precision=inverse)
    assert_allclose(level_covariance(block, [0.0]), expected, atol=1e-9)


def test_members_read_a_weighted_mean_and_new_groups_share_a_draw():
    first, second = pd.Series(list("abc"), name="school"), ["b", "b", None]
    block = nl.members([first, second], weights=[[3, 1, 2], 1])
    assert block.theta_names == ["school.log_sd"]
    assert_allclose(block.design().toarray(), [[0.75, 0.25, 0], [0, 1, 0], [0, 0, 1]])
    new = nl.members([first, second]).project([["a", "x"], ["x", "y"]])
    assert_allclose(new.matrix.toarray(), [[0.5, 0, 0], [0, 0, 0]])
    assert_allclose(noise_covariance(new, np.log([2.0])), [[1, 1], [1, 2]])
    both = block.joined([nl.members([["d"], ["a"]])])
    assert_allclose(both.design().toarray()[2:], [[0, 0, 1, 0], [0.5, 0, 0, 0.5]])


def test_combine_reads_levels_by_position_or_by_name():
    A = np.random.default_rng(0).normal(size=(5, 4))
    lags = nl.rw2([3, 0, 2, 1], name="lag")
    expected = A @ lags.readout().toarray()
    for matrix in (A, sparse.csc_array(A), pd.DataFrame(A, columns=list("0123"))[list("2031")]):
        block = nl.combine(lags, matrix)
        assert_allclose(block.design().toarray(), expected)
        assert_allclose(block.project(A[:2]).matrix.toarray(), expected[:2])
    points = nl.matern([[1, 1], [0, 0], [0, 1], [1, 0]])
    assert_allclose(nl.combine(points, A).design().toarray(), A @ points.design().toarray())


def labelled_closure(**options):
    def Q(theta):
        return sparse.eye_array(3) * np.exp(-2 * theta[0])

    options = {"labels": list("cab"), "report": lambda t: {"sd": np.exp(t[0])}} | options
    return nl.tgmrf(Q, lambda t: t[0] - np.exp(t[0]), {"log_sd": 0.0}, name="f", **options)


def test_a_closure_with_labels_and_a_report_fits_as_iid_does(tmp_path):
    d = pd.DataFrame({"g": list("abc") * 4, "y": [1, 5, 9, 0, 4, 14, 2, 6, 8, 1, 3, 11]})
    context = {"f": labelled_closure()}
    fit = nl.fit("y ~ latent(f, g)", d, family="poisson", context=context, mode="nested_laplace")
    priors = {"g.sd": nl.priors.Exponential(1)}
    twin = nl.fit("y ~ (1 | g)", d, family="poisson", priors=priors, mode="nested_laplace")
    assert list(fit.summary().index) == ["Intercept", "sd"]
    assert_allclose(fit.summary(), twin.summary(), atol=0.02)
    assert_allclose(fit.latent().sort_index(), twin.latent(), atol=0.02)
    fit.save(tmp_path / "fit")
    assert nl.load(tmp_path / "fit").summary().equals(fit.summary())
    assert nl.load(tmp_path / "fit", context).predict(d[:2]).equals(fit.predict(d[:2]))


def table(*rows):
    return pd.DataFrame(rows, columns=["id", "sire", "dam"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nl.known(["a"]), "one of covariance= and precision="),
        (lambda: nl.known(["e"], FRAME), "'e' are not among its levels"),
        (lambda: nl.known([0], np.tril(K)), "not symmetric"),
        (lambda: nl.known([0], K[[0, 1, 1]][:, [0, 1, 1]]), "not positive definite.* 2 has no"),
        (lambda: nl.known([0], [[1, 2], [2, 1]]), "not positive definite"),
        (lambda: nl.known([0], precision=[[1, -1], [-1, 1]]), "not positive definite"),
        (lambda: nl.known([0], K, labels=[0, 1]), "for 2 labels"),
        (lambda: nl.known([1], nl.pedigree(table([1, 0, 0]))), "precision="),
        (lambda: nl.pedigree(table([1, 2, 0], [2, 0, 3], [3, 1, 0])), "cycle.* 1, a child of 2"),
        (lambda: nl.pedigree(table([1, 1, 0])), "its own ancestor"),
        (lambda: nl.pedigree(table([1, 2, 0], [1, 3, 0])), "different parents"),
        (lambda: nl.members([[1], [2]], weights=[1, -1]), "negative"),
        (lambda: nl.members([[1], [2]], weights=[1]), "for each of the 2"),
        (lambda: nl.members([[1], ["a"]]), "one type"),
        (lambda: nl.combine(nl.iid([1, 2]), np.ones((4, 3))), "has 3 columns"),
        (lambda: labelled_closure(labels=list("aab")), "2 are distinct"),
        (lambda: labelled_closure(obs_idx=["d"]), "not among its levels"),
        (lambda: labelled_closure(report=np.exp), "mapping of names"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(nl.ModelError, match=message):
        make()


def test_some_rows_of_new_members_are_those_rows():
    d = pd.DataFrame({"a": [1, 2, 3, 1], "b": [2, 3, 1, 3], "y": [0, 2, 5, 1]})
    rows = nl.Model.from_formula("y ~ members([a, b])", d, family="poisson").rows(d + 1)
    assert_allclose(rows.take(slice(1, 4)).variance(np.zeros(1)), [0.25, 0.25, 0.25])
