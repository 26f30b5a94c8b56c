/*
 * What the E2B SDKs call. A sandbox is a session with a note. Its two planes share one port: the
 * control plane takes one of our tokens, and the data plane an access token that is derived from
 * that token for one sandbox, so it needs no storage and ends when the token does.
 */
#pragma once

#include "kernelhost/gateway/http/request.h"
#include "kernelhost/gateway/sessions/registry.h"

#define E2B_HOME "/home/user" /* the workspace, as the SDKs know it */

/* routes.c */
void refuse_unsupported(struct request *request);

/* access.c */
char *access_token_for(const struct token *token, const struct gateway_session *sandbox);
struct token *access_check_key(struct request *request);
struct token *access_check(struct request *request);

/* lifetime.c: the dialect's state is the list of sandboxes that have a deadline ahead. */
struct live_sandbox {
    LIST_ENTRY(live_sandbox) peers;
    struct gateway_session *session; /* retained */
    double due;                      /* its deadline */
    double sampled, cpu_seconds;     /* when its metrics were last asked for */
};

struct sandboxes {
    LIST_HEAD(, live_sandbox) live; /* the latest to be changed is first */
    struct event *sweep;
};

void *sandboxes_start(struct gateway *gateway);
void sandboxes_stop(void *sandboxes);

/* {template, metadata, deadline, timeout, paused, auto_pause, files_only, auto_resume, keys}, or
 * NULL. */
json_t *sandbox_note(const struct gateway_session *session);
bool sandbox_is_paused(const struct gateway_session *sandbox);
double sandbox_deadline(const struct gateway_session *sandbox);

/* NULL while it is paused. */
struct live_sandbox *sandbox_live(struct sandboxes *all, const struct gateway_session *sandbox);

/* Takes `changes` into the note. */
int sandbox_amend(struct sandboxes *all, struct gateway_session *sandbox, json_t *changes,
                  struct error *err);

/* For these two, NULL means that the request was refused. */
struct gateway_session *sandbox_of(struct request *request);    /* running; on the data plane */
struct gateway_session *sandbox_named(struct request *request); /* by the path */

/* pause.c. If pausing begins, it finishes `request`, which may be NULL. */
int sandbox_pause(struct sandboxes *all, struct gateway_session *sandbox, bool keep_memory,
                  struct request *request, struct error *err);
int sandbox_resume(struct sandboxes *all, struct gateway_session *sandbox, struct error *err);

/* snapshots.c */
void snapshots_create(struct request *request);
void snapshots_list(struct request *request);
void snapshots_delete(struct request *request);
void sandboxes_fork(struct request *request);

/* By its id, or the newest of that name. NULL if there is none. */
struct gateway_session *snapshot_find(const struct request *request, const char *name);

/* sandboxes.c: the control plane. */

/* Puts the body's timeout into a note. */
int note_timeout(json_t *note, const json_t *body, struct error *err);

/* Makes a new session a sandbox and describes it, with its access token; or else deletes it. */
json_t *sandboxes_adopt(const struct request *request, struct gateway_session *session,
                        const json_t *note, struct error *err);

/* Erases the session, and then finishes the request. */
void sandboxes_erase(struct request *request, struct gateway_session *session);

json_t *sandboxes_describe(const struct gateway_session *sandbox);
void sandboxes_create(struct request *request);
void sandboxes_get(struct request *request);
void sandboxes_kill(struct request *request);
void sandboxes_connect(struct request *request);
void sandboxes_set_timeout(struct request *request);
void sandboxes_pause(struct request *request);

/* lists.c */
void sandboxes_list(struct request *request);

/* Finishes it with the sessions that are `wanted`, newest first unless it asks otherwise. */
void reply_with_page(struct request *request,
                     bool (*wanted)(const struct request *, const struct gateway_session *),
                     json_t *(*describe)(const struct gateway_session *));

/* metrics.c */
void sandboxes_get_metrics(struct request *request);

/* code.c */
void code_run(struct request *request);

/* contexts.c */
void contexts_create(struct request *request);
void contexts_list(struct request *request);
void contexts_remove(struct request *request);
void contexts_restart(struct request *request);
bool contexts_exist(const struct gateway_session *sandbox);

/* The context of that id, borrowed. NULL means that the request was refused. */
json_t *context_find(struct request *request, const struct gateway_session *sandbox,
                     const char *id);

/*
 * Appends what must precede code in that language (NULL for the kernel's own) and context (NULL for
 * the default). False means that the request was refused.
 */
bool language_prefix(struct buffer *out, struct request *request,
                     const struct gateway_session *sandbox, const char *language,
                     const char *context);

/* transfer.c */
void transfer_download(struct request *request);
void transfer_upload(struct request *request);

/* metadata.c: a file's metadata is in its extended attributes, as in E2B. */

/*
 * Finishes the request with `reply`, which it takes, once each of `entries` within it has its
 * metadata. They first get what is in `given`, which may be NULL.
 */
void reply_with_metadata(struct request *request, struct gateway_session *sandbox, json_t *reply,
                         json_t *entries, const json_t *given);

/* filesystem.c */
void filesystem_call(struct request *request);

/* scripts.c: what happens at a path in the jail, done by a fixed shell script. */

/* From an SDK's path to an absolute one in the jail. The caller frees the result. */
char *path_inward(const char *path);

/* And back, by the name that the workspace had in the path that was `asked`. */
char *path_outward(const char *path, const char *asked);

/* How a script says that what it was to make is there, or that what it was to find is not. */
#define SCRIPT_EXISTS "exit 17"
#define SCRIPT_ABSENT "exit 44"

typedef void script_done(void *context, struct bytes output, const struct error *err);

/* Takes `arguments`, an array. `done` runs exactly once, perhaps at once. */
void script_run(struct gateway_session *sandbox, const char *script, json_t *arguments,
                script_done *done, void *context);

/* process.c */
void process_start(struct request *request);
void process_connect(struct request *request);
void process_list(struct request *request);
void process_signal(struct request *request);
void process_send_input(struct request *request);
void process_close_input(struct request *request);

/* connect_rpc.c: Connect RPC in JSON, which processes and the filesystem speak. */

/* The one message of a streaming call. NULL means that the request was refused. */
json_t *connect_read(struct request *request);

/* A stream. connect_write takes the message. */
void connect_begin(struct request *request);
void connect_write(struct request *request, json_t *message);

/* Each finishes the request: a stream that has begun (`code` NULL for success), or any call. */
void connect_end(struct request *request, const char *code, const char *message);
void connect_refuse(struct request *request, const struct refusal *refusal);

const char *connect_code(unsigned status);
