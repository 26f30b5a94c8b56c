#include "kernelhost/supervisor/idempotency.h"

#include "base/digest.h"
#include "base/json_view.h"
#include "kernelhost/supervisor/clients.h"
#include "kernelhost/supervisor/publish.h"

#define MAX_KEYS 1024 /* the most recent */

struct memory {
    struct digest key, code;
    uint64_t offset;
};

struct idempotency {
    struct memory *ring;
    size_t count;
    bool had_cells;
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

static bool remember(void *context, struct message *message, uint64_t offset)
{
    struct idempotency *idempotency = context;
    if (!message_is(message, "execute_request") || message->channel == CHANNEL_IOPUB)
        return true;
    idempotency->had_cells = true;
    struct bytes key = message_extra(message, "key");
    if (scan_type(key) != SCAN_STRING)
        return true;
    struct memory *slot = idempotency->count < MAX_KEYS
                              ? APPEND(idempotency->ring, idempotency->count)
                              : &idempotency->ring[idempotency->count++ % MAX_KEYS];
    *slot = (struct memory){digest_of_string(key), digest_of_string(message_field(message, "code")),
                            offset};
    return true;
}

int idempotency_set_up(struct supervisor *s, struct error *err)
{
    s->idempotency = xcalloc(1, sizeof *s->idempotency);
    if (s->config->journal < 0)
        return 0;
    if (!(s->journal = journal_open(s->config->journal, remember, s->idempotency, err)))
        return -1;
    if (s->idempotency->had_cells) {
        s->pending_notice =
            xstrdup("This is a fresh kernel: the last one has ended and its variables are "
                    "lost. The files are still here.");
        s->pending_loss = true;
    }
    return 0;
}

void idempotency_record(struct request *request)
{
    struct supervisor *s = request->supervisor;
    if (!s->journal)
        return;
    publish_flush(s);
    uint64_t offset = journal_end(s->journal);
    AUTO_MESSAGE struct message *redacted = redactor_message(s->redactor, request->message);
    publish_record(s, redacted);
    if (journal_end(s->journal) > offset && !request->repeat)
        remember(s->idempotency, redacted, offset);
}

struct replay {
    struct request *request;
    struct message *original, *reply;
};

static bool replay_one(void *context, struct message *message, UNUSED uint64_t offset)
{
    struct replay *replay = context;
    if (!replay->original) {
        replay->original = message_retain(message);
        return true;
    }
    if (!bytes_equal(message->parent_id, replay->original->id))
        return true;
    AUTO_MESSAGE struct message *again =
        message_with(message, PART_PARENT, replay->request->message->parts[PART_HEADER]);
    if (message->channel == CHANNEL_IOPUB)
        client_send(replay->request->client, NO_BYTES, again);
    else
        replay->reply = TAKE(again);
    return !replay->reply;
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
    struct bytes key = message_extra(request->message, "key");
    struct request *first = TAILQ_FIRST(&request->supervisor->requests);
    while (first != request &&
           !(key.data && bytes_equal(message_extra(first->message, "key"), key)))
        first = TAILQ_NEXT(first, entry);
    return first;
}

bool idempotency_replay(struct request *request, struct message **reply,
                        struct stop_reason *refusal)
{
    struct supervisor *s = request->supervisor;
    if (!s->journal || request->stage != STAGE_WAITING)
        return false;
    struct bytes key = message_extra(request->message, "key");
    const struct memory *memory = scan_type(key) == SCAN_STRING ? find(s->idempotency, key) : NULL;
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

    publish_status(request, "busy");
    request->busy = true;
    struct replay replay = {request};
    *refusal = (struct stop_reason){CAUSE_STOP, STATE_LOST};
    journal_read(journal_fd(s->journal), memory->offset, replay_one, &replay, &refusal->detail);
    message_release(&replay.original);
    *reply = replay.reply;
    return true;
}
