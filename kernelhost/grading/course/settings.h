/*
 * A course's grading.json. Its keys apply to every assignment, or under "assignments" to one:
 *
 *     {"version": 1, "late_penalty": "10%/day",
 *      "assignments": {"ps1": {"due": "2026-10-02 17:00 UTC", "extensions": {"ada": "2d"}}}}
 *
 * It overrides what nbgrader_config.py says, and flags override it.
 */
#pragma once

#include "kernelhost/grading/course/course.h"
#include "notebooks/nbgrader/lateness.h"
#include "notebooks/nbgrader/master.h"

#define SETTINGS_FILE "grading.json"

struct settings {
    json_t *values; /* every layer merged; the strings below are borrowed from it */
    double due;     /* NAN if not given */
    bool has_late_policy;
    struct late_policy late;
    double slip_budget; /* days, for each student over the whole course */
    double slip_days;   /* the most of them that this assignment takes */
    double time_limit;  /* for a whole submission; 0 if not given */
    double timeout;     /* for a cell; 0 if not given */
    bool strict, referee, reveal_tests;
    struct stubs stubs;
    const char *header, *footer; /* notebooks, from the course's folder; NULL for none */
};

/* `flags` is an object of the same keys, or NULL. Warns of a rule that can have no effect. */
int settings_load(const struct course *course, const char *assignment, const json_t *flags,
                  struct settings *settings, struct error *err);
void settings_clear(struct settings *settings);

/* The keys that make up the late penalty, to keep for a run that has none. The caller frees them.
 */
json_t *settings_late_rule(const struct settings *settings);
int settings_adopt_late_rule(struct settings *settings, json_t *rule, struct error *err);

/* `stubs`, with the code stub for this notebook's language if there is one for each. */
struct stubs settings_stubs(const struct settings *settings, const struct notebook *notebook);

/* In seconds past `due`, or NAN if the settings do not name the student. */
double settings_extension(const struct settings *settings, const char *student, double due);

/* The seconds that this student gets on every assignment, on top of any extension. */
double settings_accommodation(const struct settings *settings, const char *student);

/* Warns of rules that name no such student, or that want a due date where `due` is NAN. */
void settings_check_rules(const struct settings *settings, const struct strings *submitters,
                          const struct strings *everyone, double due);

/* Whether a student's version of this file wins over the instructor's. */
bool settings_keep_file(const struct settings *settings, const char *path);

/* Whether a file is neither released nor collected. */
bool settings_ignore_file(const struct settings *settings, const char *path);
void settings_drop_ignored(const struct settings *settings, struct files *files);
