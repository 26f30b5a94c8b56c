/*
 * All sessions, running or ended: finding, admitting, erasing. A session that comes from here is
 * borrowed until the loop turns; retain it to keep it.
 */
#pragma once

#include "kernelhost/gateway/sessions/session.h"
#include "kernelhost/state/token.h"

/* Finds again the sessions that an earlier gateway left. */
struct registry *registry_open(struct gateway *gateway, struct error *err);
void registry_close(struct registry **registry);

/* Calls `visit` for every tenant's sessions. It may delete the one it is given. */
void registry_each(struct gateway *gateway, void (*visit)(struct gateway_session *session));

/*
 * The profile of that name, if the token may use it (else ENOENT). NULL is the token's default, and
 * so is "python3" unless a profile is called that.
 */
const struct resolved_profile *registry_profile(const struct gateway *gateway,
                                                const struct token *token, const char *name,
                                                struct error *err);

/* By kernel id, then by name, among the sessions that the token may use. NULL if there is none. */
struct gateway_session *registry_find(struct gateway *gateway, const struct token *token,
                                      const char *name);

/* Whoever's it is. */
struct gateway_session *registry_find_id(struct gateway *gateway, const char *id);

/* The token's sessions, oldest first: start with NULL. */
struct gateway_session *registry_next(struct gateway *gateway, const struct token *token,
                                      struct gateway_session *previous);

/* A place in that order, which holds even if the session that was there is deleted. */
struct registry_cursor {
    double created;
    struct uuid id;
};

/* The tenant's first session past the cursor, whoever may use it. A zeroed cursor is the start. */
struct gateway_session *registry_after(const struct tenant *tenant, struct registry_cursor cursor);
bool registry_may_use(const struct token *token, const struct gateway_session *session);

/* Each member is optional. */
struct create_options {
    const char *name; /* else it is named by its id */
    const char *profile;
    const json_t *datasets; /* an array of the profile's names */
    const json_t *limits;   /* as limits_lower takes them */
    const json_t *metadata; /* an object of strings */
    const json_t *env;      /* likewise */
    bool keep_env;          /* in the record; else it ends with the first supervisor */
};

/* EEXIST if the name is taken, EAGAIN if the tenant or the server is full. */
struct gateway_session *registry_create(struct gateway *gateway, const struct token *token,
                                        const struct create_options *options, struct error *err);

/* Finds, or creates with the defaults. */
struct gateway_session *registry_obtain(struct gateway *gateway, const struct token *token,
                                        const char *name, struct error *err);

/* Whether creating it from these options would have given the same session. */
bool registry_alike(const struct gateway_session *session, const struct token *token,
                    const struct create_options *options);

typedef void registry_done(void *context);

/*
 * The name is free at once. `done` is called from the loop when the jail and the files are gone; it
 * may be NULL, and so may `token`, which is for the audit log.
 */
void registry_delete(struct gateway_session *session, const struct token *token,
                     registry_done *done, void *context);

/* Fills in the record that the options would give, as record_for does, and returns its profile. */
const struct resolved_profile *create_options_resolve(const struct gateway *gateway,
                                                      const struct token *token,
                                                      const struct create_options *options,
                                                      struct record *record, struct error *err);

/* Whether `env`, which may be NULL, can be a session's or a cell's variables. */
int create_options_check_env(const json_t *env, struct error *err);

/* The same, and whether that profile lets a client set any. */
int create_options_admit_env(const struct resolved_profile *resolved, const json_t *env,
                             struct error *err);
