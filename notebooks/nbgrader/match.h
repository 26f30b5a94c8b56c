/* Finds a master's cells in a student's notebook, whatever an editor has done to them. */
#pragma once

#include "notebooks/nbgrader/master.h"

/* From the best evidence to the weakest. */
enum match_kind {
    MATCH_BY_NONE,
    MATCH_BY_METADATA,
    MATCH_BY_CELL_ID,
    MATCH_BY_TEXT,
    MATCH_BY_POSITION,
};

struct match {
    enum match_kind matched_by;
    size_t index;  /* of the student's cell, unless there is no clue */
    size_t copies; /* of the other cells that claim the same grade_id */
};

/* One match for each of the master's cells, no two to the same cell. The caller frees them. */
struct match *match_cells(const struct master *master, const struct notebook *notebook);

/* The share of the released cells that the notebook has. An autograder zip has none, and fits any.
 */
double match_similarity(const struct master *master, const struct notebook *notebook);

/* Equal but for white space at the ends of lines and of the whole. */
bool same_text(struct bytes a, struct bytes b);

/* Whether one of the master's cells reads so, whole or as it was released. */
bool master_has_text(const struct master *master, struct bytes text);
