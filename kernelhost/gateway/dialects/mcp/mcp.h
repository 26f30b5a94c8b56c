/*
 * The Model Context Protocol, apart from its transports. It serves the revisions that begin with
 * `initialize` and the stateless one side by side, and keeps little but the calls that are
 * running.
 */
#pragma once

#include "kernelhost/gateway/sessions/registry.h"

#define MCP_STATELESS_REVISION "2026-07-28"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_UNKNOWN_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_REFUSED = -32000,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* A message from text and to it. Use no other way, since an id may be held in a form of its own. */
json_t *rpc_parse(struct bytes text, struct error *err);
void rpc_dump(struct buffer *out, const json_t *message);

/* A whole response. `id` is borrowed, and may be NULL. */
json_t *rpc_error(json_t *id, enum rpc_code code, const char *message);

/* The revision that a stateless request names, or NULL for any other message. */
const char *mcp_revision_of(const json_t *message);
bool mcp_revision_known(const char *revision);

struct mcp;

struct mcp *mcp_new(struct gateway *gateway);

/* Calls that are still running end by themselves, unanswered. */
void mcp_free(struct mcp **mcp);

/* Takes `response`, which is NULL for a notification and a cancelled call. `status` is HTTP's. */
typedef void mcp_answer(void *context, unsigned status, json_t *response);

struct mcp_caller {
    struct token *token;
    struct uuid conversation; /* gives its tools a session to default to; may be empty */
    mcp_answer *answer;       /* called exactly once, perhaps at once */
    void *context;
    char *pinned; /* the one session that every call uses, or NULL */
};

void mcp_handle(struct mcp *mcp, const struct mcp_caller *caller, json_t *message);

/* Interrupts what is running for that context. Its answer still follows, from the loop. */
void mcp_cancel(struct mcp *mcp, const void *context);

/* Only the latest of those that were ended are remembered. */
void mcp_end_conversation(struct mcp *mcp, const struct mcp_caller *caller);
bool mcp_conversation_ended(const struct mcp *mcp, const struct mcp_caller *caller);

/* The name of a conversation's default session; the caller frees it. */
char *mcp_session_name(const struct uuid *conversation);
