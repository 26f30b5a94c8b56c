/*
 * A course's grading.json. Its keys apply to every assignment, or under "assignments" to one:
 *
 *     {"version": 1, "late_penalty": "10%/day",
 *      "assignments": {"ps1": {"due": "2026-10-02 17:00 UTC", "extensions": {"ada": "2d"}}}}
 */
#pragma once

#include "base/json_tree.h"
#include "kernelhost/grading/course/course.h"
#include "notebooks/nbgrader/lateness.h"
#include "notebooks/nbgrader/master.h"

#define SETTINGS_FILE "grading.json"

struct settings {
    json_t *values; /* every layer merged; the strings below are borrowed from it */
    double due;     /* NAN if not given */
    bool has_late_policy;
    struct late_policy late;
    double time_limit; /* for a whole submission; 0 if not given */
    bool strict;
    struct stubs stubs;
};

/* `flags` is an object of the same keys that overrides the file, or NULL. */
int settings_load(const struct course *course, const char *assignment, const json_t *flags,
                  struct settings *settings, struct error *err);
void settings_clear(struct settings *settings);

/* In seconds past `due`, or NAN if the settings do not name the student. */
double settings_extension(const struct settings *settings, const char *student, double due);

/* Whether a student's version of this file wins over the instructor's. */
bool settings_keep_file(const struct settings *settings, const char *path);
