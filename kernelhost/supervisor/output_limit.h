/*
 * --max-output for one cell. The head passes as it comes. After it only the newest output is held,
 * to be shown at the end behind a notice of how much was cut. Statuses and comm messages always
 * pass, and so does the last error. No I/O.
 */
#pragma once

#include "protocol/message.h"

struct output_limit {
    uint64_t limit; /* 0 for none */
    message_sink *emit;
    void *owner;

    uint64_t passed, held, cut;
    bool overflowing, warned;
    struct message_queue tail;
    struct message *error;
    struct message *last; /* whose parent the notices get */
};

struct output_limit output_limit_new(uint64_t limit, message_sink *emit, void *owner);

/* Emits the iopub message now, later, in part or never. */
void output_limit_add(struct output_limit *output_limit, struct message *message);

/* Emits what is held. `cut` keeps its total, and the head stays spent. */
void output_limit_flush(struct output_limit *output_limit);

/*
 * An error or a reply must arrive, but not at any size. Returns it, or for one past the limit the
 * start of its value; the caller releases the result.
 */
struct message *output_limit_shorten(struct output_limit *output_limit, struct message *message);
