/* Where a user's own kernel works: its workspace, the folder it starts in, and its home. */
#pragma once

#include "base/error.h"
#include "kernelhost/profile/profile.h"

/* The members of session_setup of the same names, which the caller frees. */
struct workspace_choice {
    char *workspace; /* NULL for scratch space */
    char *notice;    /* NULL unless the choice may surprise */
};

/*
 * The workspace is the one that the profile names, else the project that holds the notebook's
 * `folder`, else that folder. If it is or holds something private, a folder of kernelhost's stands
 * in. Settles the profile's `home` and the members that say so, and makes a lasting home.
 */
int place_workspace(struct profile *profile, const char *folder, struct workspace_choice *choice,
                    struct error *err);

/* Where things of that kind, such as "homes", are kept for a workspace. The caller frees it. */
char *workspace_kept_folder(const char *kind, const char *folder);
