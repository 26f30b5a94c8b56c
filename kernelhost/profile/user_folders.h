/* Where a user's things are kept, and which folders must not become a workspace by accident. */
#pragma once

#include "base/error.h"
#include "kernelhost/profile/profile.h"

/* Each returns an absolute path that need not exist, and that the caller frees. */
char *place_home(void);
char *place_config(void); /* kernelhost/ under the XDG configuration directory */
char *place_state(void);  /* kernelhost/ under the XDG state directory: the default for --state */
char *place_cache(void);

/* `path` with ~ expanded and, if it is relative, put beneath `base` (NULL: the current folder). */
char *place_absolute(const char *path, const char *base);

/* The first program of that name on PATH, or NULL. */
char *place_on_path(const char *name);
void place_all_on_path(const char *name, struct strings *programs);

/* As realpath, for an absolute path whose end need not exist. */
char *place_resolve(const char *path);

/* Names what a jail must not see in the resolved `folder` ("your home folder"), or gives NULL. */
const char *place_private_within(const char *folder);

/* The members of session_setup of the same names, which the caller frees. */
struct workspace_choice {
    char *workspace; /* NULL for scratch space */
    char *notice;    /* NULL unless `unnamed` was replaced */
};

/*
 * The profile's workspace if it names one. Otherwise the folder `unnamed`, unless that is or holds
 * the home, state, configuration or Jupyter runtime directory: then a private folder stands in.
 */
int place_workspace(const struct profile *profile, const char *unnamed,
                    struct workspace_choice *choice, struct error *err);
