/* The end of a session: first its record, then its jail, then its folder. */
#include <unistd.h>

#include "base/log.h"
#include "kernelhost/gateway/sessions/session.h"
#include "kernelhost/state/directory.h"
#include "sandbox/workspace.h"

struct erasure {
    struct gateway_session *session;
    int sessions;
    struct uuid id;
    void (*done)(void *context);
    void *context;
};

static void remove_folder(void *job)
{
    const struct erasure *erasure = job;
    struct error err;
    if (workspace_remove(erasure->sessions, erasure->id.text, &err) < 0 && err.number != ENOENT)
        log_error(erasure->id.text, "%s; the next start will try again", err.text);
}

static void on_removed(void *job)
{
    AUTO_FREE struct erasure *erasure = job;
    if (erasure->done)
        erasure->done(erasure->context);
    session_release(&erasure->session);
}

static void on_changed(struct gateway_session *session, void *erasure)
{
    if (!session->link)
        thread_pool_run(session->gateway->workers, remove_folder, on_removed, erasure);
}

void session_erase(struct gateway_session *session, void (*done)(void *context), void *context)
{
    struct erasure *erasure = xmalloc(sizeof *erasure);
    *erasure = (struct erasure){session, session->gateway->state->sessions, session->record.id,
                                done, context};

    /* After a crash, a folder with no record is erased too. */
    AUTO_FREE char *record = xasprintf("%s/" RECORD_FILE, erasure->id.text);
    unlinkat(erasure->sessions, record, 0);
    session->deleted = true;
    session->changed = on_changed;
    session->changed_context = erasure;
    session_stop(session);
    on_changed(session, erasure);
}
