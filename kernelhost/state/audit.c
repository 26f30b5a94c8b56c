#include "kernelhost/state/audit.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "kernelhost/state/session_record.h"
#include "kernelhost/state/token.h"

#define AUDIT_VERSION 1
#define MAX_EVENTS_A_SECOND 50

struct audit {
    int state, fd;
    bool failing;
    struct rate_limit refusals;
};

static int open_file(int state)
{
    return openat(state, AUDIT_FILE, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

struct audit *audit_open(int state, struct error *err)
{
    int fd = open_file(state);
    if (fd < 0) {
        error_system(err, "cannot open " AUDIT_FILE " in the state directory");
        return NULL;
    }
    struct audit *audit = xmalloc(sizeof *audit);
    *audit = (struct audit){state, fd};
    return audit;
}

void audit_close(struct audit **variable)
{
    AUTO_FREE struct audit *audit = TAKE(*variable);
    if (!audit)
        return;
    audit_report_skipped(audit, &audit->refusals, NULL);
    close(audit->fd);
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
    tree_dump(&line, entry);
    buffer_add_char(&line, '\n');

    bool failed = file_write_fd(audit->fd, buffer_view(&line)) < 0;
    if (failed && !audit->failing)
        log_error("audit", "cannot write " AUDIT_FILE ", so events are lost: %s", strerror(errno));
    audit->failing = failed;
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
