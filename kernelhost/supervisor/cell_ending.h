/* The end of a cell: its verdict, its reply, and what becomes of the cells behind it. */
#pragma once

#include "kernelhost/supervisor/request.h"

/* Each ends the request, and after a failure those queued behind it that it should stop. */
void running_cell_finish(struct request *request);
void running_cell_fail(struct request *request, const struct stop_reason *reason);

/* Ends one that was held in STAGE_UNDOING. */
void running_cell_undone(struct request *request, enum state state);

/* Ends it with a reply that has its verdict already. */
void running_cell_end(struct request *request, struct message *reply);

/* Appends the beginning of its code, redacted, as a JSON string. */
void cell_add_code(struct buffer *out, const struct request *request);
