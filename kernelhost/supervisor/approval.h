/* Whether a cell may run: --max-failures, the policy, and cells held for an approver. */
#pragma once

#include "kernelhost/supervisor/requests.h"

enum gate_answer {
    GATE_OPEN,
    GATE_JUDGING, /* the request moves on by itself, to STAGE_ALLOWED or to its end */
    GATE_REFUSED, /* the request has been ended */
};

struct gate *gate_new(void);

/* Whether code is judged at all, so that other ways to run some must be closed. */
bool gate_judges(const struct supervisor *s);

enum gate_answer gate_ask(struct request *request);

/* Counts a cell's outcome. A restart forgives all. */
void gate_count(const struct request *request, const char *status);
void gate_reset(struct supervisor *s);

/* Takes out the cell that an `approve` command names, with that command's id as its own. */
struct message *gate_release(struct supervisor *s, const struct message *approve,
                             struct error *err);
