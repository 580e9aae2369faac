/* A periodic AR1 in theta = (log sigma, atanh rho). `data` flags the diagonal entries. */
#include <math.h>
#include <nestlap.h>

NESTLAP_FUNCTION(precision) {
    const unsigned char *on_diagonal = data;
    double tau = exp(-2 * theta[0]), rho = tanh(theta[1]);
    for (int64_t k = 0; k < n_out; k++) out[k] = tau * (on_diagonal[k] ? 1 + rho * rho : -rho);
    return theta[0] > 100 ? 7 : 0;
}

NESTLAP_FUNCTION(prior) {
    out[0] = 0;
    for (int64_t k = 0; k < n_theta; k++) out[0] -= theta[k] * theta[k] / 2;
    return 0;
}

NESTLAP_FUNCTION(forgetful) { return 0; }
