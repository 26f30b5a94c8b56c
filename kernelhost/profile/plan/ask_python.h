/* Asks a Python whose files do not tell. It runs in a jail, made by a child process. */
#pragma once

#include "kernelhost/profile/plan/resolved_profile.h"

/* Fails, with what Python said, unless the resolved profile's interpreter can find ipykernel. */
int probe_ipykernel(const struct resolved_profile *resolved, struct error *err);
