/* What people call a question, since its grade_id is often as telling as "cell-1f3a9c". */
#pragma once

#include "notebooks/nbgrader/master.h"

/* Sets each cell's title from the nearest heading at or above it. No two questions share one. */
void title_cells(struct master *master);
