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

static const struct timeval KEEPALIVE_INTERVAL = {5};

static const struct {
    const char *type, *key;
} FORMATS[] = {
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
    {"application/vnd.kernelhost.columns+json", "data"},
};

struct run {
    struct request *request;
    struct gateway_session *sandbox; /* which outlives its calls */
    struct execution *execution;
    struct buffer error; /* the content of the last one, which a result would cut */
    struct event *keepalive;
};

static void write_line(struct run *run, struct bytes object)
{
    AUTO_BUFFER struct buffer line = {0};
    scan_add_strict(&line, object, true);
    buffer_add_char(&line, '\n');
    request_write(run->request, buffer_view(&line));
}

/* E2B shows a string without the quotes of its repr. */
static void add_text(struct buffer *out, struct bytes value)
{
    AUTO_BUFFER struct buffer text = {0};
    scan_string(&text, value);
    bool quoted = text.size >= 2 && (text.data[0] == '\'' || text.data[0] == '"') &&
                  text.data[text.size - 1] == text.data[0];
    buffer_add_text(out, ",\"text\":");
    scan_quote(out, quoted ? (struct bytes){text.data + 1, text.size - 2} : buffer_view(&text));
}

static void add_result(struct buffer *out, struct bytes bundle, bool main)
{
    buffer_printf(out, "{\"type\":\"result\",\"is_main_result\":%s", main ? "true" : "false");
    for (struct bytes type, value; scan_next_member(&bundle, &type, &value);) {
        size_t i = 0;
        while (i < COUNT_OF(FORMATS) && !scan_equals(type, FORMATS[i].type))
            i++;
        if (scan_equals(type, "text/plain"))
            add_text(out, value);
        else if (i < COUNT_OF(FORMATS))
            buffer_printf(out, ",\"%s\":%.*s", FORMATS[i].key, BYTES_ARG(value));
        else if (bytes_contain(type, "/"))
            buffer_printf(out, ",%.*s:%.*s", BYTES_ARG(type), BYTES_ARG(value));
    }
    buffer_add_char(out, '}');
}

static void on_output(void *context, const struct message *message)
{
    struct run *run = context;
    if (message_is(message, "error")) {
        buffer_truncate(&run->error, 0);
        buffer_add_bytes(&run->error, message->parts[PART_CONTENT]);
        return;
    }
    AUTO_BUFFER struct buffer event = {0};
    AUTO_BUFFER struct buffer line = {0};
    const char *kind = result_write_event(&event, message);
    if (same(kind, "stdout") || same(kind, "stderr"))
        buffer_printf(&line, "{\"type\":\"%s\",\"timestamp\":%.0f,\"text\":%.*s}", kind,
                      clock_wall() * 1e9, BYTES_ARG(scan_get(buffer_view(&event), "text")));
    else if (same(kind, "display"))
        add_result(&line, buffer_view(&event), message_is(message, "execute_result"));
    if (line.size)
        write_line(run, buffer_view(&line));
}

/* smolagents carries its final answer in an error's value. */
static struct bytes whole_message(const struct run *run, struct bytes error)
{
    struct bytes raw = buffer_view(&run->error), value = scan_get(raw, "evalue");
    bool is_it = bytes_equal(scan_get(raw, "ename"), scan_get(error, "name"));
    return is_it && scan_type(value) == SCAN_STRING ? value : scan_get(error, "message");
}

static void write_end(struct run *run, struct bytes result, const struct error *err)
{
    struct bytes error = scan_get(result, "error"), count = scan_get(result, "execution_count");
    AUTO_BUFFER struct buffer line = {0};
    if (err) {
        buffer_add_text(&line,
                        "{\"type\":\"error\",\"name\":\"Refused\",\"traceback\":\"\",\"value\":");
        scan_quote(&line, bytes_of(err->text));
        buffer_add_char(&line, '}');
    } else if (scan_type(error) == SCAN_OBJECT) {
        buffer_printf(&line, "{\"type\":\"error\",\"name\":%.*s,\"value\":%.*s,\"traceback\":%.*s}",
                      BYTES_ARG(scan_get(error, "name")), BYTES_ARG(whole_message(run, error)),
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
}

/* The SDKs know a sandbox that was killed by a connection that breaks. */
static void on_done(void *context, struct bytes result, const struct error *err)
{
    AUTO_FREE struct run *run = context;
    if (run->sandbox->deleted)
        request_abort(run->request);
    else
        write_end(run, result, err);
    event_free(run->keepalive);
    buffer_free(&run->error);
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
    *run = (struct run){request, sandbox, execution_start(sandbox, order, &CELL, run, &err)};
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
    const json_t *code = json_object_get(body, "code"), *env = json_object_get(body, "env_vars");
    AUTO_BUFFER struct buffer cell = {0};
    if (!language_prefix(&cell, request, sandbox,
                         tree_string(id ? context : body, "language", NULL), id))
        return;
    if (!json_is_string(code)) {
        request_refuse(request, 400, "bad_request", "\"code\" must be a string.");
        return;
    }
    buffer_add(&cell, json_string_value(code), json_string_length(code));
    AUTO_FREE char *cwd = path_inward(tree_string(context, "cwd", ""));
    AUTO_JSON json_t *place = id ? json_pack("{ss ss}", "id", id, "cwd", cwd) : NULL;
    start(request, sandbox,
          &(struct cell_order){.code = buffer_view(&cell),
                               .env = json_is_null(env) ? NULL : env,
                               .context = place,
                               .as_e2b = true,
                               .outputs_only = true});
}
