/* A jail's environment variables. They are built from nothing, and from what the profile names. */
#pragma once

#include "kernelhost/profile/plan/resolved_profile.h"

/* `is_users` says that the workspace is a folder of the user's own. */
void environment_build(const struct resolved_profile *resolved, const struct session_mounts *mounts,
                       bool is_users, struct strings *environment);
