/* Everything that a grading run writes and prints once the scores are in the gradebook. */
#pragma once

#include "kernelhost/grading/exports/exports.h"

/* Each path may be NULL. */
struct report_choices {
    const char *csv, *totals, *feedback_zip;
    const char *gradescope; /* a .json file for one student, or a folder for any number */
    const char *lms, *lms_output, *lms_column;
    bool lms_scale;
    bool json;
};

/* Starts zeroed but for the choices. */
struct reports {
    const struct report_choices *choices;
    struct lms_file lms_file;
};

#define AUTO_REPORTS AUTO(reports_free)

/* Finds what is wrong with the choices now, and not after a long run. */
int reports_prepare(struct reports *reports, const struct assignment *assignment, size_t students,
                    struct error *err);
void reports_free(struct reports *reports);

/* What a run has to report on. The lists are of students' ids. */
struct run_report {
    const struct assignment *assignment;
    const struct result *solution;    /* NULL without one */
    const struct strings *submitters; /* who handed something in */
    const struct strings *everyone;
    const struct strings *chosen; /* with --student */
    size_t graded;                /* in this run, as opposed to found unchanged */
    struct strings changes;       /* a line for each score that the run changed */
};

/*
 * The class page covers everyone; the rest covers the chosen students, if any were. Returns how
 * many of those it covers could not be graded.
 */
int reports_write(const struct reports *reports, const struct run_report *run, struct error *err);
