#include "kernelhost/gateway/sessions/file_work.h"

#include "base/file.h"
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/snapshots/store.h"
#include "kernelhost/state/directory.h"

struct file_work {
    struct gateway_session *session;
    job_step *work, *done;
    void *job;
    struct error *refusal;

    /* The thread's. */
    int sessions;
    char *mark;
    bool must_wait;
};

static void work_unless_marked(void *argument)
{
    struct file_work *w = argument;
    if (!(w->must_wait = file_exists(w->sessions, w->mark)))
        w->work(w->job);
}

static void on_settled(void *argument, UNUSED const struct message *reply, const struct error *err)
{
    AUTO_FREE struct file_work *w = argument;
    if (err) {
        *w->refusal = *err;
        error_wrap(w->refusal, "a restore of the files is yet to be finished");
    }
    job_queue_add(&w->session->tenant->share.short_jobs, err ? NULL : w->work, w->done, w->job);
}

static void on_worked(void *argument)
{
    struct file_work *w = argument;
    struct error err;
    free(w->mark);
    if (!w->must_wait) {
        w->done(w->job);
        free(w);
    } else if (session_ask(w->session, CHANNEL_HOST, "settle", BYTES("{}"), on_settled, w, &err) <
               0) {
        on_settled(w, NULL, &err);
    }
}

void file_work_start(struct gateway_session *session, job_step *work, job_step *done, void *job,
                     struct error *refusal)
{
    struct file_work *w = xmalloc(sizeof *w);
    *w = (struct file_work){session, work, done, job, refusal, session->gateway->state->sessions};
    w->mark = xasprintf("%s/" SESSION_SNAPSHOTS "/" STORE_RESTORING, session->record.id.text);
    job_queue_add(&session->tenant->share.short_jobs, work_unless_marked, on_worked, w);
}
