/*
 * The supervisor: one unprivileged process for each session, outside the jail. It believes nothing
 * that the jail says, and sees to it that every request ends in one reply and then idle.
 *
 *     clients.c -> requests.c -> approval.c -> running_cell.c -> the link -> requests.c ->
 * running_cell.c
 *                                                      -> output_limit.c -> publish.c -> clients.c
 *
 * lifecycle.c is the state machine around all that, and host_commands.c the host channel. This
 * header is the state they share.
 */
#pragma once

#include <sys/queue.h>

#include "kernelhost/governance/redactor.h"
#include "kernelhost/session/config.h"
#include "kernelhost/session/journal.h"
#include "kernelhost/session/keeper_protocol.h"
#include "kernelhost/supervisor/output_limit.h"
#include "kernelhost/supervisor/verdict.h"
#include "protocol/link.h"

enum phase {
    PHASE_STARTING, /* the keeper is building a jail, or the kernel is not ready yet */
    PHASE_RUNNING,
    PHASE_LEAVING, /* the kernel was asked to exit, or to fall back to its rescue point */
    PHASE_KILLING, /* the keeper is removing the jail */
    PHASE_DOWN,    /* the next request starts a jail */
};

struct supervisor {
    const struct session_config *config;
    const struct profile *limits;
    struct event_base *loop;
    struct redactor *redactor;
    char *tenant, *name; /* from `claim` */
    char *claimed_env;   /* a JSON object, or NULL */

    /* lifecycle.c */
    int keeper;
    enum phase phase;
    struct stop_reason reason; /* why the jail is going, or went */
    bool was_ready, exiting, frozen, claimed, disposable;
    int exit_status;
    struct event *deadline, *idle_timer, *lifetime_timer;
    double last_activity, born, frozen_at;
    double lifetime;
    char *pending_notice; /* what the next cell must be told about lost variables */
    bool pending_loss;

    /* jail_link.c: the present jail and its kernel */
    struct link *link;
    struct meter *meter;
    struct proxy *proxy;
    struct event *meter_event, *log_event;
    unsigned best_effort, meter_events;
    struct buffer log_tail;
    size_t logged;
    char *kernel_session, *kernel_info;
    struct strings subshells; /* their ids, as spelled */
    bool checkpoints, meter_busy;
    struct usage usage;            /* as last read, which outlasts the jail */
    struct message_queue deferred; /* read from the link, and waiting for the holds to lift */
    unsigned holds;                /* reasons not to read the link */

    /* clients.c */
    TAILQ_HEAD(, client) clients;
    size_t client_count;
    struct event *congestion_timer;

    /* requests.c, running_cell.c and stop_on_error.c */
    TAILQ_HEAD(, request) requests;
    size_t request_count, request_bytes;
    struct event *advance, *settle_timer;
    double last_arrival, settling_since;
    uint64_t execution_count;
    struct output_limit stray; /* for output that belongs to no running cell */
    bool noticed;              /* the setup's notice has been shown */

    /* Each is private to the file of that name. */
    struct publisher *publisher;
    struct approvals *approvals;
    struct idempotency *idempotency;

    struct journal *journal; /* NULL unless detached */
    uint64_t unrecorded;     /* messages that it could not take */
};

static inline bool supervisor_is_detached(const struct supervisor *s)
{
    return s->config->listener >= 0;
}

/* Returns the process's exit status. `keeper` is the socket to the keeper. */
int supervisor_run(const struct session_config *config, int keeper);
