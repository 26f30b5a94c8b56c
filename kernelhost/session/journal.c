#include "kernelhost/session/journal.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "kernelhost/session/journal_record.h"

#define MAGIC_SIZE (sizeof JOURNAL_MAGIC - 1)
#define BLOCK (4 * KIB)

/* Zeros, which no frame begins with. */
#define HOLE_SIZE 32

#define AUTO_CURSOR AUTO(journal_cursor_free)

struct journal {
    int fd;
    uint64_t limit, end;
    uint64_t freed;   /* of that, by trimming */
    uint64_t thinned; /* no outputs worth trimming are left before this */
    bool ends_in_hole, signed_in;
};

static int measure(int fd, uint64_t *size, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_system(err, "cannot read the journal");
    *size = (uint64_t)status.st_size;
    return 0;
}

int journal_read(int fd, uint64_t offset, journal_visitor *visit, void *context, struct error *err)
{
    AUTO_CURSOR struct journal_cursor at = {fd, .next = offset};
    if (measure(fd, &at.size, err) < 0)
        return -1;
    do {
        if (journal_cursor_step(&at, err) < 0)
            return -1;
    } while (at.message && visit(context, at.message, at.start));
    return 0;
}

/* At least this much of a trimmed stretch is whole blocks, behind the record that stands for it. */
static uint64_t gain(uint64_t start, uint64_t stop)
{
    return stop - start - MIN(stop - start, 3 * BLOCK);
}

static int write_at(const struct journal *journal, uint64_t offset, struct bytes data)
{
    while (data.size) {
        ssize_t done = TEMP_FAILURE_RETRY(pwrite(journal->fd, data.data, data.size, (off_t)offset));
        if (done < 0)
            return -1;
        data = bytes_after(data, (size_t)done);
        offset += (uint64_t)done;
    }
    return 0;
}

/* `counted` is what earlier trimming within the stretch has already freed. */
static int punch(struct journal *journal, uint64_t start, uint64_t stop, uint64_t counted,
                 struct error *err)
{
    if (gain(start, stop) <= counted)
        return 0;
    AUTO_BUFFER struct buffer marker = {0};
    journal_record_encode_trimmed(&marker, stop);
    if (fallocate(journal->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)(start + marker.size), (off_t)(stop - start - marker.size)) < 0)
        return error_system(err, "the journal is full, and its oldest outputs cannot be removed");
    journal->freed += gain(start, stop) - counted;
    write_at(journal, start, buffer_view(&marker)); /* without it the stretch reads as lost */
    return 0;
}

/* What must go to leave an eighth of the limit free, so that trimming is rare. */
static uint64_t excess(const struct journal *journal)
{
    uint64_t kept = journal->end - journal->freed;
    return kept - MIN(kept, journal->limit - journal->limit / 8);
}

/* Moves on, unless that is the end or the newest half. */
static int step_if_old(const struct journal *journal, struct journal_cursor *at, struct error *err)
{
    if (journal_cursor_step(at, err) < 0)
        return -1;
    return at->message && at->start + journal->limit / 2 < journal->end;
}

static int trim_outputs(struct journal *journal, struct error *err)
{
    AUTO_CURSOR struct journal_cursor at = {journal->fd, journal->end, journal->thinned};
    for (uint64_t run = at.next; excess(journal); run = journal->thinned) {
        int old;
        while ((old = step_if_old(journal, &at, err)) > 0 && at.message->channel == CHANNEL_IOPUB &&
               gain(run, at.start) < excess(journal))
            continue;
        if (old < 0 || punch(journal, run, at.start, 0, err) < 0)
            return -1;
        bool stays = old && at.message->channel != CHANNEL_IOPUB;
        journal->thinned = at.next = stays ? at.next : at.start;
        if (!old)
            break;
    }
    return 0;
}

static int trim_oldest(struct journal *journal, struct error *err)
{
    AUTO_CURSOR struct journal_cursor at = {journal->fd, journal->end, MAGIC_SIZE};
    uint64_t counted = 0;
    int old;
    while ((old = step_if_old(journal, &at, err)) > 0 &&
           gain(MAGIC_SIZE, at.start) < counted + excess(journal))
        counted += at.kind == RECORD_TRIMMED ? gain(at.start, at.next) : 0;
    journal->thinned = MAX(journal->thinned, at.start);
    return old < 0 ? -1 : punch(journal, MAGIC_SIZE, at.start, counted, err);
}

static int make_room(struct journal *journal, struct error *err)
{
    if (journal->end - journal->freed <= journal->limit)
        return 0;
    if (trim_outputs(journal, err) < 0)
        return -1;
    return journal->end - journal->freed > journal->limit ? trim_oldest(journal, err) : 0;
}

static int recover(struct journal *journal, journal_visitor *visit, void *context,
                   struct error *err)
{
    AUTO_CURSOR struct journal_cursor at = {journal->fd};
    if (measure(journal->fd, &at.size, err) < 0)
        return -1;
    for (;;) {
        if (journal_cursor_step(&at, err) < 0)
            return -1;
        if (!at.message)
            break;
        journal->freed += at.kind == RECORD_TRIMMED ? gain(at.start, at.next) : 0;
        visit(context, at.message, at.start);
    }
    journal->end = at.start;
    if (journal->end < at.size && ftruncate(journal->fd, (off_t)journal->end) < 0)
        return error_system(err, "cannot cut a torn record off the journal");
    return 0;
}

struct journal *journal_open(int fd, uint64_t limit, journal_visitor *visit, void *context,
                             struct error *err)
{
    struct journal *journal = xmalloc(sizeof *journal);
    *journal = (struct journal){fd, limit, .thinned = MAGIC_SIZE};
    if (recover(journal, visit, context, err) < 0)
        journal_close(&journal);
    return journal;
}

void journal_close(struct journal **journal)
{
    if (*journal)
        close((*journal)->fd);
    free(TAKE(*journal));
}

uint64_t journal_end(const struct journal *journal)
{
    return MAX(journal->end, MAGIC_SIZE);
}

int journal_fd(const struct journal *journal)
{
    return journal->fd;
}

int journal_append(struct journal *journal, const struct message *message, bool durable,
                   struct error *err)
{
    if (make_room(journal, err) < 0)
        return -1;
    AUTO_BUFFER struct buffer record = {0};
    if (journal->end == 0)
        buffer_add_text(&record, JOURNAL_MAGIC);
    journal_record_encode(&record, message);
    if (write_at(journal, journal->end, buffer_view(&record)) < 0 ||
        (durable && fdatasync(journal->fd) < 0)) {
        error_system(err, "cannot write the journal");
        if (ftruncate(journal->fd, (off_t)journal->end) < 0)
            error_wrap(err, "a piece of a record may be left");
        return -1;
    }
    journal->end += record.size;
    journal->ends_in_hole = false;
    return 0;
}

/* If the file cannot even be lengthened, the next record leaves the hole behind it. */
int journal_admit_loss(struct journal *journal)
{
    if (!journal->ends_in_hole)
        journal->end += HOLE_SIZE;
    journal->ends_in_hole = true;
    return ftruncate(journal->fd, (off_t)journal->end);
}

static void sign(struct journal *journal, bool in)
{
    if (journal->signed_in == in)
        return;
    struct error ignored;
    AUTO_MESSAGE struct message *notice = message_makef(
        CHANNEL_HOST, JOURNAL_WRITER, "", NULL, in ? "{\"boot\":\"%s\"}" : "{}", clock_boot_id());
    if (journal_append(journal, notice, true, &ignored) == 0)
        journal->signed_in = in;
}

void journal_sign_in(struct journal *journal)
{
    sign(journal, true);
}

void journal_sign_out(struct journal *journal)
{
    sign(journal, false);
}
