/* What a test cell has earned: by our rules, which need evidence for a point, and by nbgrader's. */
#pragma once

#include "notebooks/nbgrader/master.h"

enum outcome {
    OUTCOME_UNRUN,
    OUTCOME_PASSED,
    OUTCOME_PARTIAL,
    OUTCOME_FAILED,
    OUTCOME_TIMEOUT,
    OUTCOME_OUT_OF_MEMORY,
    OUTCOME_DIED,
    OUTCOME_UNREADABLE,
    OUTCOME_NO_RESPONSE, /* this and the next are for cells that are not tests */
    OUTCOME_ANSWERED,
    OUTCOME_COUNT,
};

/* What a test's last expression came to. */
enum value {
    VALUE_UNKNOWN, /* nothing shows that the test reached its end */
    VALUE_NONE,
    VALUE_TRUE,
    VALUE_FALSE,
    VALUE_NUMBER,
    VALUE_OTHER,
};

/* Zeroed, it says that a cell never ran. */
struct evidence {
    enum outcome ending; /* OUTCOME_PASSED if the supervisor saw the cell end well */
    enum value value;
    double number;
};

#define SCORE_MAX_CAUSE 96

struct score {
    enum outcome outcome;
    double points;
    char cause[SCORE_MAX_CAUSE]; /* of lost points; it never quotes the test or its data */
};

/* Sets the value from a monitor's word, or from any kernel's printed result. */
void evidence_read_value(struct evidence *evidence, struct bytes text);

/* For a kernel without a monitor: takes the value from the cell's execute_result, if any. */
void evidence_read_outputs(struct evidence *evidence, const struct outputs *outputs);

/*
 * `expected` is what the test ends in for the instructor's own solution, if known. It tells a score
 * that cannot be read from a table or a message that was never meant as one.
 */
struct score score_test(const struct evidence *evidence, const struct outputs *outputs,
                        double points, enum value expected);

/* The cause says which rule decided. Unreadable is a score that makes nbgrader give up. */
struct score score_test_as_nbgrader(const struct evidence *evidence, const struct outputs *outputs,
                                    double points);

/* "passed", "timeout" and so on, for records. An unknown name is OUTCOME_UNRUN. */
const char *outcome_name(enum outcome outcome);
enum outcome outcome_named(const char *name);

/* "ran out of time" and so on, for people. */
const char *outcome_phrase(enum outcome outcome);
