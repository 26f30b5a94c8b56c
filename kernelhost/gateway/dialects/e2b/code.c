/*
 * runCode: a cell's outputs as lines of JSON. They are all ASCII, because some SDKs decode each
 * network chunk by itself; and a failure is always a line, because a stream that just ends counts
 * as a success.
 */
#include "base/clock.h"
#include "base/json_view.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"
#include "kernelhost/gateway/sessions/cell_result.h"
#include "kernelhost/gateway/sessions/execute.h"

#define TABLE_TYPE "application/vnd.kernelhost.table+json"

static const struct timeval KEEPALIVE_INTERVAL = {5};

static const struct {
    const char *type, *key;
} FORMATS[] = {
    {"text/plain", "text"},
    {"text/html", "html"},
    {"text/markdown", "markdown"},
    {"text/latex", "latex"},
    {"image/svg+xml", "svg"},
    {"image/png", "png"},
    {"image/jpeg", "jpeg"},
    {"application/pdf", "pdf"},
    {"application/json", "json"},
    {"application/javascript", "javascript"},
    {"application/vnd.kernelhost.chart+json", "chart"},
};

struct run {
    struct request *request;
    struct execution *execution;
    struct event *keepalive;
};

static void write_line(struct run *run, struct bytes object)
{
    AUTO_BUFFER struct buffer line = {0};
    scan_add_strict(&line, object, true);
    buffer_add_char(&line, '\n');
    request_write(run->request, buffer_view(&line));
}

/* From columns and rows to {column: values}. A name that is no string is spelled as one. */
static void add_table(struct buffer *out, struct bytes table)
{
    struct buffer *columns = NULL;
    size_t count = 0;
    for (struct bytes rest = scan_get(table, "columns"), name; scan_next_item(&rest, &name);) {
        struct buffer *column = APPEND(columns, count);
        if (scan_type(name) == SCAN_STRING)
            buffer_add_bytes(column, name);
        else
            scan_quote(column, name);
        buffer_add_text(column, ":[");
    }
    for (struct bytes rest = scan_get(table, "rows"), row, value; scan_next_item(&rest, &row);)
        for (size_t i = 0; i < count && scan_next_item(&row, &value); i++)
            buffer_printf(&columns[i], "%s%.*s",
                          columns[i].data[columns[i].size - 1] == '[' ? "" : ",", BYTES_ARG(value));
    buffer_add_text(out, ",\"data\":{");
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "%s%s]", i ? "," : "", columns[i].data);
        buffer_free(&columns[i]);
    }
    buffer_add_char(out, '}');
    free(columns);
}

static void add_result(struct buffer *out, struct bytes bundle, bool main)
{
    buffer_printf(out, "{\"type\":\"result\",\"is_main_result\":%s", main ? "true" : "false");
    for (struct bytes type, value; scan_next_member(&bundle, &type, &value);) {
        size_t i = 0;
        while (i < COUNT_OF(FORMATS) && !scan_equals(type, FORMATS[i].type))
            i++;
        if (scan_equals(type, TABLE_TYPE))
            add_table(out, value);
        else if (i < COUNT_OF(FORMATS))
            buffer_printf(out, ",\"%s\":%.*s", FORMATS[i].key, BYTES_ARG(value));
        else if (bytes_contain(type, "/"))
            buffer_printf(out, ",%.*s:%.*s", BYTES_ARG(type), BYTES_ARG(value));
    }
    buffer_add_char(out, '}');
}

static void on_output(void *context, const struct message *message)
{
    AUTO_BUFFER struct buffer event = {0};
    AUTO_BUFFER struct buffer line = {0};
    const char *kind = result_write_event(&event, message);
    if (same(kind, "stdout") || same(kind, "stderr"))
        buffer_printf(&line, "{\"type\":\"%s\",\"timestamp\":%.0f,\"text\":%.*s}", kind,
                      clock_wall() * 1e9, BYTES_ARG(scan_get(buffer_view(&event), "text")));
    else if (same(kind, "display"))
        add_result(&line, buffer_view(&event), message_is(message, "execute_result"));
    if (line.size)
        write_line(context, buffer_view(&line));
}

static void on_done(void *context, struct bytes result, const struct error *err)
{
    struct run *run = context;
    struct bytes error = scan_get(result, "error"), count = scan_get(result, "execution_count");
    AUTO_BUFFER struct buffer line = {0};
    if (err) {
        buffer_add_text(&line,
                        "{\"type\":\"error\",\"name\":\"Refused\",\"traceback\":\"\",\"value\":");
        scan_quote(&line, bytes_of(err->text));
        buffer_add_char(&line, '}');
    } else if (scan_type(error) == SCAN_OBJECT) {
        buffer_printf(&line, "{\"type\":\"error\",\"name\":%.*s,\"value\":%.*s,\"traceback\":%.*s}",
                      BYTES_ARG(scan_get(error, "name")), BYTES_ARG(scan_get(error, "message")),
                      BYTES_ARG(scan_get(error, "traceback")));
    }
    if (line.size)
        write_line(run, buffer_view(&line));
    if (scan_type(count) == SCAN_NUMBER) {
        AUTO_FREE char *last = xasprintf(
            "{\"type\":\"number_of_executions\",\"execution_count\":%.*s}", BYTES_ARG(count));
        write_line(run, bytes_of(last));
    }
    request_end(run->request);
    event_free(run->keepalive);
    free(run);
}

static void on_keepalive(UNUSED int fd, UNUSED short what, void *run)
{
    write_line(run, BYTES("{\"type\":\"keepalive\"}"));
}

/* Hanging up is all that an SDK does when its timeout passes. */
static void on_gone(void *run)
{
    execution_interrupt(((struct run *)run)->execution);
}

static void start(struct request *request, struct gateway_session *sandbox,
                  const struct cell_order *order)
{
    static const struct execution_handlers CELL = {on_output, on_done};
    static const struct request_handlers CLIENT = {.gone = on_gone};
    struct error err;
    struct run *run = xmalloc(sizeof *run);
    *run = (struct run){request, execution_start(sandbox, order, &CELL, run, &err)};
    if (!run->execution) {
        free(run);
        request_fail(request, &err);
        return;
    }
    run->keepalive = event_new(request->gateway->loop, -1, EV_PERSIST, on_keepalive, run);
    event_add(run->keepalive, &KEEPALIVE_INTERVAL);
    request_follow(request, &CLIENT, run);
    request_stream(request, 200, "application/x-ndjson", SIZE_UNKNOWN);
}

void code_run(struct request *request)
{
    AUTO_JSON json_t *body = request_json(request);
    struct gateway_session *sandbox = body ? sandbox_of(request) : NULL;
    const char *id = tree_string(body, "context_id", NULL);
    const json_t *context = sandbox && id ? context_find(request, sandbox, id) : NULL;
    if (!sandbox || (id && !context))
        return;
    const char *prefix =
        language_prefix(request, sandbox, tree_string(id ? context : body, "language", NULL));
    const json_t *code = json_object_get(body, "code"), *env = json_object_get(body, "env_vars");
    if (!prefix)
        return;
    if (!json_is_string(code)) {
        request_refuse(request, 400, "bad_request", "\"code\" must be a string.");
        return;
    }
    AUTO_BUFFER struct buffer cell = {0};
    buffer_add_text(&cell, prefix);
    buffer_add(&cell, json_string_value(code), json_string_length(code));
    AUTO_FREE char *cwd = path_inward(tree_string(context, "cwd", ""));
    AUTO_JSON json_t *place = id ? json_pack("{ss ss}", "id", id, "cwd", cwd) : NULL;
    start(request, sandbox,
          &(struct cell_order){.code = buffer_view(&cell),
                               .env = json_is_null(env) ? NULL : env,
                               .context = place,
                               .rich = true,
                               .outputs_only = true});
}
