/* The options in force, spelled as in the configuration file, which is how a rerun reads them. */
#pragma once

#include "kernelhost/session/limits.h"

/* All but the limits. Secrets appear by name alone. The caller owns the result. */
json_t *controls_describe(const struct profile *profile);

void controls_add_limits(json_t *controls, const struct limits *limits);
