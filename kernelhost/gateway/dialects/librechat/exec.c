/*
 * POST /exec: a new session gets copies of the listed files, runs the code once, and then rests as
 * the storage of what that made. Code in the kernel's language is a cell, so it has the preloaded
 * modules and meets the policy. Any other is a command.
 */
#include <strings.h>

#include "base/json_view.h"
#include "kernelhost/gateway/dialects/librechat/librechat.h"
#include "kernelhost/gateway/sessions/command.h"
#include "kernelhost/gateway/sessions/copy_file.h"
#include "kernelhost/gateway/sessions/execute.h"

#define MAX_INPUTS 1000

#define INTERPRET(program, file) "cat > /tmp/" file " && exec " program " /tmp/" file " \"$@\""
#define COMPILE(compiler, file)                                                                    \
    "cat > /tmp/" file " && (cd /tmp && " compiler ") && exec /tmp/main \"$@\""

static const struct language {
    const char *name, *kernel, *script;
} LANGUAGES[] = {
    {"py", "python", INTERPRET("python3", "main.py")},
    {"bash", "bash", INTERPRET("bash", "main.sh")},
    {"r", "r", INTERPRET("Rscript", "main.R")},
    {"js", "typescript", INTERPRET("node", "main.js")},
    {"ts", "typescript", INTERPRET("node", "main.ts")},
    {"php", "php", INTERPRET("php", "main.php")},
    {"java", "java", INTERPRET("java", "Main.java")},
    {"c", "c", COMPILE("cc -o main main.c -lm", "main.c")},
    {"cpp", "c++", COMPILE("c++ -o main main.cpp", "main.cpp")},
    {"d", "d", COMPILE("gdc -o main main.d", "main.d")},
    {"f90", "fortran", COMPILE("gfortran -o main main.f90", "main.f90")},
    {"go", "go", COMPILE("go build -o main main.go", "main.go")},
    {"rs", "rust", COMPILE("rustc -o main main.rs", "main.rs")},
};

struct exec {
    struct request *request;
    json_t *body, *caller;
    const struct language *language;
    struct gateway_session *session, *source; /* retained */
    size_t copied;                            /* of the body's files */
    struct execution *execution;
    struct command *command;
    bool unwanted;
    json_t *answer;
};

static json_t *inputs_of(const struct exec *exec)
{
    return json_object_get(exec->body, "files");
}

static void ignore_removal(UNUSED void *context, UNUSED const struct error *err)
{
}

/* Keeps the session only for what the code made. */
static void put_away(struct exec *exec)
{
    const struct token *token = exec->request->token;
    json_t *files = json_object_get(exec->answer, "files"), *file;
    size_t i, made = 0;
    json_array_foreach (files, i, file)
        made += !json_object_get(file, "inherited");
    if (!made) {
        registry_delete(exec->session, token, NULL, NULL);
        return;
    }
    session_stop(exec->session);
    json_array_foreach (files, i, file)
        if (json_object_get(file, "inherited"))
            files_remove(exec->session, token, tree_string(file, "name", ""), ignore_removal, NULL);
}

static void conclude(struct exec *exec, const struct error *err)
{
    if (exec->session && !exec->session->deleted)
        put_away(exec);
    if (err)
        request_fail(exec->request, err);
    else
        request_reply_json(exec->request, 200, json_incref(exec->answer));
    session_release(&exec->session);
    session_release(&exec->source);
    json_decref(exec->answer);
    json_decref(exec->caller);
    json_decref(exec->body);
    free(exec);
}

static const char *storage_in(const json_t *input)
{
    return tree_string(input, "storage_session_id", tree_string(input, "session_id", NULL));
}

static void add_files(struct exec *exec, const json_t *changes)
{
    AUTO_JSON json_t *unchanged = json_object();
    json_t *files = json_array(), *deleted = json_array(), *each;
    size_t i;
    json_array_foreach (inputs_of(exec), i, each)
        json_object_set_new(unchanged, tree_string(each, "name", ""),
                            json_pack("{sO ss}", "id", json_object_get(each, "id"),
                                      "storage_session_id", storage_in(each)));
    json_array_foreach (changes, i, each) {
        const char *name = tree_string(each, "path", "");
        json_t *input = json_object_get(unchanged, name);
        bool is_litter = !input && (*name == '.' || strstr(name, "__pycache__/"));
        if (same(tree_string(each, "change", ""), "deleted"))
            json_array_append_new(deleted, json_string(name));
        else if (!is_litter)
            json_array_append_new(files,
                                  json_pack("{ss ss ss sO*}", "id", file_id(name).text, "name",
                                            name, "storage_session_id", storage_id(exec->session),
                                            "modified_from", input));
        json_object_del(unchanged, name);
    }
    const char *name;
    json_object_foreach (unchanged, name, each) {
        json_object_update_new(each, json_pack("{ss sb}", "name", name, "inherited", true));
        json_array_append(files, each);
    }
    json_object_update_new(exec->answer,
                           json_pack("{so so}", "files", files, "deleted_files", deleted));
}

/* The model is shown nothing but the two streams and the files' names. */
static void make_answer(struct exec *exec, struct bytes result)
{
    struct error unreadable;
    struct bytes error = scan_get(result, "error");
    AUTO_BUFFER struct buffer out = {0};
    AUTO_BUFFER struct buffer said = {0};
    scan_string(&out, scan_get(result, "stdout"));
    scan_string(&said, scan_get(result, "stderr"));
    scan_string(&said, scan_get(error, "traceback"));
    AUTO_FREE char *name = scan_dup(scan_get(error, "name"));
    AUTO_FREE char *message = scan_dup(scan_get(error, "message"));
    if (name && message && !bytes_contain(buffer_view(&said), name))
        buffer_printf(&said, "\n%s: %s", name, message);
    if (scan_bool(scan_get(result, "timed_out"), false))
        buffer_add_text(&said, "\nThe program was stopped at its time limit.");
    if (scan_bool(scan_get(result, "truncated"), false))
        buffer_add_text(&said, "\nSome output, or some of the files' names, was cut.");
    int code = (int)scan_number(scan_get(result, "exit_code"), name != NULL);
    exec->answer = json_pack("{ss so so si}", "session_id", storage_id(exec->session), "stdout",
                             tree_text(buffer_view(&out)), "stderr", tree_text(buffer_view(&said)),
                             "code", code);
    AUTO_JSON json_t *changes = tree_parse(scan_get(result, "files"), &unreadable);
    add_files(exec, changes);
}

static void on_command_done(void *exec, const struct command_end *end, const struct error *err)
{
    if (!err)
        make_answer(exec, end->result);
    conclude(exec, err);
}

static void on_cleared(void *exec, UNUSED struct bytes result, UNUSED const struct error *err)
{
    conclude(exec, NULL);
}

/* A script's files are flushed when it exits; a cell's, when nothing refers to them any more. */
static void on_cell_done(void *context, struct bytes result, const struct error *err)
{
    static const struct execution_handlers HANDLERS = {.done = on_cleared};
    struct exec *exec = context;
    struct error ignored;
    struct cell_order clear = {.code = BYTES("globals().clear()"), .outputs_only = true};
    exec->execution = NULL;
    if (!err)
        make_answer(exec, result);
    bool made_files = json_array_size(json_object_get(exec->answer, "files"));
    if (!made_files || !same(exec->language->name, "py") ||
        !execution_start(exec->session, &clear, &HANDLERS, exec, &ignored))
        conclude(exec, err);
}

static int run(struct exec *exec, struct error *err)
{
    static const struct execution_handlers CELL = {.done = on_cell_done};
    static const struct command_handlers COMMAND = {.done = on_command_done};
    json_t *code = json_object_get(exec->body, "code"),
           *arguments = json_object_get(exec->body, "args");
    struct bytes text = {json_string_value(code), json_string_length(code)};
    if (!json_array_size(arguments) &&
        strcasecmp(exec->language->kernel, exec->session->resolved->language) == 0) {
        exec->execution =
            execution_start(exec->session, &(struct cell_order){.code = text}, &CELL, exec, err);
        return exec->execution ? 0 : -1;
    }
    AUTO_JSON json_t *words = json_pack("[ssss]", "sh", "-c", exec->language->script, "sh");
    json_array_extend(words, arguments);
    struct command_order order = {.words = words, .input = text, .token = exec->request->token};
    exec->command = command_start(exec->session, &order, &COMMAND, exec, err);
    return exec->command ? 0 : -1;
}

static struct gateway_session *source_of(const struct exec *exec, const json_t *input,
                                         struct error *err)
{
    const json_t *number = json_object_get(input, "version");
    AUTO_FREE char *version =
        json_is_integer(number) ? xasprintf("%lld", json_integer_value(number)) : NULL;
    AUTO_JSON json_t *owner = owner_of(exec->caller, tree_string(input, "kind", NULL),
                                       tree_string(input, "resource_id", NULL),
                                       tree_string(input, "version", version), err);
    if (!owner || file_check_name(tree_string(input, "name", ""), err) < 0)
        return NULL;
    if (!storage_in(input) || !tree_string(input, "id", NULL)) {
        error_usage(err, "each file needs an \"id\" and a \"storage_session_id\"");
        return NULL;
    }
    struct gateway_session *source = storage_find(exec->request, storage_in(input), owner, err);
    if (!source)
        err->number = EACCES; /* also for one that is gone */
    return source;
}

static void go_on(void *context, const struct error *err);

static void on_source_listed(void *context, json_t *listing, const struct error *err)
{
    struct exec *exec = context;
    const json_t *input = json_array_get(inputs_of(exec), exec->copied++);
    const char *name = tree_string(input, "name", "");
    const char *path =
        tree_string(file_with_id(listing, tree_string(input, "id", "")), "path", NULL);
    struct error gone;
    error_because(&gone, EACCES, "the file \"%s\" is gone; upload it again", name);
    if (err || !path)
        conclude(exec, err ? err : &gone);
    else
        copy_file((struct file_place){exec->source, path}, (struct file_place){exec->session, name},
                  exec->request->token, go_on, exec);
}

/* Copies the next file, or after the last runs the code. */
static void go_on(void *context, const struct error *err)
{
    struct exec *exec = context;
    struct error failure;
    error_usage(&failure, "the client left");
    const json_t *input = json_array_get(inputs_of(exec), exec->copied);
    struct gateway_session *source = input ? source_of(exec, input, &failure) : NULL;
    session_release(&exec->source);
    if (err || exec->unwanted || (input ? !source : run(exec, &failure) < 0)) {
        conclude(exec, err ? err : &failure);
    } else if (source) {
        exec->source = session_retain(source);
        files_list(source, "", on_source_listed, exec);
    }
}

static void on_gone(void *context)
{
    struct exec *exec = context;
    exec->unwanted = true;
    if (exec->execution)
        execution_interrupt(exec->execution);
    if (exec->command)
        command_kill(exec->command);
}

static int prepare(struct exec *exec, struct error *err)
{
    const char *language = tree_string(exec->body, "lang", "");
    for (size_t i = 0; i < COUNT_OF(LANGUAGES); i++)
        exec->language = same(language, LANGUAGES[i].name) ? &LANGUAGES[i] : exec->language;
    if (!exec->language)
        return error_usage(err, "there is no language \"%.32s\"", language);
    if (!tree_string(exec->body, "code", NULL))
        return error_usage(err, "\"code\" must be a string");
    if (bytes_is(bytes_of(request_header(exec->request, "X-CodeAPI-Expected-Profile")), "stateful"))
        return error_because(err, EEXIST,
                             "stateful sessions are not supported here; use MCP for them");
    json_t *inputs = inputs_of(exec), *input;
    if (json_array_size(inputs) > MAX_INPUTS ||
        (inputs && !json_is_null(inputs) && !json_is_array(inputs)))
        return error_usage(err, "\"files\" must be a list of at most %d", MAX_INPUTS);
    size_t i;
    json_array_foreach (inputs, i, input)
        if (!source_of(exec, input, err))
            return -1;
    struct gateway_session *session = storage_create(exec->request, exec->caller, false, err);
    exec->session = session ? session_retain(session) : NULL;
    return session ? 0 : -1;
}

void librechat_exec(struct request *request)
{
    static const struct request_handlers CLIENT = {.gone = on_gone};
    json_t *body = request_json(request);
    if (!body)
        return;
    struct error err;
    struct exec *exec = xmalloc(sizeof *exec);
    *exec = (struct exec){request, body, caller_of(request, tree_string(body, "user_id", NULL))};
    request_follow(request, &CLIENT, exec);
    if (prepare(exec, &err) < 0)
        conclude(exec, &err);
    else
        go_on(exec, NULL);
}
