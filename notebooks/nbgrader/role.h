/* What a cell is for in an assignment: its `nbgrader` metadata, in schema version 3. */
#pragma once

#include "notebooks/notebook.h"

#define ROLE_MAX_ID 128

/* All zero for a plain cell. */
struct role {
    bool grade;
    bool solution;
    bool locked; /* as it takes effect: never for a solution, always for any other grade cell */
    bool task;
    double points;
    char id[ROLE_MAX_ID + 1];
};

/* Hex MD5, by which nbgrader notices that a cell was changed. */
struct checksum {
    char text[33];
};

static inline bool role_is_plain(const struct role *role)
{
    return !role->id[0];
}

/* Scored by running it. */
static inline bool role_is_test(const struct role *role)
{
    return role->grade && !role->solution;
}

static inline bool role_has_points(const struct role *role)
{
    return role->grade || role->task;
}

/* Reads an instructor's cell, and refuses what nbgrader would. */
int role_read(const struct cell *cell, struct role *role, struct error *err);

/* The id that any cell claims, as base/json_view.h gives it. */
struct bytes role_claimed_id(const struct cell *cell);

/* Replaces the cell's nbgrader metadata, with the checksum of its present source. */
void role_write(struct cell *cell, const struct role *role);

struct checksum role_checksum(const struct cell *cell, const struct role *role);

/* Whether a student's cell still has the checksum that it was released with, in whichever release.
 */
bool role_is_as_released(const struct cell *cell);

struct number {
    char text[32];
};

/* As Python prints a float: "2.0", "0.1". */
struct number python_float(double value);
