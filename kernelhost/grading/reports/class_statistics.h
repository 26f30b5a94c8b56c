/* What the class page says of the class as a whole, gathered one result at a time. */
#pragma once

#include "kernelhost/grading/course/result.h"

#define TALLY_MAX_BINS 21
#define TALLY_MAX_CAUSES 200
#define TALLY_MAX_NAMES 8

struct question_tally {
    char *name;
    const struct role *role;
    size_t scored, full, awaiting;
    double points;
};

/* The students who lost points on one question for one reason. */
struct cause_tally {
    size_t question;
    char cause[SCORE_MAX_CAUSE];
    char example[RESULT_MAX_TEXT];
    size_t count;
    struct strings students; /* the first few */
};

struct tally {
    size_t standings[STANDING_COUNT];
    double maximum;
    double sum; /* of the scores */

    /* A bin for each whole point if there are few enough, else for each tenth of the maximum. */
    double bin_width;
    size_t bin_count;
    size_t bins[TALLY_MAX_BINS];

    struct question_tally *questions;
    size_t question_count;
    struct cause_tally *causes;
    size_t cause_count;
    size_t uncounted; /* failures past TALLY_MAX_CAUSES */
};

struct tally tally_new(const struct assignment *assignment);
void tally_add(struct tally *tally, const struct result *result);

/* Puts the commonest cause first. */
void tally_sort(struct tally *tally);
void tally_free(struct tally *tally);

static inline size_t tally_scored(const struct tally *tally)
{
    return tally->standings[STANDING_GRADED] + tally->standings[STANDING_NEEDS_REVIEW];
}
