/*
 * A cell's messages, boiled down to what suits a model: bounded, without colour codes, and strict
 * JSON whatever the kernel sent. No I/O.
 */
#pragma once

#include "protocol/message.h"

#define RESULT_MAX_TEXT (64 * KIB)  /* of stdout, of stderr and of each text/plain */
#define RESULT_MAX_ERROR (16 * KIB) /* of the message and of the traceback */
#define RESULT_MAX_BUNDLES 64
#define RESULT_MAX_DATA (16 * MIB) /* of all bundles */

/* Text of which the start and the end are kept. */
struct excerpt {
    struct buffer head, tail;
    uint64_t size;
};

struct bundle {
    char *display_id; /* or NULL */
    struct buffer data;
};

/* Starts zeroed. */
struct result {
    struct excerpt out, err;
    struct bundle *bundles;
    size_t bundle_count, bundle_size;
    struct message *error;
    bool clear_first, truncated;
    struct buffer line; /* of stderr, which a progress bar may yet draw again */
    bool returned;      /* it has met a carriage return */

    /* The caller's to set. */
    bool with_value;
    bool short_of_memory; /* so only small bundles are kept */
};

void result_add(struct result *result, struct message *output);

/* Appends the whole object. `reply` is the execute_reply, or NULL if the session ended without. */
void result_write(struct buffer *out, struct result *result, const struct message *reply);
void result_free(struct result *result);

/* One output by itself, by the same rules. Returns the name of its event. */
const char *result_write_event(struct buffer *out, const struct message *output);
