#include "kernelhost/receipts/replay.h"

#include <fcntl.h>

#include "base/json_view.h"
#include "base/log.h"
#include "base/text.h"
#include "kernelhost/receipts/steps.h"
#include "kernelhost/session/blocking_client.h"
#include "sandbox/unprivileged.h"

#define MAX_QUOTED 60

bool step_ran(const json_t *step)
{
    static const char *const NOT_RUN[] = {"denied", "needs_approval", "aborted", "unfinished"};
    for (size_t i = 0; i < COUNT_OF(NOT_RUN); i++)
        if (same(tree_string(step, "status", ""), NOT_RUN[i]))
            return false;
    return same(tree_string(step, "step", ""), "cell");
}

static struct bytes code_of(const json_t *step)
{
    const json_t *code = json_object_get(step, "code");
    return (struct bytes){json_string_value(code), json_string_length(code)};
}

/* Takes the content. Only what once succeeded is asked for, so a refusal is worth telling. */
static int ask(struct client *client, enum channel channel, const char *type, json_t *content,
               struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, content);
    json_decref(content);
    AUTO_MESSAGE struct message *reply = client_ask(client, channel, type, buffer_view(&text), err);
    AUTO_FREE char *refusal = reply ? scan_dup(message_field(reply, "evalue")) : NULL;
    if (refusal)
        log_warning(NULL, "in the rerun: %s", refusal);
    return reply ? 0 : -1;
}

static int replay_cell(struct client *client, const json_t *step, struct error *err)
{
    AUTO_JSON json_t *kept = json_object();
    for (size_t i = 0; i < COUNT_OF(STEP_EXTRAS); i++)
        json_object_set(kept, STEP_EXTRAS[i], json_object_get(step, STEP_EXTRAS[i]));
    AUTO_BUFFER struct buffer extras = {0};
    AUTO_BUFFER struct buffer expressions = {0};
    tree_dump(&extras, kept);
    if (json_is_object(json_object_get(step, "expressions")))
        tree_dump(&expressions, json_object_get(step, "expressions"));
    const struct execution execution = {
        .expressions = buffer_view(&expressions),
        .extras = buffer_view(&extras),
        .code = code_of(step),
        .timeout = json_number_value(json_object_get(step, "timeout_ms")) / 1000,
        .silent = json_is_true(json_object_get(step, "silent")),
    };
    AUTO_MESSAGE struct message *reply = client_execute(client, &execution, err);
    if (!reply)
        return -1;
    if (message_extra(reply, "start_failure").data) {
        AUTO_FREE char *reason = scan_dup(message_field(reply, "evalue"));
        bool machine = scan_number(message_extra(reply, "start_failure"), 0) == ERROR_MACHINE;
        error_set(err, "%s", reason ? reason : "the jail could not start");
        return error_as(err, machine ? ERROR_MACHINE : ERROR_FAILED);
    }
    return 0;
}

struct replay {
    int socket;
    const json_t *steps;
    struct client *client;
    json_t *snapshots; /* what each id of the receipt's is called now */
};

/* Most snapshots are never gone back to, and would only take time and room. */
static bool is_restored_later(const json_t *steps, size_t index, const char *id)
{
    for (const json_t *step; (step = json_array_get(steps, ++index));)
        if (bytes_contain(code_of(step), "%restore") ||
            (same(tree_string(step, "step", ""), "restore") &&
             same(tree_string(step, "id", ""), id)))
            return true;
    return false;
}

/* An id can be used again after a deletion, which no step records. */
static int save(struct replay *replay, const char *id, size_t index, struct error *err)
{
    AUTO_FREE char *name = *id && !json_object_get(replay->snapshots, id)
                               ? xstrdup(id)
                               : xasprintf("rerun-%zu", index);
    json_object_set_new(replay->snapshots, id, json_string(name));
    return ask(replay->client, CHANNEL_SHELL, "snapshot_request", json_pack("{ss}", "id", name),
               err);
}

static int restore(struct replay *replay, const char *id, struct error *err)
{
    return ask(replay->client, CHANNEL_SHELL, "restore_request",
               json_pack("{ss}", "id", tree_string(replay->snapshots, id, id)), err);
}

static int replay_step(struct replay *replay, size_t index, struct error *err)
{
    const json_t *step = json_array_get(replay->steps, index);
    const char *kind = tree_string(step, "step", ""), *id = tree_string(step, "id", "");
    AUTO_FREE char *request = xasprintf("%s_request", kind);
    if (step_ran(step))
        return replay_cell(replay->client, step, err);
    if (same(kind, "restart"))
        return ask(replay->client, CHANNEL_HOST, kind, json_object(), err);
    if (same(kind, "checkpoint") || same(kind, "rollback"))
        return ask(replay->client, CHANNEL_SHELL, request,
                   json_pack("{ss*}", "name", tree_string(step, "name", NULL)), err);
    if (same(kind, "snapshot") && is_restored_later(replay->steps, index, id))
        return save(replay, id, index, err);
    if (same(kind, "restore"))
        return restore(replay, id, err);

    /* A whole wake changes nothing. The same round trip loses what another one lost. */
    if (same(kind, "wake") && json_array_size(json_object_get(step, "not_restored")))
        return save(replay, "", index, err) < 0 ? -1 : restore(replay, "", err);
    if (same(kind, "command"))
        log_warning(NULL, "step %zu was a command, which a rerun leaves out", index + 1);
    return 0;
}

static int send_steps(void *context, UNUSED struct buffer *answer, struct error *err)
{
    struct replay *replay = context;
    AUTO_CLIENT struct client *client = replay->client =
        client_new(fcntl(replay->socket, F_DUPFD_CLOEXEC, 0));
    AUTO_JSON json_t *snapshots = replay->snapshots = json_object();
    for (size_t i = 0; i < json_array_size(replay->steps); i++)
        if (replay_step(replay, i, err) < 0)
            return -1;
    return 0;
}

int replay_steps(int socket, const json_t *steps, struct error *err)
{
    struct replay replay = {socket, steps};
    const struct unprivileged_task task = {send_steps, &replay, privilege_account(), {{socket}, 1}};
    AUTO_BUFFER struct buffer nothing = {0};
    return unprivileged_call(&task, 0, &nothing, err);
}

static const json_t *next_run(const json_t *steps, size_t *index)
{
    while (*index < json_array_size(steps) && !step_ran(json_array_get(steps, *index)))
        ++*index;
    return json_array_get(steps, (*index)++);
}

static int blame(size_t number, const json_t *step, struct error *err)
{
    struct bytes code = bytes_trim(code_of(step)), line = NO_BYTES;
    bytes_split(&code, '\n', &line);
    AUTO_BUFFER struct buffer quoted = {0};
    text_escape_controls(&quoted, utf8_head(line, MAX_QUOTED));
    return error_wrap(err, "cell %zu (%s%s) differs", number, buffer_view(&quoted).data,
                      code.size || line.size > MAX_QUOTED ? " ..." : "");
}

int replay_compare(const json_t *before, const json_t *now, struct error *err)
{
    size_t i = 0, j = 0, number = 1;
    for (const json_t *old; (old = next_run(before, &i));
         number += !json_object_get(old, "prepared")) {
        const json_t *new = next_run(now, &j);
        const char *was = tree_string(old, "status", ""),
                   *is = tree_string(new, "status", "not run");
        if (!same(was, is))
            error_set(err, "its status was %s and is %s", was, is);
        else if (!json_is_null(json_object_get(old, "outputs")) &&
                 !same(tree_string(old, "outputs", ""), tree_string(new, "outputs", "")))
            error_set(err, "its outputs have changed");
        else
            continue;
        return blame(number, old, err);
    }
    return 0;
}
