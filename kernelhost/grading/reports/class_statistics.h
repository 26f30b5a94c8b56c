/* What the class page says of the class as a whole, gathered one result at a time. */
#pragma once

#include "kernelhost/grading/course/result.h"

#define STATISTICS_MAX_BINS 21
#define STATISTICS_MAX_CAUSES 200
#define STATISTICS_MAX_NAMES 8

struct question_statistics {
    char *name;
    const char *title;
    const struct role *role;
    size_t scored, full, awaiting;
    double points;
};

/* The students who lost points on one question for one reason. */
struct cause_statistics {
    size_t question;
    char cause[SCORE_MAX_CAUSE];
    char example[RESULT_MAX_TEXT];
    size_t count;
    struct strings students; /* the first few */
};

struct class_statistics {
    size_t statuses[GRADE_STATUS_COUNT];
    double maximum;
    double sum; /* of the scores */

    /* A bin for each whole point if there are few enough, else for each tenth of the maximum. */
    double bin_width;
    size_t bin_count;
    size_t bins[STATISTICS_MAX_BINS];

    struct question_statistics *questions;
    size_t question_count;
    struct cause_statistics *causes;
    size_t cause_count;
    size_t uncounted; /* failures past STATISTICS_MAX_CAUSES */
};

struct class_statistics statistics_new(const struct assignment *assignment);
void statistics_add(struct class_statistics *statistics, const struct result *result);

/* Puts the commonest cause first. */
void statistics_sort(struct class_statistics *statistics);
void statistics_free(struct class_statistics *statistics);

static inline size_t statistics_scored(const struct class_statistics *statistics)
{
    return statistics->statuses[GRADE_STATUS_GRADED] +
           statistics->statuses[GRADE_STATUS_NEEDS_REVIEW];
}
