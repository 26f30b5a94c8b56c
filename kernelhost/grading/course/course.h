/*
 * A course folder, in nbgrader's layout:
 *
 *     source/A/  release/A/                   the instructor's copy and the students'
 *     submitted/STUDENT/A/                    written by `collect` alone
 *     autograded/STUDENT/A/  feedback/STUDENT/A/  reports/A.html  gradebook.db
 *
 * Each of those folders is a stage, and nbgrader_config.py may give it another name.
 * What root writes there belongs to the folder's owner, so that they can go on using it.
 */
#pragma once

#include "base/json_tree.h"
#include "kernelhost/grading/course/files.h"

#define TIMESTAMP_FILE "timestamp.txt"

struct course {
    char *path; /* absolute */
    int dir;
    struct account owner;
    json_t *nbgrader; /* what nbgrader_config.h found, or NULL */
};

#define AUTO_COURSE AUTO(course_close)

/* May fork, so the process must have one thread. */
struct course *course_open(const char *path, struct error *err);
void course_close(struct course **course);

/* This course's folder for a stage, such as "source". Borrowed. */
const char *course_stage(const struct course *course, const char *stage);

/* Opens STAGE/NAME. -1, with errno, if it is not there. */
int course_folder(const struct course *course, const char *stage, const char *name);

/* Opens a folder, making it and its parents as needed. With `empty`, its content is removed. */
int course_make_folder(const struct course *course, const char *path, bool empty,
                       struct error *err);

/* Replaces a file in one step. */
int course_write(const struct course *course, int dir, const char *name, struct bytes content,
                 struct error *err);

/* Appends the names of the assignments, each once: those in source/ and those in release/. */
void course_list_assignments(const struct course *course, struct strings *names);
