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
struct token *access_check(struct request *request);

/* sandboxes.c: the control plane. Its state is the timer that ends sandboxes. */
void *sandboxes_start(struct gateway *gateway);
void sandboxes_stop(void *state);
void sandboxes_create(struct request *request);
void sandboxes_list(struct request *request);
void sandboxes_get(struct request *request);
void sandboxes_kill(struct request *request);
void sandboxes_connect(struct request *request);
void sandboxes_set_timeout(struct request *request);
void sandboxes_pause(struct request *request);

/* The running sandbox of a request on the data plane. NULL means that it was refused. */
struct gateway_session *sandbox_of(struct request *request);

/* code.c */
void code_run(struct request *request);

/* contexts.c */
void contexts_create(struct request *request);
void contexts_list(struct request *request);
void contexts_remove(struct request *request);
void contexts_restart(struct request *request);

/* The context of that id, borrowed. NULL means that the request was refused. */
json_t *context_find(struct request *request, const struct gateway_session *sandbox,
                     const char *id);

/* What must precede code in that language (NULL for the kernel's own). NULL if it was refused. */
const char *language_prefix(struct request *request, const struct gateway_session *sandbox,
                            const char *language);

/* transfer.c */
void transfer_download(struct request *request);
void transfer_upload(struct request *request);

/* From an SDK's path to an absolute one in the jail, and back. The caller frees the result. */
char *path_inward(const char *path);
char *path_outward(const char *path);

/* filesystem.c */
void filesystem_call(struct request *request);

/* process.c */
void process_start(struct request *request);
void process_signal(struct request *request);

/* A guest_command. Takes its content. */
struct message *command_message(json_t *order);

/* connect_rpc.c: Connect RPC in JSON, which the last two speak. */

/* The one message of a streaming call. NULL means that the request was refused. */
json_t *connect_read(struct request *request);

/* A stream. connect_write takes the message. */
void connect_begin(struct request *request);
void connect_write(struct request *request, json_t *message);

/* Each finishes the request: a stream that has begun (`code` NULL for success), or any other call.
 */
void connect_end(struct request *request, const char *code, const char *message);
void connect_refuse(struct request *request, const struct refusal *refusal);

const char *connect_code(unsigned status);
