/*
 * A paused sandbox hibernates, which frees its place and its memory. A snapshot holds only the
 * variables and the workspace, so one that has more than that to lose is frozen instead.
 */
#include "kernelhost/gateway/dialects/e2b/e2b.h"
#include "kernelhost/gateway/sessions/snapshots.h"

/* Fails if there is a temporary file, or a process that is neither ours nor this script. */
#define HOLDS_NO_MORE                                                                              \
    "test -z \"$(find /tmp /var/tmp /dev/shm -type f -print -quit; "                               \
    "grep -sL kernelhost /proc/[0-9]*/cmdline)\""

struct pausing {
    struct gateway_session *sandbox; /* retained */
    struct request *request;         /* or NULL */
};

/* A kernel that is only starting refuses, and has nothing to stop. */
static int freeze(struct gateway_session *sandbox, bool frozen, struct error *err)
{
    struct bytes content = frozen ? BYTES("{\"frozen\":true}") : BYTES("{\"frozen\":false}");
    return session_is_running(sandbox)
               ? session_ask(sandbox, CHANNEL_HOST, "freeze", content, NULL, NULL, err)
               : 0;
}

static void conclude(void *context, UNUSED json_t *rested, UNUSED const struct error *refusal)
{
    AUTO_FREE struct pausing *pausing = context;
    struct error err;
    bool failed = sandbox_is_paused(pausing->sandbox) && freeze(pausing->sandbox, true, &err) < 0;
    if (pausing->request && failed)
        request_fail(pausing->request, &err);
    else if (pausing->request)
        request_reply_empty(pausing->request, 204);
    session_release(&pausing->sandbox);
}

static void rest(struct pausing *pausing, const struct error *objection, enum rest_terms terms)
{
    struct error err;
    if (objection || !sandbox_is_paused(pausing->sandbox) ||
        session_rest(pausing->sandbox, terms, conclude, pausing, &err) < 0)
        conclude(pausing, NULL, NULL);
}

static void on_inspected(void *pausing, UNUSED struct bytes output, const struct error *err)
{
    rest(pausing, err, REST_IF_WHOLE);
}

static void on_emptied(void *pausing, UNUSED const struct message *reply, const struct error *err)
{
    rest(pausing, err, REST_ANYWAY);
}

/* The note changes first, so that calls are refused rather than left waiting on a frozen jail. */
int sandbox_pause(struct sandboxes *all, struct gateway_session *sandbox, bool keep_memory,
                  struct request *request, struct error *err)
{
    if (sandbox_amend(all, sandbox, json_pack("{sb}", "paused", true), err) < 0)
        return -1;
    struct pausing *pausing = xmalloc(sizeof *pausing);
    *pausing = (struct pausing){session_retain(sandbox), request};
    struct error refusal;
    if (keep_memory && sandbox->state == SESSION_IDLE && !contexts_exist(sandbox))
        script_run(sandbox, HOLDS_NO_MORE, json_array(), on_inspected, pausing);
    else if (keep_memory || session_ask(sandbox, CHANNEL_HOST, "restart", BYTES("{}"), on_emptied,
                                        pausing, &refusal) < 0)
        conclude(pausing, NULL, NULL);
    return 0;
}

/* Nobody waits for the thaw: what follows comes after it on the link. */
int sandbox_resume(struct sandboxes *all, struct gateway_session *sandbox, struct error *err)
{
    bool frozen = session_is_running(sandbox);
    if (session_wake(sandbox, err) < 0 ||
        sandbox_amend(all, sandbox, json_pack("{sb}", "paused", false), err) < 0)
        return -1;
    return frozen ? freeze(sandbox, false, err) : 0;
}
