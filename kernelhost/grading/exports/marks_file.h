/*
 * Marks that were entered in a spreadsheet: a row for each student and a column for each question,
 * or a row for each mark under the headings student, question, score and comment.
 */
#pragma once

#include "kernelhost/grading/gradebook/marks.h"

/* Starts zeroed. */
struct marks_file {
    struct listed_mark {
        struct question question;
        char *student;
        double score;  /* NAN to leave it as it is */
        char *comment; /* likewise NULL */
    } * marks;
    size_t count;
};

#define AUTO_MARKS_FILE AUTO(marks_file_free)

/* Refuses the whole file for any row that cannot be meant as it is. */
int marks_file_load(const char *path, const struct assignment *assignment,
                    const struct strings *submitters, struct marks_file *file, struct error *err);
void marks_file_free(struct marks_file *file);

/* Stores those that differ from the gradebook's, all or none, and returns how many. */
int marks_file_store(const struct marks_file *file, const struct assignment *assignment,
                     struct error *err);
