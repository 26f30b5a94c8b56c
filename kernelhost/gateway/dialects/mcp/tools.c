/* What each tool does. Whatever goes wrong is a result, so that the model can read it and adapt. */
#include <ctype.h>

#include "base/base64.h"
#include "base/json_view.h"
#include "base/text.h"
#include "base/units.h"
#include "kernelhost/gateway/dialects/mcp/call.h"
#include "kernelhost/gateway/sessions/execute.h"
#include "kernelhost/gateway/sessions/files.h"

/* These two are stated in tools.json. */
#define MAX_TEXT (64 * KIB)
#define MAX_BINARY (4 * MIB)

static const struct {
    const char *magic, *type;
} IMAGES[] = {{"\x89PNG\r\n", "image/png"}, {"\xff\xd8\xff", "image/jpeg"}, {"GIF8", "image/gif"}};

static struct bytes argument(const struct mcp_call *call, const char *key)
{
    const json_t *value = json_object_get(call->arguments, key);
    return (struct bytes){json_string_value(value), json_string_length(value)};
}

static json_t *text_item(struct bytes text)
{
    return json_pack("{ss so}", "type", "text", "text", tree_text(text));
}

/* Takes `content`, and ends it with the session's name: the handle that a model must pass back. */
static void finish_with(struct mcp_call *call, json_t *content, bool failed)
{
    json_t *result = json_pack("{so sb}", "content", content, "isError", failed);
    if (call->session) {
        const char *name = call->session->record.name;
        AUTO_FREE char *line = xasprintf("session: %s", name);
        json_array_append_new(content, text_item(bytes_of(line)));
        json_object_set_new(result, "_meta", json_pack("{ss}", "kernelhost/session", name));
    }
    call_succeed(call, result);
}

static void finish(struct mcp_call *call, const struct error *err, struct bytes text)
{
    finish_with(call, json_pack("[o]", text_item(err ? bytes_of(err->text) : text)), err);
}

static void on_executed(void *context, struct bytes result, const struct error *err)
{
    if (err) {
        finish(context, err, NO_BYTES);
        return;
    }
    AUTO_BUFFER struct buffer text = {0};
    json_t *content = json_array();
    outcome_render(result, &text, content);
    if (text.size)
        json_array_insert_new(content, 0, text_item(buffer_view(&text)));
    finish_with(context, content, !scan_equals(scan_get(result, "status"), "ok"));
}

static int execute(struct mcp_call *call, struct error *err)
{
    static const struct execution_handlers HANDLERS = {.done = on_executed};
    struct cell_order order = {
        .code = argument(call, "code"),
        .timeout = json_number_value(json_object_get(call->arguments, "timeout")),
        .rollback = bytes_is(argument(call, "on_error"), "rollback"),
    };
    call->execution = execution_start(call->session, &order, &HANDLERS, call, err);
    return call->execution ? 0 : -1;
}

static void on_listed(void *call, json_t *listing, const struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    const json_t *files = json_object_get(listing, "files");
    size_t i = 0;
    for (; i < json_array_size(files) && text.size < MAX_TEXT; i++) {
        const json_t *file = json_array_get(files, i);
        const char *path = tree_string(file, "path", "");
        uint64_t size = (uint64_t)json_integer_value(json_object_get(file, "size"));
        if (same(tree_string(file, "type", ""), "folder"))
            buffer_printf(&text, "%s/\n", path);
        else
            buffer_printf(&text, "%s (%s)\n", path, size_text(size).text);
    }
    if (i < json_array_size(files) || json_is_true(json_object_get(listing, "truncated")))
        buffer_add_text(&text, "There are more; list one folder at a time.\n");
    finish(call, err, text.size ? buffer_view(&text) : BYTES("There are no files."));
}

static int list_files(struct mcp_call *call, UNUSED struct error *err)
{
    files_list(call->session, tree_string(call->arguments, "path", ""), on_listed, call);
    return 0;
}

static json_t *binary_item(const struct mcp_call *call, struct bytes content)
{
    const char *image = NULL;
    for (size_t i = 0; i < COUNT_OF(IMAGES); i++)
        image = bytes_start_with(content, IMAGES[i].magic) ? IMAGES[i].type : image;
    bool wanted = bytes_is(argument(call, "encoding"), "base64");
    if (!image && !wanted)
        return NULL;
    AUTO_BUFFER struct buffer encoded = {0};
    base64_encode(&encoded, content);
    if (!wanted)
        return json_pack("{ss ss ss}", "type", "image", "mimeType", image, "data", encoded.data);
    AUTO_BUFFER struct buffer uri = {0};
    buffer_printf(&uri, "kernelhost:///%s/", call->session->record.name);
    for (const char *c = argument(call, "path").data; *c; c++)
        buffer_printf(&uri, isalnum((unsigned char)*c) || strchr("/._-", *c) ? "%c" : "%%%02X",
                      (unsigned char)*c);
    return json_pack("{ss s{ss ss ss}}", "type", "resource", "resource", "uri", uri.data,
                     "mimeType", image ? image : "application/octet-stream", "blob", encoded.data);
}

static void on_read(void *context, struct bytes content, uint64_t size, const struct error *err)
{
    struct mcp_call *call = context;
    if (err) {
        finish(call, err, NO_BYTES);
        return;
    }
    struct bytes head = utf8_head(content, MAX_TEXT);
    json_t *item = size <= MAX_BINARY ? binary_item(call, content) : NULL;
    if (!item && (bytes_is(argument(call, "encoding"), "base64") ||
                  (head.size && memchr(head.data, '\0', head.size)))) {
        struct error unfit;
        error_set(&unfit,
                  "that file has %s and cannot be shown as text; read it with code, or "
                  "with the encoding base64 if it has at most %s",
                  size_text(size).text, size_text(MAX_BINARY).text);
        finish(call, &unfit, NO_BYTES);
        return;
    }
    json_t *items = json_pack("[o]", item ? item : text_item(head));
    if (!item && head.size < size) {
        AUTO_FREE char *note = xasprintf("That is the first %s of %s.", size_text(MAX_TEXT).text,
                                         size_text(size).text);
        json_array_append_new(items, text_item(bytes_of(note)));
    }
    finish_with(call, items, false);
}

static int read_file(struct mcp_call *call, UNUSED struct error *err)
{
    files_read(call->session, call->caller.token, argument(call, "path").data, MAX_BINARY, on_read,
               call);
    return 0;
}

static void on_written(void *call, uint64_t size, bool replaced, const struct error *err)
{
    AUTO_FREE char *text = xasprintf("%s %s (%s).", replaced ? "Replaced" : "Created",
                                     argument(call, "path").data, size_text(size).text);
    finish(call, err, bytes_of(text));
}

static int write_file(struct mcp_call *call, struct error *err)
{
    static const struct upload_handlers HANDLERS = {.done = on_written};
    AUTO_BUFFER struct buffer decoded = {0};
    struct bytes content = argument(call, "content");
    if (bytes_is(argument(call, "encoding"), "base64")) {
        if (!base64_decode(&decoded, content))
            return error_usage(err, "the content is not base64");
        content = buffer_view(&decoded);
    }
    struct upload *upload =
        upload_start(call->session, call->caller.token, argument(call, "path").data, content.size,
                     &HANDLERS, call, err);
    if (!upload)
        return -1;
    upload_write(upload, content);
    upload_finish(upload);
    return 0;
}

static void on_answered(void *call, const struct message *reply, const struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!err && message_is(reply, "restart_reply")) {
        buffer_add_text(&text, "The kernel was restarted. Files are kept.");
    } else if (!err) {
        buffer_add_text(&text, message_is(reply, "checkpoint_reply")
                                   ? "checkpoint: "
                                   : "Rolled back to checkpoint ");
        scan_string(&text, message_field(reply, "name"));
    }
    finish(call, err, buffer_view(&text));
}

static int checkpoint(struct mcp_call *call, struct error *err)
{
    return session_ask(call->session, CHANNEL_SHELL, "checkpoint_request", BYTES("{}"), on_answered,
                       call, err);
}

static int rollback(struct mcp_call *call, struct error *err)
{
    AUTO_JSON json_t *options =
        json_pack("{sO*}", "name", json_object_get(call->arguments, "checkpoint"));
    AUTO_BUFFER struct buffer content = {0};
    tree_dump(&content, options);
    return session_ask(call->session, CHANNEL_SHELL, "rollback_request", buffer_view(&content),
                       on_answered, call, err);
}

static int reset(struct mcp_call *call, struct error *err)
{
    return session_ask(call->session, CHANNEL_HOST, "restart", BYTES("{}"), on_answered, call, err);
}

/* On success a tool's callback finishes the call. */
static const struct tool {
    const char *name;
    int (*start)(struct mcp_call *call, struct error *err);
    bool creates; /* its session, on first use */
} TOOLS[] = {
    {"execute", execute, true}, {"write_file", write_file, true}, {"list_files", list_files},
    {"read_file", read_file},   {"checkpoint", checkpoint},       {"rollback", rollback},
    {"reset", reset},
};

static int choose_session(struct mcp_call *call, const struct tool *tool, struct error *err)
{
    const struct mcp_caller *caller = &call->caller;
    const char *name = argument(call, "session").data;
    AUTO_FREE char *usual =
        !name && *caller->conversation.text ? mcp_session_name(&caller->conversation) : NULL;
    struct gateway_session *session = NULL;
    if (usual || (name && tool->creates))
        session = registry_obtain(call->gateway, caller->token, usual ? usual : name, err);
    else if (tool->creates)
        session = registry_create(call->gateway, caller->token, &(struct create_options){0}, err);
    else if (!name || !(session = registry_find(call->gateway, caller->token, name)))
        error_usage(err, "pass as \"session\" the name at the end of an earlier result");
    call->session = session ? session_retain(session) : NULL;
    return session ? 0 : -1;
}

static const json_t *declaration_of(const struct mcp_call *call, const struct tool *tool)
{
    size_t i = 0;
    while (!same(tree_string(json_array_get(call->catalog, i), "name", tool->name), tool->name))
        i++;
    return json_array_get(call->catalog, i);
}

void tools_call(struct mcp_call *call)
{
    const char *name = tree_string(call->params, "name", "");
    json_t *arguments = json_object_get(call->params, "arguments");
    const struct tool *tool = NULL;
    for (size_t i = 0; i < COUNT_OF(TOOLS); i++)
        tool = same(name, TOOLS[i].name) ? &TOOLS[i] : tool;

    struct error err;
    call->arguments = json_is_object(arguments) ? json_copy(arguments) : json_object();
    if (!tool)
        call_fail(call, RPC_INVALID_PARAMS, "There is no tool \"%.128s\".", name);
    else if (arguments && !json_is_object(arguments) && !json_is_null(arguments))
        call_fail(call, RPC_INVALID_PARAMS, "A tool's arguments are an object.");
    else if (catalog_check(declaration_of(call, tool), call->arguments, &err) < 0 ||
             choose_session(call, tool, &err) < 0 || tool->start(call, &err) < 0)
        finish(call, &err, NO_BYTES);
}
