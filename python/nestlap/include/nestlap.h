/* The interface of a compiled latent block, for nestlap.tgmrf_native. */
#ifndef NESTLAP_H
#define NESTLAP_H

#include <stdint.h>

/* Gives a function C linkage and exports it from a shared library. */
#ifdef __cplusplus
#define NESTLAP_LINKAGE extern "C"
#else
#define NESTLAP_LINKAGE
#endif
#ifdef _WIN32
#define NESTLAP_EXPORT NESTLAP_LINKAGE __declspec(dllexport)
#else
#define NESTLAP_EXPORT NESTLAP_LINKAGE __attribute__((visibility("default")))
#endif

/*
 * Every function of a block reads n_theta hyperparameters and writes all n_out values:
 *
 *   Q        the precision's entries on the pattern `graph`: both triangles and the diagonal,
 *            column by column, with rows ascending
 *   mu       the mean of each latent slot
 *   prior    one value, the log density of theta
 *   log_det  one value, the log of the product of the non-zero eigenvalues of Q
 *
 * `data` is the block's `data=` argument, or NULL.
 *
 * Return 0. Any other code ends the fit with an error that shows it. To mark one theta as
 * infeasible and go on, write NaN and return 0. Otherwise a value left unwritten ends the fit.
 *
 * Several threads call at once, without Python's lock. Keep no state between calls, do not write
 * to `data`, and let no C++ exception escape.
 */
typedef int nestlap_function(const double *theta, int64_t n_theta, double *out, int64_t n_out,
                             void *data);

/* Starts the definition of such a function: NESTLAP_FUNCTION(my_prior) { ... return 0; } */
#define NESTLAP_FUNCTION(name)                                                                \
    NESTLAP_EXPORT int name(const double *theta, int64_t n_theta, double *out, int64_t n_out, \
                            void *data)

#endif
