/*
 * Rebuilds a submission around its master. The student's text, own cells and order are kept; tests,
 * read-only cells, cell types, metadata and the kernel are the master's. Every repair is noted.
 */
#pragma once

#include "notebooks/nbgrader/match.h"
#include "notebooks/nbgrader/note.h"

/* Where a cell of the repaired notebook came from. */
struct origin {
    const struct master_cell *master; /* NULL unless the cell has a role */
    enum match_kind matched_by;       /* none if it was missing and has been put back */
    bool skipped;                     /* it is shown but not run; never so for a test */
};

/* Starts zeroed. */
struct repaired {
    struct notebook *notebook;
    struct origin *origins; /* one for each cell */
    bool had_copies;        /* of a cell with a role */
};

#define AUTO_REPAIRED AUTO(repaired_free)

void repair(const struct master *master, const struct notebook *submitted,
            struct repaired *repaired, struct notes *notes);
void repaired_free(struct repaired *repaired);
