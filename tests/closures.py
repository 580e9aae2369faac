"""Small functions and models in Python, which several test files share."""

import nestlap as nl
import numpy as np
import reference_models as ref
from nestlap.priors import Fixed
from scipy import sparse, special


def flat(theta):
    return 0


def ar1(theta):
    rho = theta[0]
    inverse = np.diag([1, *[1 + rho**2] * 3, 1]) - rho * (np.eye(5, k=1) + np.eye(5, k=-1))
    return sparse.csc_array(inverse / (1 - rho**2))


def ring(n):
    step = sparse.eye_array(n, k=1) + sparse.eye_array(n, k=1 - n)
    return sparse.csc_array(2 * sparse.eye_array(n) - step - step.T)


def duplicated(q):
    q = q.tocoo()
    return sparse.coo_array((np.tile(q.data / 2, 2), (np.tile(q.row, 2), np.tile(q.col, 2))))


def unsorted(q):
    order = np.lexsort((-q.indices, np.repeat(np.arange(5), np.diff(q.indptr))))
    return sparse.csc_array((q.data[order], q.indices[order], q.indptr))


def wide(q):
    q.indices, q.indptr = q.indices.astype(np.int64), q.indptr.astype(np.int64)
    return q


FORMS = [duplicated, unsorted, wide, sparse.csr_matrix, sparse.dia_array, sparse.lil_array]

FORMS += [sparse.dok_array, sparse.bsr_array, lambda q: q.astype(np.float32)]


def poisson(y, eta, theta):
    mu = np.exp(eta)
    return y * eta - mu - special.gammaln(y + 1), y - mu, -mu


def watched(on_call):
    calls = []

    def Q(theta):
        calls.append(theta)
        on_call(len(calls))
        return np.exp(theta[0]) * sparse.eye_array(5)

    block = nl.tgmrf(Q, ref.normal_prior, [0.0])
    return nl.Model([1, 0, 4, 2, 2], None, block, family="poisson"), calls


NOISE = nl.families.Gaussian(sigma_prior=Fixed(1))


def prior_only(log_prior, init, **options):
    """A model whose posterior of theta is its prior."""
    block = nl.tgmrf(lambda _: sparse.eye_array(3), log_prior, init, **options)
    return nl.Model([0.3, -1, 2], None, block, family=NOISE)
