/* What the files that make up plan_jail share. */
#pragma once

#include "kernelhost/profile/plan/resolved_profile.h"

/* The plan's first mount is the workspace. */
struct planner {
    const struct resolved_profile *resolved;
    const char *workspace; /* resolved, on the host; NULL if it is scratch space */
    const char *target;
    struct jail_plan *plan;
};

/* Read-only until the caller says otherwise. The result is good until the next mount is added. */
struct jail_mount *plan_mount(struct jail_plan *plan, const char *label, const char *source,
                              const char *target);

/* Takes `text`. */
void plan_text_file(struct jail_plan *plan, const char *path, char *text);

/* Whether a read-only mount at or under `beneath` shows `target`. */
bool plan_is_read_only(const struct jail_plan *plan, const char *target, const char *beneath);

bool planner_in_workspace(const struct planner *planner, const char *path);

/* Keeps a folder of the workspace, and those above it, from being renamed or removed. */
void planner_pin(const struct planner *planner, const char *folder);

/*
 * Makes a path read-only if it is inside the workspace. The folders above it are pinned: otherwise
 * a cell could move one aside and plant something for the next start.
 */
void planner_protect(const struct planner *planner, const char *label, const char *path,
                     bool is_data);

/* The same for each of `names`, with spaces between them, in `folder`. */
void planner_protect_in(const struct planner *planner, const char *label, const char *folder,
                        const char *names);

/* A link cannot be made read-only, so a cell could point it at anything for the next start. */
int planner_refuse_links(const struct planner *planner, const char *path, struct error *err);
