/* Inside the MCP dialect: a request being served, and the tools that serve most of them. */
#pragma once

#include "kernelhost/gateway/dialects/mcp/mcp.h"

struct mcp_call {
    LIST_ENTRY(mcp_call) peers;
    struct gateway *gateway;
    const json_t *catalog;
    struct mcp_caller caller; /* its token is retained */
    json_t *message;          /* owned; the next two point into it */
    json_t *id, *params;
    bool cancelled;

    /* For a tool. */
    json_t *arguments;
    struct gateway_session *session; /* retained */
    struct execution *execution;
};

/* Each frees the call. call_succeed takes the result. */
void call_succeed(struct mcp_call *call, json_t *result);
void call_fail(struct mcp_call *call, enum rpc_code code, const char *format, ...) PRINTF(3, 4);

/* tools.c */
void tools_call(struct mcp_call *call);

/* catalog.c: the tools as tools.json declares them. */
void catalog_list(struct mcp_call *call);
json_t *catalog_load(void);

/* Checks arguments against a tool's schema. The error tells a model what to change. */
int catalog_check(const json_t *tool, json_t *arguments, struct error *err);

/* tool_result.c: a cell's result as a model should read it, with its images appended to `images`.
 */
void outcome_render(struct bytes result, struct buffer *text, json_t *images);
