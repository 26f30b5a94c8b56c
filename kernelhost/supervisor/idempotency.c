#include "kernelhost/supervisor/idempotency.h"

#include "base/digest.h"
#include "base/json_view.h"
#include "base/log.h"
#include "kernelhost/supervisor/clients.h"
#include "kernelhost/supervisor/publish.h"

#define MAX_KEYS 1024 /* the most recent */
#define LEAST_JOURNAL (16 * MIB)

struct memory {
    struct digest key, code;
    uint64_t offset;
};

struct idempotency {
    struct memory *ring;
    size_t count;
    bool had_cells; /* since the user last asked for a restart */
};

static struct digest digest_of_string(struct bytes value)
{
    AUTO_BUFFER struct buffer text = {0};
    scan_string(&text, value);
    return digest_of(buffer_view(&text));
}

static bool digests_equal(struct digest a, struct digest b)
{
    return same(a.text, b.text);
}

static void remember(struct idempotency *idempotency, const struct message *message,
                     uint64_t offset)
{
    struct bytes key = message_extra(message, "key");
    if (scan_type(key) != SCAN_STRING)
        return;
    struct memory *slot = idempotency->count < MAX_KEYS
                              ? APPEND(idempotency->ring, idempotency->count)
                              : &idempotency->ring[idempotency->count++ % MAX_KEYS];
    *slot = (struct memory){digest_of_string(key), digest_of_string(message_field(message, "code")),
                            offset};
}

static bool recall(void *context, struct message *message, uint64_t offset)
{
    struct supervisor *s = context;
    bool is_gap = message->channel == CHANNEL_HOST && message_is(message, JOURNAL_GAP);
    s->idempotency->had_cells |= is_gap;
    if (is_gap && scan_equals(message_field(message, "reason"), "lost"))
        log_warning(s->config->id,
                    "the journal is damaged or incomplete from byte %.0f to %.0f; the rest is kept",
                    (double)offset, scan_number(message_field(message, "next"), 0));
    if (message->channel == CHANNEL_IOPUB)
        return true;
    if (message_is(message, "execute_request"))
        remember(s->idempotency, message, offset);
    if (bytes_start_with(message->type, "execute_") || bytes_contain(message->type, "restore"))
        s->idempotency->had_cells = true;
    else if (message_is(message, "kernel_ended") &&
             scan_equals(message_field(message, "reason"), "restart"))
        s->idempotency->had_cells = scan_bool(message_field(message, "to_load"), false);
    return true;
}

/* As much again as the workspace may hold, and always room for a cell's whole output. */
static uint64_t journal_limit(const struct supervisor *s)
{
    const struct profile *limits = s->limits;
    if (!supervisor_is_detached(s) || !limits->quota.disk || !limits->max_output)
        return JOURNAL_MAX_OUTPUTS;
    return MIN(MAX(MAX(limits->quota.disk, 3 * limits->max_output), LEAST_JOURNAL),
               JOURNAL_MAX_OUTPUTS);
}

int idempotency_set_up(struct supervisor *s, struct error *err)
{
    s->idempotency = xcalloc(1, sizeof *s->idempotency);
    if (s->config->journal < 0)
        return 0;
    if (!(s->journal = journal_open(s->config->journal, journal_limit(s), recall, s, err)))
        return -1;
    if (s->idempotency->had_cells) {
        s->pending_notice =
            xstrdup("This is a fresh kernel: the last one has ended and its variables are "
                    "lost. The files are still here.");
        s->pending_loss = true;
    }
    return 0;
}

int idempotency_record(struct request *request, bool will_run, struct error *err)
{
    struct supervisor *s = request->supervisor;
    if (!s->journal)
        return 0;
    publish_flush(s);
    journal_sign_in(s->journal);
    uint64_t offset = journal_end(s->journal);
    if (publish_record_request(request, will_run, err) < 0)
        return -1;
    if (!request->off_record && !request->repeat && requests_key(request).data) {
        AUTO_MESSAGE struct message *redacted = redactor_message(s->redactor, request->message);
        remember(s->idempotency, redacted, offset);
    }
    return 0;
}

struct replay {
    struct request *request;
    bool sends; /* else it only looks */
    bool has_gap;
    struct message *original, *reply;
};

static void replay_free(struct replay *replay)
{
    message_release(&replay->original);
    message_release(&replay->reply);
}

static bool replay_one(void *context, struct message *message, UNUSED uint64_t offset)
{
    struct replay *replay = context;
    replay->has_gap = message->channel == CHANNEL_HOST && message_is(message, JOURNAL_GAP);
    if (!replay->original)
        replay->original = message_retain(message);
    else if (!bytes_equal(message->parent_id, replay->original->id))
        return !replay->has_gap;
    else if (message->channel != CHANNEL_IOPUB || replay->sends) {
        AUTO_MESSAGE struct message *again =
            message_with(message, PART_PARENT, replay->request->message->parts[PART_HEADER]);
        if (message->channel == CHANNEL_IOPUB)
            client_send(replay->request->client, NO_BYTES, again);
        else
            replay->reply = TAKE(again);
    }
    return !replay->has_gap && !replay->reply;
}

/* All of the first result, or nothing. */
static struct message *replay_from(struct request *request, uint64_t offset,
                                   struct stop_reason *refusal)
{
    int journal = journal_fd(request->supervisor->journal);
    AUTO(replay_free) struct replay look = {request};
    AUTO(replay_free) struct replay send = {request, true};
    struct error err;
    if (journal_read(journal, offset, replay_one, &look, &err) < 0 || look.has_gap ||
        (look.reply && message_extra(look.reply, "unrecorded").data)) {
        refusal->cause = CAUSE_CONFLICT;
        error_set(&refusal->detail, "A cell with that idempotency key has run before, and is not "
                                    "run again, but its result is no longer kept.");
        return NULL;
    }
    publish_status(request, "busy");
    request->busy = true;
    *refusal = (struct stop_reason){CAUSE_STOP, STATE_LOST};
    journal_read(journal, offset, replay_one, &send, &refusal->detail);
    return TAKE(send.reply);
}

static const struct memory *find(const struct idempotency *idempotency, struct bytes key)
{
    struct digest wanted = digest_of_string(key);
    for (size_t i = 0; i < MIN(idempotency->count, MAX_KEYS); i++)
        if (digests_equal(idempotency->ring[i].key, wanted))
            return &idempotency->ring[i];
    return NULL;
}

struct request *idempotency_original(struct request *request)
{
    struct bytes key = requests_key(request);
    struct request *first = TAILQ_FIRST(&request->supervisor->requests);
    while (first != request && !(key.data && bytes_equal(requests_key(first), key)))
        first = TAILQ_NEXT(first, entry);
    return first;
}

bool idempotency_replay(struct request *request, struct message **reply,
                        struct stop_reason *refusal)
{
    struct supervisor *s = request->supervisor;
    if (!s->journal || request->stage != STAGE_WAITING)
        return false;
    struct bytes key = requests_key(request);
    const struct memory *memory = key.data ? find(s->idempotency, key) : NULL;
    if (!memory)
        return false;
    request->repeat = true;
    AUTO_MESSAGE struct message *redacted = redactor_message(s->redactor, request->message);
    if (!digests_equal(memory->code, digest_of_string(message_field(redacted, "code")))) {
        refusal->cause = CAUSE_CONFLICT;
        error_set(&refusal->detail, "That idempotency key was used before, with other code.");
        return true;
    }
    if (idempotency_original(request) != request)
        return false;
    *reply = replay_from(request, memory->offset, refusal);
    return true;
}
