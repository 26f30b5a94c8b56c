/*
 * A course folder, in nbgrader's layout:
 *
 *     source/A/  release/A/                   the instructor's copy and the students'
 *     submitted/STUDENT/A/                    only ever read
 *     autograded/STUDENT/A/  feedback/STUDENT/A/  reports/A.html  gradebook.db
 *
 * What root writes there belongs to the folder's owner, so that they can go on using it.
 */
#pragma once

#include "kernelhost/grading/course/files.h"

#define TIMESTAMP_FILE "timestamp.txt"

struct course {
    char *path; /* absolute */
    int dir;
    struct account owner;
};

#define AUTO_COURSE AUTO(course_close)

struct course *course_open(const char *path, struct error *err);
void course_close(struct course **course);

/* Opens STAGE/NAME. -1, with errno, if it is not there. */
int course_folder(const struct course *course, const char *stage, const char *name);

/* Opens a folder, making it and its parents as needed. With `empty`, its content is removed. */
int course_make_folder(const struct course *course, const char *path, bool empty,
                       struct error *err);

/* Replaces a file in one step. */
int course_write(const struct course *course, int dir, const char *name, struct bytes content,
                 struct error *err);

/* Appends the ids of the students who have a folder for the assignment, sorted. */
int course_list_submitters(const struct course *course, const char *assignment,
                           struct strings *students, struct error *err);
