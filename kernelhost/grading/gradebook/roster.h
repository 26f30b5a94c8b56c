/*
 * Who the students are, and what was collected from each. All of these work within the caller's
 * transaction, and fail as database.h says.
 */
#pragma once

#include "kernelhost/grading/course/assignment.h"

/* Owns its members, of which any may be NULL. */
struct person {
    char *id;
    char *first_name, *last_name, *email;
    char *lms_id; /* one that holds for the whole course, as Canvas's does */
};

void person_free(struct person *person);

/* Appends everyone whom the gradebook knows. */
void roster_read(struct database *gradebook, struct person **people, size_t *count);

/* Adds the student, or what was not known of them. Nothing that is known changes. */
void roster_add(struct database *gradebook, const struct person *person);

/* Owns its members. All zero for a student from whom nothing was collected. */
struct collected {
    char *lms_id;        /* in this download; Moodle's differs for each assignment */
    char *return_prefix; /* by which the LMS knows whose a returned file is */
    char *digest;        /* of the files as they were downloaded */
    double serial;       /* that rises with each upload; 0 if the LMS has none */
    bool late;           /* by the word of the LMS */
};

#define AUTO_COLLECTED AUTO(collected_free)

void collected_free(struct collected *collected);
struct collected collected_read(const struct assignment *assignment, const char *student);
void collected_write(const struct assignment *assignment, const char *student,
                     const struct collected *collected);

/* The student as whom this LMS id was collected before, or NULL. The caller frees it. */
char *collected_as(const struct assignment *assignment, const char *lms_id);
