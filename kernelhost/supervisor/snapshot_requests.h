/*
 * What users ask of snapshots: `snapshot_request` and `restore_request`, cells whose `on_error` is
 * "restore", and the magics.
 */
#pragma once

#include "kernelhost/supervisor/request.h"

enum admission {
    ADMIT_SEND,  /* the request may go to the kernel */
    ADMIT_LATER, /* ask again at the next requests_advance */
    ADMIT_ENDED,
};

/* For each request whose turn has come. It answers those that are about snapshots. */
enum admission snapshots_admit(struct request *request);

/*
 * For a cell that has failed. True if it will be undone: snapshots_admit must then be asked until
 * that is done, and calls running_cell_undone.
 */
bool snapshots_undo(struct request *request);
bool snapshots_can_undo(const struct request *request);

/* A `snapshot_call` from the jail. */
void snapshots_on_magic(struct supervisor *s, struct message *call);

/* Whether it is a request that is answered here. */
bool snapshots_answer(const struct message *message);
