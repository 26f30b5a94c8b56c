/* A jail's environment variables. They are built from nothing: none of the host's passes. */
#pragma once

#include "kernelhost/profile/plan/resolved_profile.h"

void environment_build(const struct resolved_profile *resolved, const struct session_mounts *mounts,
                       struct strings *environment);
