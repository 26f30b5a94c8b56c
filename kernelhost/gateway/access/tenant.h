/* Tenants: what each may use, what it is using and what it has used. */
#pragma once

#include <sys/queue.h>

#include "kernelhost/gateway/access/counters.h"
#include "kernelhost/gateway/http/share.h"
#include "kernelhost/state/settings.h"

#define WRITE_QUEUES 4

/* Use set against its limits. */
struct tenant_usage {
    struct tenant_limits allowed;
    uint64_t sessions, memory, disk;
    double credit, credited; /* requests that may come at once, and as of when */
};

struct tenant {
    char *name;
    struct tenant_usage usage;
    struct tenant_usage *overall;
    struct share share;

    /* Kept by kernelhost/gateway/sessions/. */
    struct gateway_session **sessions; /* running or ended, oldest first */
    size_t session_count;
    size_t record_weight;                   /* the memory that their records take */
    struct job_queue writes[WRITE_QUEUES];  /* each in order */
    TAILQ_HEAD(, named_execution) finished; /* oldest first */
    size_t finished_weight;

    struct counters counters;
    STAILQ_ENTRY(tenant) next;
};

struct tenants {
    const struct settings *settings;
    struct thread_pool *workers;
    struct tenant_usage overall;
    STAILQ_HEAD(, tenant) all;
    void *by_name;
    struct counters strangers; /* requests with no token */
};

struct tenants *tenants_new(const struct settings *settings, struct thread_pool *workers);
void tenants_free(struct tenants **tenants);

/* Made on first use and never dropped. Only stored tokens and records supply names. */
struct tenant *tenants_get(struct tenants *tenants, const char *name);

/* Whether one more session with this memory limit may run; if not, EAGAIN. */
int tenant_has_room(const struct tenant *tenant, uint64_t memory, struct error *err);
bool tenant_is_full(const struct tenant *tenant, uint64_t memory); /* whatever the server has */
void tenant_charge(struct tenant *tenant, uint64_t memory);
void tenant_refund(struct tenant *tenant, uint64_t memory);

/* Whether its sessions may store so much more; if not, EDQUOT. */
int tenant_has_disk(const struct tenant *tenant, uint64_t more, struct error *err);
void tenant_recharge_disk(struct tenant *tenant, uint64_t before, uint64_t now);

/* Whether the server as a whole could take even the smallest session. */
int tenants_have_room(const struct tenants *tenants, struct error *err);

/* Counts a request against the rate. Returns 0, or the seconds until one would be let in. */
double tenant_spend_request(struct tenant *tenant);
