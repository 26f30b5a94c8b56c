/* A jail's home folder: whether it lasts, the user's settings in it, and the watch on saves. */
#pragma once

#include "kernelhost/profile/plan/planner.h"

/* For a workspace of the user's own. Call it once every other mount is planned. */
int plan_home(const struct planner *planner, struct error *err);
