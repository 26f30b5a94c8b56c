/* The audit log: one JSON object a line, appended to by the server and by commands. */
#pragma once

#include "base/json_tree.h"
#include "base/thread_pool.h"

#define AUDIT_FILE "audit.log"

struct audit;
struct record;
struct token;

/* `state` is the state directory, borrowed. */
struct audit *audit_open(int state, struct error *err);
void audit_close(struct audit **audit);

/* A line is written at once. It is synced by audit_close or, after this, right away on a thread. */
void audit_sync_on(struct audit *audit, struct thread_pool *workers);

/* For log rotation. */
void audit_reopen(struct audit *audit);

/* Takes `details`, an object. It, the token and the session may each be NULL. */
void audit_write(struct audit *audit, const char *event, const struct token *token,
                 const struct record *session, json_t *details);

/* Events that a stranger or a cell can cause at will are, past a rate, only counted. */
struct rate_limit {
    const char *event;
    double second; /* when the present count began */
    uint64_t count, unlisted;
};

/* Whether to write this one. A limit starts zeroed, and ends with audit_report_skipped. */
bool audit_admits(struct audit *audit, struct rate_limit *rate, const char *event,
                  const struct record *session);
void audit_report_skipped(struct audit *audit, struct rate_limit *rate,
                          const struct record *session);

void audit_refusal(struct audit *audit, const struct token *token, json_t *details);
