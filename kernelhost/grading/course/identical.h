/* Submissions with the same answers. Only a teacher can say why, so no score or status changes. */
#pragma once

#include "kernelhost/grading/course/result.h"

/* Starts zeroed. */
struct identical {
    struct strings entries; /* "FINGERPRINT STUDENT" */
};

#define AUTO_IDENTICAL AUTO(identical_free)

void identical_add(struct identical *identical, const struct result *result);

/* Appends a sentence for each group, such as "ada and bob handed in the same answers." */
void identical_describe(struct identical *identical, struct strings *sentences);
void identical_free(struct identical *identical);
