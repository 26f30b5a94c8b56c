/* Running one cell, for a caller that wants a result and not a protocol. */
#pragma once

#include <stdatomic.h>

#include "kernelhost/gateway/sessions/session.h"

struct cell_order {
    struct bytes code;

    /* The rest is optional. */
    double timeout;
    bool rollback;        /* on error: the variables */
    bool restore;         /* on error: variables and files */
    bool rich;            /* charts and tables as data too */
    bool as_e2b;          /* and those as E2B spells them */
    bool value;           /* adds the last expression to the result, as JSON */
    const json_t *expect; /* a JSON Schema for that value, which it implies */
    const char *id;       /* by which the journal knows it; see named_execution.h */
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

    /* Optional: it waits no longer for the cells before it. */
    void (*begun)(void *context);
};

struct execution;

/* Handlers run only from the loop. The execution frees itself after `done`. */
struct execution *execution_start(struct gateway_session *session, const struct cell_order *order,
                                  const struct execution_handlers *handlers, void *context,
                                  struct error *err);

/*
 * Hears again the execution with this id, from the journal, and if it is still running hears the
 * rest as that grows. `begun` comes once all so far has been heard. If there is none, or the search
 * became `unwanted`, the error is ENOENT. That flag is not read after `begun`.
 */
struct execution *execution_recall(struct gateway_session *session, const char *id,
                                   const atomic_bool *unwanted,
                                   const struct execution_handlers *handlers, void *context);

/* Ends this cell and no other, queued or running, by force if it must. `done` still follows. */
void execution_interrupt(struct execution *execution);

/* Whether execution_start would take it, as far as can be told without a session. */
int cell_order_check(const struct cell_order *order, struct error *err);
