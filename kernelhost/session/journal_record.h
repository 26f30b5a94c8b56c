/* The bytes of journal.h: making a record, and finding the next one in a file that may be damaged.
 */
#pragma once

#include "protocol/message.h"

enum record_kind {
    RECORD_END, /* of the file, or at a torn frame */
    RECORD_WHOLE,
    RECORD_TRIMMED,
    RECORD_LOST,
};

/* Set the first three, and step. */
struct journal_cursor {
    int fd;
    uint64_t size; /* of the file when the reading began */
    uint64_t next;

    enum record_kind kind;
    uint64_t start;
    struct message *message; /* NULL at the end */
};

int journal_cursor_step(struct journal_cursor *cursor, struct error *err);
void journal_cursor_free(struct journal_cursor *cursor);

/* Appends a message without its buffers. */
void journal_record_encode(struct buffer *out, const struct message *message);

/* Appends the record that stands for all up to the offset `next`. */
void journal_record_encode_trimmed(struct buffer *out, uint64_t next);
