/* A script reaches exactly what a cell can reach, and the host follows none of its paths. */
#include "base/file.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"
#include "kernelhost/gateway/sessions/command.h"

#define OTHER_HOME "/workspace" /* as OpenAI's agents know the workspace */
#define MAX_OUTPUT (4 * MIB)
#define MAX_SECONDS 30
#define EXIT_EXISTS 17
#define EXIT_ABSENT 44

char *path_inward(const char *path)
{
    static const char *const HOMES[] = {E2B_HOME, OTHER_HOME, "~", "."};
    for (size_t i = 0; i < COUNT_OF(HOMES); i++)
        if (path_within(path, HOMES[i]))
            return xasprintf(SERVER_WORKSPACE "%s", path + strlen(HOMES[i]));
    return *path == '/' ? xstrdup(path)
                        : xasprintf(SERVER_WORKSPACE "%s%s", *path ? "/" : "", path);
}

char *path_outward(const char *path, const char *asked)
{
    return path_within(path, SERVER_WORKSPACE)
               ? xasprintf("%s%s", path_within(asked, OTHER_HOME) ? OTHER_HOME : E2B_HOME,
                           path + strlen(SERVER_WORKSPACE))
               : xstrdup(path);
}

struct script {
    script_done *done;
    void *context;
    struct buffer output, complaint;
    bool too_long;
};

static void on_output(void *context, bool is_stderr, struct bytes piece)
{
    struct script *script = context;
    script->too_long |= script->output.size + piece.size > MAX_OUTPUT;
    if (!script->too_long)
        buffer_add_bytes(is_stderr ? &script->complaint : &script->output, piece);
    buffer_truncate(&script->complaint, KIB);
}

static int judge(const struct script *script, const struct command_end *end, struct error *err)
{
    struct bytes complaint = bytes_trim(buffer_view(&script->complaint));
    if (script->too_long || end->too_loud)
        return error_usage(err, "the listing is too long; ask for less depth");
    if (end->exit_code == 0)
        return 0;
    if (end->exit_code == EXIT_EXISTS)
        return error_because(err, EEXIST, "that folder already exists");
    if (end->exit_code == EXIT_ABSENT)
        return error_because(err, ENOENT, "there is no such file in this sandbox");
    if (bytes_contain(complaint, "No such file"))
        return error_because(err, ENOENT, "%.*s", BYTES_ARG(complaint));
    return complaint.size ? error_usage(err, "%.*s", BYTES_ARG(complaint))
                          : error_set(err, "the sandbox could not run the operation");
}

static void on_done(void *context, const struct command_end *end, const struct error *err)
{
    AUTO_FREE struct script *script = context;
    struct error failure;
    if (err)
        failure = *err;
    if (err && err->number == EEXIST)
        failure.number = 0; /* or it would pass for a folder that exists */
    bool failed = err || judge(script, end, &failure) < 0;
    script->done(script->context, buffer_view(&script->output), failed ? &failure : NULL);
    buffer_free(&script->output);
    buffer_free(&script->complaint);
}

void script_run(struct gateway_session *sandbox, const char *text, json_t *arguments,
                script_done *done, void *context)
{
    static const struct command_handlers HANDLERS = {.output = on_output, .done = on_done};
    AUTO_JSON json_t *words = json_pack("[ssss]", "/bin/sh", "-c", text, "sh");
    AUTO_JSON json_t *env = json_pack("{ss}", "LC_ALL", "C");
    json_array_extend(words, arguments);
    struct command_order order = {
        .words = words, .env = env, .timeout = MAX_SECONDS, .background = true};
    struct script *script = xmalloc(sizeof *script);
    *script = (struct script){done, context};
    struct error err;
    error_usage(&err, "a path must be UTF-8");
    if (!arguments || !command_start(sandbox, &order, &HANDLERS, script, &err))
        on_done(script, NULL, &err);
    json_decref(arguments);
}
