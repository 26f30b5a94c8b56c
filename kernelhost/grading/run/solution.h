/*
 * Running the instructor's own notebooks, before any student's. The solution shows what each test
 * should end in. It then runs again through the referee, which learns from it what each test needs
 * of an answer. A test that comes out differently there is left to the student's kernel.
 */
#pragma once

#include "kernelhost/grading/run/pool.h"

/* Sets a profile up for grading. Do it before the kernels are resolved. */
void solution_prepare_profile(const struct assignment *assignment, struct profile *profile);

/*
 * Sets `solution`, which the caller frees, and warns of the tests that have no referee. Where the
 * course has no solution that is NULL, and this only shows that sessions start.
 */
int solution_try(struct pool *pool, const struct assignment *assignment, struct result **solution,
                 struct error *err);

/* Runs the release as a student who did nothing would hand it in. The caller frees the result. */
struct result *solution_run_blank(struct pool *pool, const struct assignment *assignment,
                                  const struct result *solution, struct error *err);

/* Adds how the solution fared, which may be NULL, since students' scores depend on it. */
void solution_digest(const struct result *solution, struct hasher *hash);
