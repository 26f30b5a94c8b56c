/* Inside the MCP dialect: a request being served, and the tools that serve most of them. */
#pragma once

#include "kernelhost/gateway/dialects/mcp/mcp.h"

TAILQ_HEAD(one_offs, one_off);

struct mcp_call {
    LIST_ENTRY(mcp_call) peers;
    struct gateway *gateway;
    const json_t *catalog;
    struct one_offs *one_offs;
    struct mcp_caller caller; /* its token is retained, and its name copied */
    json_t *message;          /* owned; the next two point into it */
    json_t *id, *params;
    bool cancelled;

    /* For a tool. */
    const struct tool *tool;
    json_t *arguments;
    struct gateway_session *session; /* retained */
    struct request *held;            /* while it waits for room */
    json_t *structured;              /* the result for a program to read, or NULL */
    struct execution *execution;
    struct command *command;
};

/* Each frees the call. call_succeed takes the result. */
void call_succeed(struct mcp_call *call, json_t *result);
void call_fail(struct mcp_call *call, enum rpc_code code, const char *format, ...) PRINTF(3, 4);

/* tools.c */
void tools_call(struct mcp_call *call);

/* A string, or NO_BYTES if it was not given. */
struct bytes argument(const struct mcp_call *call, const char *key);
json_t *text_item(struct bytes text);

/* Each frees the call. finish_with takes `content`, and ends it with the name to pass back. */
void finish_with(struct mcp_call *call, json_t *content, bool failed);
void finish(struct mcp_call *call, const struct error *err, struct bytes text);

/* file_tools.c. On success, each finishes the call later. */
int tool_list_files(struct mcp_call *call, struct error *err);
int tool_read_file(struct mcp_call *call, struct error *err);
int tool_write_file(struct mcp_call *call, struct error *err);
int tool_edit_file(struct mcp_call *call, struct error *err);

/* state_tools.c, likewise. */
int tool_snapshot(struct mcp_call *call, struct error *err);
int tool_restore(struct mcp_call *call, struct error *err);
int tool_branch(struct mcp_call *call, struct error *err);
int tool_checkpoint(struct mcp_call *call, struct error *err);
int tool_rollback(struct mcp_call *call, struct error *err);
int tool_reset(struct mcp_call *call, struct error *err);

/* one_offs.c: sessions that were started for one call. Removing NULL removes them all. */
void one_offs_add(struct one_offs *all, struct gateway_session *session);
void one_offs_remove(struct one_offs *all, const struct gateway_session *session);

/* The one that should rest before this token starts another, or NULL. */
struct gateway_session *one_offs_surplus(struct one_offs *all, const struct token *token);

/* catalog.c: the tools as tools.json declares them. */
void catalog_list(struct mcp_call *call);
json_t *catalog_load(void);

/* Checks arguments against a tool's schema. The error tells a model what to change. */
int catalog_check(const json_t *tool, json_t *arguments, struct error *err);

/* tool_result.c: results as a model should read them. A cell's images are appended to `images`. */
void render_cell(struct bytes result, struct buffer *text, json_t *images);
void render_command(struct bytes result, struct buffer *text);

/* A cell's value as JSON, if that was asked for and the cell succeeded. */
struct bytes checked_value(struct bytes result);
