/* What `install` says that its kernel will see. */
#pragma once

#include "kernelhost/profile/plan/resolved_profile.h"

void install_summary_add(const struct resolved_profile *resolved, struct buffer *out);
