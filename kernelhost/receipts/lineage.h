/*
 * All that led to a session's present state: the journals of its ancestors, if it is a branch, and
 * then its own. A new kernel also starts to wake, restore or undo, which loses no variable; so the
 * reader is told apart of the starts that did.
 */
#pragma once

#include "kernelhost/session/journal.h"

/* Two messages on the host channel that are in no journal. */
#define LINEAGE_RESTARTED "lineage_restarted"
#define LINEAGE_BRANCHED "lineage_branched" /* {session, kernel_id, snapshot}, of the ancestor */

/* Either may be -1. */
struct lineage {
    int journal;
    int snapshots; /* the session's store */
};

/* As journal_read. */
int lineage_read(struct lineage lineage, journal_visitor *visit, void *context, struct error *err);
