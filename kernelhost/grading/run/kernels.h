/* The kernels that an assignment's notebooks run on, each resolved once for the whole class. */
#pragma once

#include "kernelhost/grading/course/assignment.h"
#include "kernelhost/profile/plan/resolved_profile.h"

/* Starts zeroed. */
struct kernels {
    struct resolved_profile **resolved;
    struct profile *profiles; /* for each resolved profile: the caller's, but for the kernel */
    size_t count;
    uint32_t *of_master; /* an index into `resolved profiles` */
};

/*
 * A notebook that is not in Python gets its master's kernel, unless the profile chooses one.
 * Refuses a profile that would show the course to the students' code. The profile must outlive the
 * kernels.
 */
int kernels_resolve(struct kernels *kernels, const struct assignment *assignment,
                    const struct profile *profile, struct error *err);
void kernels_free(struct kernels *kernels);

/* Adds all that could change a score. */
void kernels_digest(const struct kernels *kernels, struct hasher *hash);
