#include "kernelhost/session/journal_record.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/json_view.h"
#include "kernelhost/session/journal.h"
#include "protocol/frame.h"

#define MAGIC_SIZE (sizeof JOURNAL_MAGIC - 1)
#define MAGIC_STEM "kernelhost journal "

/* The checksum is this tag, and then the start of the SHA-256 of all before it in the frame. */
#define SUM_TAG "\0sum"
#define TAG_SIZE (sizeof SUM_TAG - 1)
#define SUM_SIZE 8

#define SEARCH_STEP (64 * KIB)

void journal_record_encode(struct buffer *out, const struct message *message)
{
    static const char BLANK[TAG_SIZE + SUM_SIZE] = SUM_TAG;
    struct bytes parts[PART_BUFFERS + 1] = {[PART_BUFFERS] = {BLANK, sizeof BLANK}};
    memcpy(parts, message->parts, PART_BUFFERS * sizeof *parts);
    size_t start = out->size;
    frame_encode_parts(out, message->channel, parts, COUNT_OF(parts));
    unsigned char sum[DIGEST_SIZE];
    digest_raw((struct bytes){out->data + start, out->size - start - SUM_SIZE}, sum);
    memcpy(out->data + out->size - SUM_SIZE, sum, SUM_SIZE);
}

static struct message *gap_message(const char *reason, uint64_t next)
{
    return message_makef(CHANNEL_HOST, JOURNAL_GAP, "", NULL,
                         "{\"reason\":\"%s\",\"next\":%" PRIu64 "}", reason, next);
}

void journal_record_encode_trimmed(struct buffer *out, uint64_t next)
{
    AUTO_MESSAGE struct message *gap = gap_message("trimmed", next);
    journal_record_encode(out, gap);
}

static struct message *decode(struct bytes frame)
{
    struct error ignored;
    AUTO_MESSAGE struct message *message = frame_decode(frame, &ignored);
    struct bytes last = message ? message->parts[message->count - 1] : NO_BYTES;
    if (last.size != TAG_SIZE + SUM_SIZE || memcmp(last.data, SUM_TAG, TAG_SIZE) != 0)
        return TAKE(message);
    unsigned char sum[DIGEST_SIZE];
    digest_raw(bytes_first(frame, frame.size - SUM_SIZE), sum);
    message->count--;
    message->size -= last.size;
    return memcmp(last.data + TAG_SIZE, sum, SUM_SIZE) == 0 ? TAKE(message) : NULL;
}

/* Replaces the buffer's content by up to `size` bytes. */
static int read_at(const struct journal_cursor *cursor, uint64_t offset, size_t size,
                   struct buffer *out, struct error *err)
{
    size = MIN(size, cursor->size - MIN(offset, cursor->size));
    buffer_truncate(out, 0);
    ssize_t got =
        TEMP_FAILURE_RETRY(pread(cursor->fd, buffer_reserve(out, size), size, (off_t)offset));
    if (got < 0)
        return error_system(err, "cannot read the journal");
    buffer_commit(out, (size_t)got);
    return 0;
}

/*
 * `*message` stays NULL unless a whole record is there. `*size` is what the frame claims, or 0 if
 * it is none.
 */
static int read_frame(const struct journal_cursor *cursor, uint64_t offset,
                      struct message **message, size_t *size, struct error *err)
{
    AUTO_BUFFER struct buffer frame = {0};
    struct error ignored;
    *size = FRAME_PREFIX;
    if (read_at(cursor, offset, FRAME_PREFIX, &frame, err) < 0)
        return -1;
    if (frame.size == FRAME_PREFIX && frame_measure(frame.data, size, &ignored) < 0)
        *size = 0;
    if (!*size || offset + *size > cursor->size)
        return 0;
    if (read_at(cursor, offset, *size, &frame, err) < 0)
        return -1;
    *message = decode(buffer_view(&frame));
    return 0;
}

/* Sets `next` to the first whole record after `start`, or to the end. JSON has no zero byte. */
static int search(struct journal_cursor *cursor, struct error *err)
{
    AUTO_BUFFER struct buffer block = {0};
    for (uint64_t base = cursor->start + 1; base < cursor->size; base += SEARCH_STEP) {
        off_t data = lseek(cursor->fd, (off_t)base, SEEK_DATA);
        if (data > (off_t)(base + FRAME_PREFIX))
            base = (uint64_t)data - FRAME_PREFIX;
        if (read_at(cursor, base, SEARCH_STEP + FRAME_PREFIX, &block, err) < 0)
            return -1;
        for (size_t i = 0; i + FRAME_PREFIX < block.size; i++) {
            AUTO_MESSAGE struct message *found = NULL;
            size_t size;
            if (frame_may_begin(block.data + i) &&
                read_frame(cursor, base + i, &found, &size, err) < 0)
                return -1;
            cursor->next = base + i;
            if (found)
                return 0;
        }
    }
    cursor->next = cursor->size;
    return 0;
}

/* Passes over a magic that is whole. One that is not is damage like any other, or is torn. */
static int skip_magic(struct journal_cursor *cursor, bool *torn, struct error *err)
{
    AUTO_BUFFER struct buffer magic = {0};
    if (read_at(cursor, 0, MAGIC_SIZE, &magic, err) < 0)
        return -1;
    bool matches = memcmp(magic.data, JOURNAL_MAGIC, magic.size) == 0;
    if (!matches && starts_with(magic.data, MAGIC_STEM) && magic.data[strlen(MAGIC_STEM)] > '1' &&
        magic.data[strlen(MAGIC_STEM)] <= '9')
        return error_set(err, "the journal was written by a newer kernelhost");
    *torn = matches && magic.size < MAGIC_SIZE;
    cursor->next = matches && !*torn ? MAGIC_SIZE : 0;
    return 0;
}

int journal_cursor_step(struct journal_cursor *cursor, struct error *err)
{
    message_release(&cursor->message);
    bool torn = false;
    if (cursor->next == 0 && skip_magic(cursor, &torn, err) < 0)
        return -1;
    cursor->kind = RECORD_END;
    cursor->start = cursor->next;
    if (torn || cursor->start >= cursor->size)
        return 0;
    size_t size;
    if (read_frame(cursor, cursor->start, &cursor->message, &size, err) < 0)
        return -1;
    if (cursor->message) {
        bool is_gap =
            cursor->message->channel == CHANNEL_HOST && message_is(cursor->message, JOURNAL_GAP);
        double skip = is_gap ? scan_number(message_field(cursor->message, "next"), 0) : 0;
        cursor->kind = is_gap ? RECORD_TRIMMED : RECORD_WHOLE;
        cursor->next += size;
        if (skip > (double)cursor->next)
            cursor->next = (uint64_t)MIN(skip, (double)cursor->size);
        return 0;
    }
    if (search(cursor, err) < 0)
        return -1;
    if (cursor->next < cursor->size || cursor->start + size <= cursor->size) {
        cursor->kind = RECORD_LOST;
        cursor->message = gap_message("lost", cursor->next);
    }
    return 0;
}

void journal_cursor_free(struct journal_cursor *cursor)
{
    message_release(&cursor->message);
}
