/* Running one cell, for a caller that wants a result and not a protocol. */
#pragma once

#include "kernelhost/gateway/sessions/session.h"

struct cell_order {
    struct bytes code;

    /* The rest is optional. */
    double timeout;
    bool rollback; /* on error */
    bool rich;     /* charts and tables as data too */
    bool as_e2b;   /* and those as E2B spells them */
    const char *key;
    const json_t *env;
    const json_t *context; /* which of the engine's namespaces */
    bool outputs_only;     /* gather no outputs into the result, and list no files */
    const char *approval;  /* instead of code: approves that held cell, and runs it */
};

struct execution_handlers {
    /* Optional: each stream, display, result, error and clear_output message as it happens. */
    void (*output)(void *context, const struct message *message);

    /*
     * The last call. `result` is the bounded object of docs/reference/server.md, as strict JSON on
     * one line. If the order itself was refused (a key used for other code, an unknown approval),
     * it is NO_BYTES and `err` says why.
     */
    void (*done)(void *context, struct bytes result, const struct error *err);
};

struct execution;

/* Handlers run only from the loop. The execution frees itself after `done`. */
struct execution *execution_start(struct gateway_session *session, const struct cell_order *order,
                                  const struct execution_handlers *handlers, void *context,
                                  struct error *err);

/* Interrupts this cell and no other: now, or as soon as its turn comes. `done` still follows. */
void execution_interrupt(struct execution *execution);
