/* Where a user's things are kept, and which folders must not become a workspace by accident. */
#pragma once

#include "base/error.h"
#include "kernelhost/profile/profile.h"

/* Each returns an absolute path that need not exist, and that the caller frees. */
char *place_home(void);
char *place_config(void); /* kernelhost/ under the XDG configuration directory */
char *place_state(void);  /* kernelhost/ under the XDG state directory: the default for --state */
char *place_cache(void);
char *place_data(void); /* lasting workspaces and homes */

/* `path` with ~ expanded and, if it is relative, put beneath `base` (NULL: the current folder). */
char *place_absolute(const char *path, const char *base);

/* The first program of that name on PATH, or NULL. */
char *place_on_path(const char *name);
void place_all_on_path(const char *name, struct strings *programs);

/* As realpath, for an absolute path whose end need not exist. */
char *place_resolve(const char *path);

/* Names what a jail must not see in the resolved `folder` ("your home folder"), or gives NULL. */
const char *place_private_within(const char *folder);

/* Whether a mount at `path` would cover something that every jail needs, such as /tmp or /proc. */
bool place_is_jails_own(const char *path);

/* Where a symbolic link points, as an absolute path; NULL if `path` is no link. */
char *place_link_target(const char *path);

/* Appends the paths that match a shell pattern beneath `folder`, which is taken literally. */
void paths_matching(const char *folder, const char *pattern, struct strings *paths);
