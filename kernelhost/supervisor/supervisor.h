/*
 * The supervisor: one unprivileged process for each session, outside the jail. It believes nothing
 * that the jail says, and sees to it that every request ends in one reply and then idle.
 *
 *     in    clients.c -> requests.c -> approval.c -> running_cell.c -> the jail
 *     out   jail_link.c -> requests.c -> running_cell.c -> output_limit.c -> publish.c -> clients.c
 *
 * lifecycle.c decides when jails come and go, and transitions.c carries that out. host_commands.c
 * and jail_notices.c are the host channel's two sides. This header is the state they share.
 */
#pragma once

#include <sys/queue.h>

#include "kernelhost/governance/redactor.h"
#include "kernelhost/session/config.h"
#include "kernelhost/session/journal.h"
#include "kernelhost/session/keeper_protocol.h"
#include "kernelhost/supervisor/lifecycle.h"
#include "kernelhost/supervisor/output_limit.h"
#include "protocol/link.h"

struct supervisor {
    const struct session_config *config;
    const struct profile *limits;
    struct event_base *loop;
    struct redactor *redactor;
    char *tenant, *name, *prepared; /* from `claim` */
    char *claimed_env;              /* a JSON object, or NULL */

    /* expiry.c */
    bool claimed;
    struct event *idle_timer, *lifetime_timer;
    double last_activity, born, lifetime;

    /* transitions.c */
    struct lifecycle life;
    struct event *deadline;
    bool disposable;
    int exit_status;
    char *pending_notice; /* what the next cell must be told about lost variables */
    bool pending_loss;

    /* keeper_link.c */
    struct process_list processes; /* as last counted */
    bool count_is_late;

    /* jail_link.c: the present jail and its kernel */
    const struct jail_handlers *jail_handlers;
    struct link *link;
    struct meter *meter;
    struct openings *openings;
    struct event *meter_event, *log_event;
    unsigned best_effort, meter_events;
    struct buffer log_tail;
    size_t logged;
    char *kernel_session, *kernel_info;
    struct strings subshells; /* their ids, as spelled */
    bool checkpoints, meter_busy;
    struct usage usage; /* as last read, which outlasts the jail */
    bool workspace_is_private, jail_is_full;
    uint64_t workspace_size; /* as last known, if it is private */
    double earlier_cpu;      /* of the jails before it */
    unsigned holds;          /* reasons not to read the link */

    /* clients.c */
    TAILQ_HEAD(, client) clients;
    size_t client_count;
    struct event *congestion_timer;

    /* requests.c, running_cell.c and stop_on_error.c */
    TAILQ_HEAD(, request) requests;
    size_t request_count, request_bytes;
    struct event *advance, *settle_timer;
    double last_arrival, settling_since;
    struct message_queue deferred; /* from the link, until a Run All has settled */
    bool frozen;
    double frozen_at;
    uint64_t execution_count;
    uint64_t failures;         /* in a row */
    struct output_limit stray; /* for output that belongs to no running cell */
    bool noticed;              /* the setup's notice has been shown */

    /* Each is private to the file of that name. */
    struct publisher *publisher;
    struct approvals *approvals;
    struct idempotency *idempotency;
    struct snapshots *snapshots; /* described in snapshot_job.h */

    struct journal *journal; /* NULL unless detached */
    uint64_t unrecorded;     /* messages that it could not take */
};

static inline bool supervisor_is_detached(const struct supervisor *s)
{
    return s->config->listener >= 0;
}

/* For a process that is one supervisor until it exits. All further work comes from `s->loop`. */
int supervisor_set_up(struct supervisor *s, const struct session_config *config, struct error *err);

/* Sets up and turns the loop. Returns the process's exit status. */
int supervisor_run(const struct session_config *config);
