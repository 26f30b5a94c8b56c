/*
 * Some clients never pass a session back, so each of their calls starts one. A session counts as a
 * one-off until it is used a second time, and a tenant's one-offs may take a quarter of its places.
 * Past that the oldest is put to rest, and still answers to its name.
 */
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/dialects/mcp/call.h"

#define SHARE 4
#define MOST 64

struct one_off {
    TAILQ_ENTRY(one_off) peers;
    struct gateway_session *session; /* retained */
};

static void forget(struct one_offs *all, struct one_off *entry)
{
    TAILQ_REMOVE(all, entry, peers);
    session_release(&entry->session);
    free(entry);
}

void one_offs_add(struct one_offs *all, struct gateway_session *session)
{
    struct one_off *entry = xmalloc(sizeof *entry);
    entry->session = session_retain(session);
    TAILQ_INSERT_TAIL(all, entry, peers);
}

void one_offs_remove(struct one_offs *all, const struct gateway_session *session)
{
    for (struct one_off *each = TAILQ_FIRST(all), *next; each; each = next) {
        next = TAILQ_NEXT(each, peers);
        if (!session || each->session == session || !session_is_running(each->session))
            forget(all, each);
    }
}

static uint64_t places_in(const struct tenant_limits *allowed, uint64_t memory)
{
    uint64_t by_count = allowed->sessions ? allowed->sessions : UINT64_MAX;
    return allowed->memory && memory ? MIN(by_count, allowed->memory / memory) : by_count;
}

struct gateway_session *one_offs_surplus(struct one_offs *all, const struct token *token)
{
    struct gateway_session *oldest = NULL;
    uint64_t count = 0;
    const struct one_off *each;
    TAILQ_FOREACH (each, all, peers) {
        if (!session_is_running(each->session) ||
            !same(each->session->record.tenant, token->tenant))
            continue;
        count++;
        if (!oldest && each->session->state == SESSION_IDLE && !each->session->calls.count)
            oldest = each->session;
    }
    if (!oldest)
        return NULL;
    uint64_t memory = oldest->record.limits.quota.memory;
    uint64_t places = MIN(places_in(&oldest->tenant->usage.allowed, memory),
                          places_in(&oldest->tenant->overall->allowed, memory));
    return count >= MIN(places / SHARE, MOST) ? oldest : NULL;
}
