/* A jail's environment variables. They are built from nothing: none of the host's passes. */
#pragma once

#include "kernelhost/profile/plan/resolved_profile.h"

void environment_build(const struct recipe *recipe, const struct placement *placement,
                       struct strings *environment);
