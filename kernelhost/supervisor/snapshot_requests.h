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

/* A `snapshot_call` from the jail. */
void snapshots_on_magic(struct supervisor *s, struct message *call);
