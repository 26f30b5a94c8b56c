/*
 * Snapshots, rest and branches, for every dialect.
 *
 * Each call either fails at once, or calls back exactly once, from the loop. The result is
 * borrowed, and NULL if there is an `err`: ENOENT for an unknown snapshot, EEXIST for an id that is
 * taken or a busy session, EDQUOT past --snapshot-disk. `token` is for the audit log.
 */
#pragma once

#include "kernelhost/gateway/sessions/registry.h"

typedef void snapshot_answer(void *context, json_t *result, const struct error *err);

/* {id, created, size, not_saved}, once it is on disk. With no `id` one is made up. */
int session_snapshot(struct gateway_session *session, const struct token *token, const char *id,
                     snapshot_answer *answer, void *context, struct error *err);

/* {not_restored} */
int session_restore(struct gateway_session *session, const struct token *token, const char *id,
                    snapshot_answer *answer, void *context, struct error *err);

/* {variables, not_restored, truncated} */
int session_variables(struct gateway_session *session, snapshot_answer *answer, void *context,
                      struct error *err);

/* These two do not wake the session. The first gives {snapshots}, oldest first. */
int session_list_snapshots(struct gateway_session *session, snapshot_answer *answer, void *context,
                           struct error *err);
int session_delete_snapshot(struct gateway_session *session, const struct token *token,
                            const char *id, snapshot_answer *answer, void *context,
                            struct error *err);

/* rest.c */

enum rest_terms {
    REST_IF_SAVED, /* refuses if the variables cannot be saved at all, unless --hibernate is off */
    REST_IF_WHOLE, /* refuses unless every one can */
    REST_ANYWAY,   /* also ends a running cell */
};

/* Calls back, with {image: bytes}, once the session's place is free. `answer` may be NULL. */
int session_rest(struct gateway_session *session, enum rest_terms terms, snapshot_answer *answer,
                 void *context, struct error *err);

/* branch.c */

struct branch_order {
    const char *snapshot; /* NULL for now, which wakes the source */

    /* The profile and datasets are the source's, and so are the limits and `env` unless given. */
    struct create_options options;

    /* It takes no place until it is used, and keeps the snapshot as BRANCH_ORIGIN. */
    bool at_rest;
};

#define BRANCH_ORIGIN "origin"

/* The session is borrowed, and NULL if there is an `err`. */
typedef void branch_answer(void *context, struct gateway_session *branch, const struct error *err);

int session_branch(struct gateway_session *source, const struct token *token,
                   const struct branch_order *order, branch_answer *answer, void *context,
                   struct error *err);

/* Whether it was made from that session and snapshot, which may be NULL. */
bool session_is_branch_of(const struct gateway_session *session,
                          const struct gateway_session *source, const char *snapshot);
