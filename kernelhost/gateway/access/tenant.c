#include "kernelhost/gateway/access/tenant.h"

#include <inttypes.h>
#include <search.h>

#include "base/clock.h"
#include "base/error_cause.h"
#include "base/units.h"

#define LEAST_MEMORY (16 * MIB) /* that a session can ask for */

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct tenant *)a)->name, ((const struct tenant *)b)->name);
}

struct tenants *tenants_new(const struct settings *settings, struct thread_pool *workers)
{
    struct tenants *tenants = xcalloc(1, sizeof *tenants);
    tenants->settings = settings;
    tenants->workers = workers;
    tenants->overall.allowed = settings->overall;
    STAILQ_INIT(&tenants->all);
    return tenants;
}

static void tenant_free(void *argument)
{
    struct tenant *tenant = argument;
    free(tenant->name);
    free(tenant->sessions);
    free(tenant);
}

void tenants_free(struct tenants **variable)
{
    AUTO_FREE struct tenants *tenants = TAKE(*variable);
    if (tenants)
        tdestroy(tenants->by_name, tenant_free);
}

static struct tenant_limits tenant_limits_of(const struct settings *settings, const char *name)
{
    struct tenant_limits fallback = {0};
    for (size_t i = 0; i < settings->tenant_count; i++) {
        if (same(settings->tenants[i].name, name))
            return settings->tenants[i].allowed;
        if (same(settings->tenants[i].name, "*"))
            fallback = settings->tenants[i].allowed;
    }
    return fallback;
}

struct tenant *tenants_get(struct tenants *tenants, const char *name)
{
    struct tenant **found =
        tfind(&(struct tenant){.name = (char *)name}, &tenants->by_name, by_name);
    if (found)
        return *found;
    struct tenant *tenant = xcalloc(1, sizeof *tenant);
    tenant->name = xstrdup(name);
    tenant->usage.allowed = tenant_limits_of(tenants->settings, name);
    tenant->overall = &tenants->overall;
    share_init(&tenant->share, tenants->workers);
    for (size_t i = 0; i < WRITE_QUEUES; i++)
        job_queue_init(&tenant->writes[i], tenants->workers, JOB_SHORT, 1);
    TAILQ_INIT(&tenant->finished);
    STAILQ_INSERT_TAIL(&tenants->all, tenant, next);
    if (!tsearch(tenant, &tenants->by_name, by_name))
        abort();
    return tenant;
}

static int has_disk(const struct tenant_usage *usage, const char *who, uint64_t more,
                    struct error *err)
{
    uint64_t most = usage->allowed.disk;
    if (!most || (usage->disk < most && more <= most - usage->disk))
        return 0;
    return error_because(err, EDQUOT,
                         "%s has used %s of its %s of disk; delete some sessions or files", who,
                         size_text(usage->disk).text, size_text(most).text);
}

int tenant_has_disk(const struct tenant *tenant, uint64_t more, struct error *err)
{
    if (has_disk(&tenant->usage, "this tenant", more, err) < 0)
        return -1;
    return has_disk(tenant->overall, "the server", more, err);
}

void tenant_recharge_disk(struct tenant *tenant, uint64_t before, uint64_t now)
{
    tenant->usage.disk += now - before;
    tenant->overall->disk += now - before;
}

static int has_room(const struct tenant_usage *usage, const char *who, uint64_t memory,
                    struct error *err)
{
    const struct tenant_limits *most = &usage->allowed;
    if (most->sessions && usage->sessions >= most->sessions)
        return error_because(err, EAGAIN,
                             "%s is at its limit of running sessions (%" PRIu64
                             "); delete one or try again later",
                             who, most->sessions);
    if (most->memory && (memory == 0 || memory > most->memory))
        return error_usage(err,
                           "%s has %s of memory for all its sessions; "
                           "ask for a session with a memory limit within that",
                           who, size_text(most->memory).text);
    if (most->memory && usage->memory + memory > most->memory)
        return error_because(err, EAGAIN,
                             "%s has given out %s of its %s of memory, and this session needs %s; "
                             "delete one, ask for less or try again later",
                             who, size_text(usage->memory).text, size_text(most->memory).text,
                             size_text(memory).text);
    return has_disk(usage, who, 0, err);
}

int tenant_has_room(const struct tenant *tenant, uint64_t memory, struct error *err)
{
    if (has_room(&tenant->usage, "this tenant", memory, err) < 0)
        return -1;
    return has_room(tenant->overall, "the server", memory, err);
}

bool tenant_is_full(const struct tenant *tenant, uint64_t memory)
{
    struct error full;
    return has_room(&tenant->usage, "", memory, &full) < 0;
}

int tenants_have_room(const struct tenants *tenants, struct error *err)
{
    return has_room(&tenants->overall, "the server", LEAST_MEMORY, err);
}

void tenant_charge(struct tenant *tenant, uint64_t memory)
{
    tenant->usage.sessions++;
    tenant->usage.memory += memory;
    tenant->overall->sessions++;
    tenant->overall->memory += memory;
}

void tenant_refund(struct tenant *tenant, uint64_t memory)
{
    tenant->usage.sessions--;
    tenant->usage.memory -= memory;
    tenant->overall->sessions--;
    tenant->overall->memory -= memory;
}

/* A bucket that holds one second's worth of requests. */
static double wait_for_credit(struct tenant_usage *usage)
{
    double rate = usage->allowed.rate;
    if (rate == 0)
        return 0;
    double now = clock_now(), full = MAX(rate, 1);
    double credit = usage->credited > 0 ? usage->credit + (now - usage->credited) * rate : full;
    usage->credit = MIN(credit, full);
    usage->credited = now;
    return MAX(1 - usage->credit, 0) / rate;
}

double tenant_spend_request(struct tenant *tenant)
{
    double own = wait_for_credit(&tenant->usage), shared = wait_for_credit(tenant->overall);
    if (own > 0 || shared > 0)
        return MAX(own, shared);
    tenant->usage.credit--;
    tenant->overall->credit--;
    return 0;
}
