#include "kernelhost/supervisor/approval.h"

#include <inttypes.h>

#include "base/json_view.h"
#include "kernelhost/governance/policy.h"
#include "kernelhost/supervisor/keeper_link.h"
#include "kernelhost/supervisor/running_cell.h"

#define MAX_HELD 16 /* the oldest gives way */

struct held {
    struct uuid approval;
    struct message *cell;
};

struct approvals {
    struct held held[MAX_HELD];
    size_t next;
};

struct approvals *approval_new(void)
{
    return xcalloc(1, sizeof(struct approvals));
}

bool approval_judges(const struct supervisor *s)
{
    return policy_applies(s->limits);
}

static struct uuid hold(struct approvals *approvals, struct message *cell)
{
    struct held *slot = &approvals->held[approvals->next++ % MAX_HELD];
    message_release(&slot->cell);
    *slot = (struct held){uuid_new(), message_retain(cell)};
    return slot->approval;
}

static void on_ruling(void *context, enum ruling ruling, const char *reason)
{
    struct request *request = context;
    struct supervisor *s = request->supervisor;
    request->check = NULL;
    if (ruling == RULING_ALLOW) {
        request->stage = STAGE_ALLOWED;
        requests_advance(s);
        return;
    }
    struct stop_reason refusal = {CAUSE_DENIED};
    error_set(&refusal.detail, "%s", reason);
    if (ruling == RULING_ASK && supervisor_is_detached(s)) {
        refusal.cause = CAUSE_APPROVAL;
        refusal.approval = hold(s->approvals, request->message);
    } else if (ruling == RULING_ASK) {
        error_set(&refusal.detail, "%s Only a server has approvers.", reason);
    }
    running_cell_fail(request, &refusal);
}

enum approval_answer approval_ask(struct request *request)
{
    struct supervisor *s = request->supervisor;
    if (s->limits->max_failures && s->failures >= s->limits->max_failures) {
        struct stop_reason refusal = {CAUSE_DENIED};
        error_set(&refusal.detail,
                  "The cell was not run: %" PRIu64 " in a row have failed, which is all that "
                  "--max-failures allows. Restart the kernel to go on.",
                  s->failures);
        running_cell_fail(request, &refusal);
        return APPROVAL_REFUSED;
    }
    if (!approval_judges(s))
        return APPROVAL_OPEN;
    struct policy_case question = {
        s->limits, s->tenant, s->name, request->message, keeper_link_start_policy, s};
    request->stage = STAGE_JUDGING;
    request->check = policy_ask(s->loop, &question, on_ruling, request);
    return APPROVAL_JUDGING;
}

struct message *approval_release(struct supervisor *s, const struct message *approve,
                                 struct error *err)
{
    for (struct held *slot = s->approvals->held; slot < s->approvals->held + MAX_HELD; slot++) {
        if (!slot->cell || !scan_equals(message_field(approve, "approval"), slot->approval.text))
            continue;
        AUTO_MESSAGE struct message *cell = TAKE(slot->cell);
        return message_with_member(cell, PART_HEADER, "msg_id",
                                   scan_get(approve->parts[PART_HEADER], "msg_id"));
    }
    error_set(err, "no cell is waiting for that approval");
    return NULL;
}
