/* One assignment of a course: its masters, the instructor's other files, and its settings. */
#pragma once

#include "kernelhost/grading/course/settings.h"
#include "sandbox/temporary.h"

#define IPYNB ".ipynb"
#define ORIGIN_SOURCE "source/"

struct database;

struct assignment {
    struct course *course;
    char *name;
    struct settings settings;
    struct database *gradebook; /* NULL while the course has none */
    double due;                 /* NAN for none */

    int lock;   /* source/NAME or, for want of that, release/NAME; held against a second run */
    int folder; /* the same, or the files of an autograder zip */
    struct temporary unpacked;   /* that zip */
    bool has_source;             /* and so a solution to run */
    struct files files;          /* of that folder */
    struct strings answer_files; /* those among them that have a solution region */

    struct master **masters; /* sorted by name */
    size_t count;
    const char *origin; /* of the masters: "gradebook.db", "source_with_tests/" or "source/" */
};

enum assignment_use {
    ASSIGNMENT_RELEASE, /* the masters come from source/, whatever the gradebook has */
    ASSIGNMENT_GRADE,
};

/* The points there are to earn: in all, or from tests alone. */
double assignment_points(const struct assignment *assignment, bool tests_only);

/* Of everything in the masters that the gradebook holds too. */
struct digest masters_digest(struct master *const *masters, size_t count);

/* Starts zeroed, and owns its masters. */
struct masters {
    struct master **items;
    size_t count;
    const char *origin;
};

/* From the instructor's folder, with the course's header and footer around each. */
int masters_read(const struct assignment *assignment, struct masters *list, struct error *err);
void masters_free(struct masters *list);

/* Reads one of the instructor's other files. False if it is binary, or too large to be code. */
bool assignment_read_text(const struct assignment *assignment, const char *path,
                          struct buffer *text);

/* Whether a student's version of that file is an answer, and so wins over the instructor's. */
bool assignment_students_write(const struct assignment *assignment, const char *path);
