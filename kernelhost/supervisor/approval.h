/* Whether a cell may run: --max-failures, the policy, and cells held for an approver. */
#pragma once

#include "kernelhost/supervisor/request.h"

enum approval_answer {
    APPROVAL_OPEN,
    APPROVAL_JUDGING, /* the request moves on by itself, to STAGE_ALLOWED or to its end */
    APPROVAL_REFUSED, /* the request has been ended */
};

struct approvals *approval_new(void);

/* Whether code is judged at all, so that other ways to run some must be closed. */
bool approval_judges(const struct supervisor *s);

enum approval_answer approval_ask(struct request *request);

/* Takes out the cell that an `approve` command names, with that command's id as its own. */
struct message *approval_release(struct supervisor *s, const struct message *approve,
                                 struct error *err);
