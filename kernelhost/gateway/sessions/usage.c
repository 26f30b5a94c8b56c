/* What a session has used, kept from one supervisor to the next so that it can be billed. */
#include <fcntl.h>

#include "base/json_view.h"
#include "kernelhost/gateway/sessions/internal.h"
#include "kernelhost/session/folder.h"
#include "sandbox/workspace.h"

#define BLOCK 512 /* the unit of st_blocks */

static void advance_cpu(struct gateway_session *session, double seconds)
{
    if (!(seconds > session->cpu.seen))
        return;
    if (session->tenant && !session->cpu.inherited)
        session->tenant->counters.cpu_seconds += seconds - session->cpu.seen;
    session->cpu.seen = seconds;
}

void usage_charge_disk(struct gateway_session *session)
{
    const struct lasting_usage *usage = &session->record.usage;
    uint64_t now = session->deleted ? 0 : usage->disk + usage->stored;
    tenant_recharge_disk(session->tenant, session->disk_charged, now);
    session->disk_charged = now;
}

void usage_report(struct gateway_session *session, struct bytes usage)
{
    advance_cpu(session, scan_number(scan_get(usage, "cpu_seconds"), 0));
    session->cpu.inherited = false;
    double disk = scan_number(scan_get(usage, "disk"), -1);
    if (session->tenant && disk >= 0 && disk < (double)INT64_MAX) {
        session->record.usage.disk = (uint64_t)disk;
        usage_charge_disk(session);
    }
}

/* A cell's own figure is all that is known of a supervisor that is killed before it is asked. */
void usage_begin_cell(struct gateway_session *session)
{
    session->cpu.before_cell = session->cpu.seen;
}

void usage_end_cell(struct gateway_session *session, struct bytes verdict)
{
    double cell = scan_number(scan_get(scan_get(verdict, "usage"), "cpu_ms"), 0) / 1e3;
    advance_cpu(session, session->cpu.before_cell + cell);
    usage_refresh(session);
}

struct measuring {
    struct gateway_session *session;
    void (*done)(void *context);
    void *context;

    /* The thread's. */
    struct workspace_place place;
    bool with_workspace; /* else the supervisor measures that */
    uint64_t disk, stored;
};

static bool add_up(void *sum, UNUSED const char *path, const struct stat *status)
{
    uint64_t sharers = S_ISREG(status->st_mode) ? MAX(status->st_nlink, 1) : 1;
    *(uint64_t *)sum += (uint64_t)status->st_blocks * BLOCK / sharers;
    return true;
}

static uint64_t size_of(const struct workspace_place *place, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", place->id.text, name);
    AUTO_CLOSE int fd =
        openat(place->sessions, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    struct error err;
    uint64_t sum = 0;
    if (fd < 0 || fstat(fd, &status) < 0)
        return 0;
    if (S_ISDIR(status.st_mode))
        workspace_walk(fd, add_up, &sum, &err);
    else
        add_up(&sum, name, &status);
    return sum;
}

static void measure(void *job)
{
    struct measuring *measuring = job;
    const struct workspace_place *place = &measuring->place;
    measuring->stored = size_of(place, SESSION_JOURNAL) + size_of(place, SESSION_SNAPSHOTS);
    if (measuring->with_workspace)
        measuring->disk = size_of(place, SESSION_WORKSPACE);
}

static void on_measured(void *job)
{
    AUTO_FREE struct measuring *measuring = job;
    struct lasting_usage *usage = &measuring->session->record.usage;
    usage->stored = measuring->stored;
    if (measuring->with_workspace)
        usage->disk = measuring->disk;
    usage_charge_disk(measuring->session);
    measuring->done(measuring->context);
    free(measuring->place.tenant_folder);
    session_release(&measuring->session);
}

static void start_measuring(struct gateway_session *session, bool with_workspace,
                            void (*done)(void *context), void *context)
{
    struct measuring *measuring = xmalloc(sizeof *measuring);
    *measuring = (struct measuring){session_retain(session), done, context,
                                    workspace_place_of(session), with_workspace};
    job_queue_add(&session->tenant->share.short_jobs, measure, on_measured, measuring);
}

void usage_measure(struct gateway_session *session, void (*done)(void *context), void *context)
{
    start_measuring(session, !session_is_running(session), done, context);
}

static void on_refreshed(void *context)
{
    ((struct gateway_session *)context)->refreshing = false;
}

void usage_refresh(struct gateway_session *session)
{
    const struct tenant *tenant = session->tenant;
    if (!tenant || session->refreshing ||
        !(tenant->usage.allowed.disk || tenant->overall->allowed.disk))
        return;
    session->refreshing = true;
    start_measuring(session, true, on_refreshed, session);
}

void usage_add_upload(struct gateway_session *session, uint64_t size, bool replaced)
{
    session->record.usage.disk += size;
    usage_charge_disk(session);
    if (replaced)
        usage_refresh(session);
}

static void save(void *session)
{
    session_save(session, NULL);
}

void usage_settle(struct gateway_session *session)
{
    session->record.usage.cpu_seconds += session->cpu.seen;
    session->cpu = (struct cpu_meter){0};
    start_measuring(session, true, save, session);
}
