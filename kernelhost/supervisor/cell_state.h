/* What running_cell.c, which starts and follows a cell, shares with cell_ending.c, which ends it.
 */
#pragma once

#include "kernelhost/supervisor/running_cell.h"

struct running_cell {
    struct output_limit output_limit;
    struct event *timer;
    double started, deadline, limit;
    struct usage usage; /* at the start */
    struct message *reply;
    struct stop_reason stopped; /* by a limit */
    struct outcome {            /* while it is being undone */
        const char *status;
        char *extra;
        struct usage usage;
    } failure;
    uint64_t unrecorded;
    bool idle, begun, recorded;
    bool interrupt_wanted; /* as soon as it has begun */
    bool state_lost;       /* before this cell, and not yet told */
};

/* Puts its request in the journal, once. See publish_record_request. */
int cell_record(struct request *request, bool will_run, struct error *err);

/* Tells what has happened since the last cell. */
void cell_show_pending_notice(struct request *request);

/* Of an error or a reply. */
bool cell_is_interruption(const struct message *message);
