/*
 * A gradebook that a teacher downloaded from Canvas or Moodle, and what its rows and columns are.
 * Those systems know students and assignments by numbers that cannot be made up, so we fill in
 * their file and invent none.
 */
#pragma once

#include "kernelhost/grading/exports/csv.h"

enum column_kind {
    COLUMN_OTHER,
    COLUMN_ID, /* a number, login or address */
    COLUMN_NAME,
    COLUMN_FIRST_NAME,
    COLUMN_LAST_NAME,
    COLUMN_UNKNOWN, /* under a heading in another language: an id or a name */
};

/* Starts zeroed. */
struct lms_file {
    struct csv_file table;
    size_t grade;            /* the column to fill in */
    enum column_kind *kinds; /* for each heading */
    double maximum;          /* that the file states for the grade, or NAN */
    bool decimal_comma;
};

#define AUTO_LMS_FILE AUTO(lms_file_free)

/* `column` is a heading, or NULL to look for the assignment's name and for Moodle's "Grade". */
int lms_file_load(const char *path, const char *assignment, const char *column,
                  struct lms_file *file, struct error *err);
void lms_file_free(struct lms_file *file);
