#include "kernelhost/state/audit.h"

#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "kernelhost/state/session_record.h"
#include "kernelhost/state/token.h"

#define AUDIT_VERSION 1
#define MAX_EVENTS_A_SECOND 50
#define SYNC_PAUSE_NS 100000000 /* so that a busy server syncs many lines at once */

struct audit {
    int state, fd;
    bool failing;
    struct thread_pool *workers; /* or NULL */
    int syncing;                 /* a thread's own descriptor, or -1 */
    bool unsynced;
    struct rate_limit refusals;
};

static int open_file(int state)
{
    return openat(state, AUDIT_FILE, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

struct audit *audit_open(int state, struct error *err)
{
    int fd = open_file(state);
    if (fd < 0) {
        error_system(err, "cannot open " AUDIT_FILE " in the state directory");
        return NULL;
    }
    struct audit *audit = xmalloc(sizeof *audit);
    *audit = (struct audit){state, fd, .syncing = -1};
    return audit;
}

void audit_close(struct audit **variable)
{
    AUTO_FREE struct audit *audit = TAKE(*variable);
    if (!audit)
        return;
    audit->workers = NULL;
    audit_report_skipped(audit, &audit->refusals, NULL);
    if (audit->unsynced)
        fdatasync(audit->fd);
    close(audit->fd);
}

static void start_sync(struct audit *audit);

static void sync_file(void *argument)
{
    const struct audit *audit = argument;
    if (fdatasync(audit->syncing) < 0 && errno != EINVAL)
        log_error("audit", "cannot sync " AUDIT_FILE ": %s", strerror(errno));
    nanosleep(&(struct timespec){.tv_nsec = SYNC_PAUSE_NS}, NULL);
}

static void on_synced(void *argument)
{
    struct audit *audit = argument;
    close_fd(&audit->syncing);
    start_sync(audit);
}

static void start_sync(struct audit *audit)
{
    if (!audit->workers || !audit->unsynced || audit->syncing >= 0 ||
        (audit->syncing = fcntl(audit->fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return;
    audit->unsynced = false;
    thread_pool_run(audit->workers, sync_file, on_synced, audit);
}

void audit_sync_on(struct audit *audit, struct thread_pool *workers)
{
    audit->workers = workers;
}

/* A crash or a full disk, in this process or another, may have left half a line. */
static bool ends_in_mid_line(int fd)
{
    struct stat status;
    char last;
    return fstat(fd, &status) == 0 && status.st_size > 0 &&
           pread(fd, &last, 1, status.st_size - 1) == 1 && last != '\n';
}

void audit_reopen(struct audit *audit)
{
    int fd = open_file(audit->state);
    if (fd < 0) {
        log_error("audit", "cannot reopen " AUDIT_FILE ": %s", strerror(errno));
        return;
    }
    close(audit->fd);
    audit->fd = fd;
}

void audit_write(struct audit *audit, const char *event, const struct token *token,
                 const struct record *session, json_t *details)
{
    const char *tenant = token ? token->tenant : NULL;
    AUTO_JSON json_t *entry =
        json_pack("{si ss ss ss* ss* ss* ss*}", "version", AUDIT_VERSION, "time",
                  timestamp_of(clock_wall()).text, "event", event, "tenant",
                  session ? session->tenant : tenant, "token", token ? token->id : NULL, "session",
                  session ? session->name : NULL, "kernel_id", session ? session->id.text : NULL);
    json_object_update_new(entry, details);
    AUTO_BUFFER struct buffer line = {0};
    if (ends_in_mid_line(audit->fd))
        buffer_add_char(&line, '\n');
    tree_dump(&line, entry);
    buffer_add_char(&line, '\n');

    bool failed = file_write_fd(audit->fd, buffer_view(&line)) < 0;
    if (failed && !audit->failing)
        log_error("audit", "cannot write " AUDIT_FILE ", so events are lost: %s", strerror(errno));
    audit->failing = failed;
    audit->unsynced = true;
    start_sync(audit);
}

void audit_report_skipped(struct audit *audit, struct rate_limit *rate,
                          const struct record *session)
{
    if (rate->unlisted)
        audit_write(audit, "unlisted", NULL, session,
                    json_pack("{ss sI}", "kind", rate->event, "count", (json_int_t)rate->unlisted));
    rate->unlisted = 0;
}

bool audit_admits(struct audit *audit, struct rate_limit *rate, const char *event,
                  const struct record *session)
{
    if (clock_now() - rate->second >= 1) {
        audit_report_skipped(audit, rate, session);
        *rate = (struct rate_limit){event, clock_now()};
    }
    if (rate->count++ < MAX_EVENTS_A_SECOND)
        return true;
    rate->unlisted++;
    return false;
}

void audit_refusal(struct audit *audit, const struct token *token, json_t *details)
{
    if (audit_admits(audit, &audit->refusals, "refusal", NULL))
        audit_write(audit, "refusal", token, NULL, details);
    else
        json_decref(details);
}
