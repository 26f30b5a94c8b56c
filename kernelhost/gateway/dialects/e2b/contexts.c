/* A context is a namespace of its own in the sandbox's one kernel, with a working directory. */
#include <strings.h>

#include "kernelhost/gateway/dialects/e2b/e2b.h"

#define NOTE "e2b_contexts" /* {id: {id, language, cwd}} */
#define MAX_CONTEXTS 64

/* Each cell is a new shell, which takes over the last one's folder, variables and functions. */
#define SHELL_STATE "/tmp/.bash-context-"
#define SHELL_PREFIX                                                                               \
    "%%%%bash\n_state=" SHELL_STATE "%s _given=$(declare -p); . $_state 2>/dev/null; "             \
    "trap '{ declare -p | grep -vxF \"$_given\" | grep -vE \"^declare -\\S+ "                      \
    "(_|BASH|PWD|PIPEST)\"; "                                                                      \
    "declare -f; printf \"cd %%q\" \"$PWD\"; } >$_state' EXIT; "

/* The SDKs' names for what a TypeScript kernel runs. */
static bool is_script(const char *language)
{
    return same(language, "typescript") || same(language, "ts") || same(language, "javascript") ||
           same(language, "js");
}

static const char *other_kernel_for(const struct resolved_profile *resolved, const char *language)
{
    const struct strings *kernels = &resolved->other_kernels;
    const char *exact = variables_get(kernels, same(language, "js") ? "javascript" : language);
    return exact || !is_script(language) ? exact : variables_get(kernels, "typescript");
}

bool language_prefix(struct buffer *out, struct request *request,
                     const struct gateway_session *sandbox, const char *language,
                     const char *context)
{
    const char *own = sandbox->resolved ? sandbox->resolved->language : "";
    if (!language || strcasecmp(language, own) == 0 ||
        (same(own, "typescript") && is_script(language)))
        return true;
    if (same(own, "python") && same(language, "bash")) {
        if (context)
            buffer_printf(out, SHELL_PREFIX, context);
        else
            buffer_add_text(out, "%%bash\n");
        return true;
    }
    const char *kernel = sandbox->resolved ? other_kernel_for(sandbox->resolved, language) : NULL;
    if (kernel) {
        buffer_printf(out, "%%%%kernel %s\n", kernel);
        return true;
    }
    request_refuse(request, 400, "not_supported",
                   "The language \"%.64s\" is not supported in this sandbox, which runs %s. Create "
                   "one whose template is a profile for that language, or install its Jupyter "
                   "kernel beside the profile's Python.",
                   language, own);
    return false;
}

static json_t *stored(const struct gateway_session *sandbox)
{
    return json_object_get(sandbox->record.notes, NOTE);
}

bool contexts_exist(const struct gateway_session *sandbox)
{
    return json_object_size(stored(sandbox)) > 0;
}

json_t *context_find(struct request *request, const struct gateway_session *sandbox, const char *id)
{
    json_t *context = json_object_get(stored(sandbox), id);
    if (!context)
        request_refuse(request, 404, "not_found", "There is no context %.128s.", id);
    return context;
}

/* NULL removes it. False means that the request was refused. */
static bool store(struct request *request, struct gateway_session *sandbox, const char *id,
                  json_t *context)
{
    struct error err;
    json_t *contexts = stored(sandbox) ? json_copy(stored(sandbox)) : json_object();
    if (context)
        json_object_set(contexts, id, context);
    else
        json_object_del(contexts, id);
    if (session_note(sandbox, NOTE, contexts, &err) == 0)
        return true;
    request_fail(request, &err);
    return false;
}

void contexts_create(struct request *request)
{
    AUTO_JSON json_t *body = request_json(request);
    struct gateway_session *sandbox = body ? sandbox_of(request) : NULL;
    const char *language = tree_string(body, "language", "python");
    AUTO_BUFFER struct buffer prefix = {0};
    if (!sandbox)
        return;
    if (!sandbox->resolved || sandbox->resolved->engine != ENGINE_PYTHON) {
        request_refuse(request, 501, "not_supported", "Contexts are not supported by this kernel.");
    } else if (json_object_size(stored(sandbox)) >= MAX_CONTEXTS) {
        request_refuse(request, 400, "too_many", "A sandbox has at most %d contexts.",
                       MAX_CONTEXTS);
    } else if (language_prefix(&prefix, request, sandbox, language, NULL)) {
        struct uuid id = uuid_new();
        AUTO_JSON json_t *context = json_pack("{ss ss ss}", "id", id.text, "language", language,
                                              "cwd", tree_string(body, "cwd", E2B_HOME));
        if (store(request, sandbox, id.text, context))
            request_reply_json(request, 200, TAKE(context));
    }
}

void contexts_list(struct request *request)
{
    struct gateway_session *sandbox = sandbox_of(request);
    if (!sandbox)
        return;
    json_t *list = json_array(), *context;
    const char *id;
    json_object_foreach (stored(sandbox), id, context)
        json_array_append(list, context);
    request_reply_json(request, 200, list);
}

static void on_dropped(void *request, UNUSED const struct message *reply, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        request_reply_empty(request, 204);
}

static void on_state_removed(void *request, UNUSED struct bytes output, const struct error *err)
{
    on_dropped(request, NULL, err);
}

/* The kernel makes a namespace on its first use, so forgetting one is how it is restarted. */
static void drop(struct request *request, bool for_good)
{
    const char *id = request->captures[0];
    struct gateway_session *sandbox = sandbox_of(request);
    const json_t *context = sandbox ? context_find(request, sandbox, id) : NULL;
    bool is_shell = same(tree_string(context, "language", ""), "bash");
    if (!context || (for_good && !store(request, sandbox, id, NULL)))
        return;
    struct error err;
    AUTO_FREE char *content = xasprintf("{\"id\":\"%s\"}", id);
    if (session_ask(sandbox, CHANNEL_HOST, "guest_drop_context", bytes_of(content),
                    is_shell ? NULL : on_dropped, request, &err) < 0)
        request_fail(request, &err);
    else if (is_shell)
        script_run(sandbox, "rm -f " SHELL_STATE "$1", json_pack("[s]", id), on_state_removed,
                   request);
}

void contexts_remove(struct request *request)
{
    drop(request, true);
}

void contexts_restart(struct request *request)
{
    drop(request, false);
}
