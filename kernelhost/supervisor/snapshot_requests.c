#include "kernelhost/supervisor/snapshot_requests.h"

#include "base/json_view.h"
#include "kernelhost/supervisor/cell_ending.h"
#include "kernelhost/supervisor/file_changes.h"
#include "kernelhost/supervisor/hibernation.h"
#include "kernelhost/supervisor/jail_link.h"
#include "kernelhost/supervisor/publish.h"
#include "kernelhost/supervisor/waking.h"

#define MAX_UNREAD MIB
#define NO_STORE "this session has nowhere to keep snapshots"

static enum admission finish(struct request *request, json_t *content)
{
    AUTO_BUFFER struct buffer text = {0};
    json_object_update_missing_new(content, json_pack("{ss}", "status", "ok"));
    tree_dump(&text, content);
    json_decref(content);
    AUTO_MESSAGE struct message *reply = requests_reply(request, buffer_view(&text));
    request->cell ? running_cell_end(request, reply) : publish_end(request, reply);
    return ADMIT_ENDED;
}

static json_t *refusal(const struct error *err)
{
    const char *kind = err->number == ENOENT      ? "NotFound"
                       : err->number == EEXIST    ? "Exists"
                       : err->number == EDQUOT    ? "QuotaExceeded"
                       : err->kind == ERROR_USAGE ? "Refused"
                                                  : "Failed";
    return json_pack("{ss ss so s[]}", "status", "error", "ename", kind, "evalue",
                     tree_text(bytes_of(err->text)), "traceback");
}

static void keep_outcome(struct supervisor *s, const struct snapshot_job *job)
{
    struct snapshots *all = s->snapshots;
    json_decref(all->saved);
    all->saved = json_incref(job->result);
    all->save_error = job->err;
    if (job->failed && job->err.number == ESTALE)
        free_pointer(&all->same_as);
    else if (!job->failed && !job->cancelled && !job->in_cell)
        hibernation_saved(s, job->name, job->result);
}

/* True once the save has ended, well or not. Variables that are in an image need no engine. */
static bool save_step(struct request *request, struct snapshot_job job)
{
    struct supervisor *s = request->supervisor;
    struct snapshots *all = s->snapshots;
    if (snapshot_jobs_pending(s, true))
        return false;
    bool is_stale = !all->saved && all->save_error.number == ESTALE;
    if (request->snapshot_step == STEP_SAVING && !is_stale)
        return true;
    if (!waking_wake(s, !is_stale && !requests_is_cell(request)))
        return false;
    job.task = TASK_SAVE;
    job.done = keep_outcome;
    job.files = true;
    snapshot_job_start(s, &job);
    request->snapshot_step = STEP_SAVING;
    return false;
}

static int check_name(const char *name, struct error *err)
{
    return name && snapshot_name_valid(name)
               ? 0
               : error_usage(err, "that cannot be a snapshot's name: " SNAPSHOT_NAME_RULE);
}

static enum admission take_snapshot(struct request *request)
{
    struct supervisor *s = request->supervisor;
    struct error err;
    bool for_branch = scan_bool(message_field(request->message, "for_branch"), false);
    AUTO_FREE char *name =
        for_branch ? xstrdup(SNAPSHOT_BRANCH) : scan_dup(message_field(request->message, "id"));
    if (!for_branch && check_name(name, &err) < 0)
        return finish(request, refusal(&err));
    if (!save_step(request, (struct snapshot_job){.name = name, .is_new = !for_branch}))
        return ADMIT_LATER;
    if (!s->snapshots->saved) {
        error_wrap(&s->snapshots->save_error, "cannot make the snapshot");
        return finish(request, refusal(&s->snapshots->save_error));
    }
    json_t *described = snapshot_describe(name, s->snapshots->saved);
    if (!for_branch)
        publish_tree(s, "snapshot_saved", described);
    return finish(request, described);
}

/* NULL if the way back was interrupted, as by a restart. */
static json_t *arrival_problems(const struct supervisor *s)
{
    return json_object_get(s->snapshots->arrival, "problems");
}

static const char *arrival_error(const struct supervisor *s)
{
    return tree_string(s->snapshots->arrival, "error", "it was interrupted");
}

static enum admission fail_restore(struct request *request, const char *name, const char *why)
{
    struct supervisor *s = request->supervisor;
    const json_t *problems = request->snapshot_step == STEP_RETURNING ? arrival_problems(s) : NULL;
    AUTO_FREE char *missing = problems_text(problems);
    struct error err;
    error_set(&err, "cannot restore snapshot \"%s\": %s. %s%s", name, why,
              !problems  ? "The session could not go back to where it was: its variables are lost, "
                           "and its files may be a mixture"
              : *missing ? "Files and variables are as they were, but for "
                         : "Files and variables are as they were",
              missing);
    AUTO_JSON json_t *event = json_pack("{ss sb}", "id", name, "kept", problems && !*missing);
    publish_tree(s, "restore_failed", event);
    return finish(request, refusal(&err));
}

static enum admission restore(struct request *request)
{
    struct supervisor *s = request->supervisor;
    struct snapshots *all = s->snapshots;
    struct error err;
    AUTO_FREE char *name = scan_dup(message_field(request->message, "id"));
    if (check_name(name, &err) < 0)
        return finish(request, refusal(&err));
    if (request->snapshot_step <= STEP_SAVING) {
        if (!save_step(request, (struct snapshot_job){.name = SNAPSHOT_BEFORE, .needs = name}))
            return ADMIT_LATER;
        if (!all->saved && all->save_error.number == ENOENT)
            return finish(request, refusal(&all->save_error));
        request->snapshot_step = all->saved ? STEP_GOING : STEP_GOING_ONCE;
        waking_go_back(s, name);
    }
    if (!waking_wake(s, false))
        return ADMIT_LATER;
    if (request->snapshot_step == STEP_RETURNING)
        return fail_restore(request, name, all->save_error.text);
    if (arrival_problems(s)) {
        json_t *outcome = json_pack("{ss sO}", "id", name, "not_restored", arrival_problems(s));
        publish_tree(s, "snapshot_restored", outcome);
        return finish(request, outcome);
    }
    if (request->snapshot_step == STEP_GOING_ONCE)
        return fail_restore(request, name, arrival_error(s));
    error_set(&all->save_error, "%s", arrival_error(s));
    request->snapshot_step = STEP_RETURNING;
    waking_go_back(s, SNAPSHOT_BEFORE);
    requests_advance(s);
    return ADMIT_LATER;
}

/* Undoing a cell */

static enum admission finish_undo(struct request *request)
{
    struct supervisor *s = request->supervisor;
    if (!waking_wake(s, false))
        return ADMIT_LATER;
    AUTO_FREE char *missing = problems_text(arrival_problems(s));
    AUTO_FREE char *notice =
        !arrival_problems(s)
            ? xasprintf("The cell could not be undone (%s). The variables are lost, and the files "
                        "may be a mixture.",
                        arrival_error(s))
        : *missing
            ? xasprintf("The cell was undone, files included, but not all came back: %s.", missing)
            : NULL;
    free_pointer(&s->pending_notice);
    if (arrival_problems(s))
        file_changes_free(&request->files);
    if (notice)
        publish_notice(request, notice);
    running_cell_undone(request, notice ? STATE_LOST : STATE_ROLLED_BACK);
    return ADMIT_ENDED;
}

/* A cell that relies on being undone does not run if it could not be. */
static enum admission prepare_undo(struct request *request)
{
    struct supervisor *s = request->supervisor;
    struct stop_reason refused = {CAUSE_DENIED};
    if (!snapshots_are_sessions(s))
        error_set(&refused.detail, NO_STORE);
    else if (!save_step(request, (struct snapshot_job){.name = SNAPSHOT_BEFORE}))
        return ADMIT_LATER;
    else if (!s->snapshots->saved)
        refused.detail = s->snapshots->save_error;
    else
        request->snapshot_step = STEP_SAVED;
    if (request->snapshot_step == STEP_SAVED)
        return ADMIT_SEND;
    error_wrap(&refused.detail, "The cell did not run, since it could not be undone");
    running_cell_fail(request, &refused);
    return ADMIT_ENDED;
}

static bool may_change_variables(const struct message *message)
{
    static const char *const HARMLESS[] = {
        "complete_request",  "inspect_request",   "history_request",    "is_complete_request",
        "comm_info_request", "variables_request", "checkpoint_request",
    };
    for (size_t i = 0; i < COUNT_OF(HARMLESS); i++)
        if (message_is(message, HARMLESS[i]))
            return false;
    return message->channel != CHANNEL_HOST || message_is(message, "guest_drop_context");
}

enum admission snapshots_admit(struct request *request)
{
    struct supervisor *s = request->supervisor;
    const struct message *message = request->message;
    if (message->channel == CHANNEL_CONTROL || message_is(message, "kernel_info_request"))
        return ADMIT_SEND;
    hibernation_disturb(s, false);
    if (requests_is_for_snapshots(request) && (!snapshots_are_sessions(s)))
        return finish(request, refusal(&(struct error){ERROR_USAGE, 0, NO_STORE}));
    if (requests_is_for_snapshots(request))
        return message_is(message, "restore_request") ? restore(request) : take_snapshot(request);
    if (message->channel == CHANNEL_HOST && message_is(message, "settle"))
        return waking_wake(s, true) ? finish(request, json_object()) : ADMIT_LATER;
    if (request->snapshot_step == STEP_RETURNING)
        return finish_undo(request);
    if (requests_is_cell(request) && request->snapshot_step != STEP_SAVED &&
        scan_equals(message_extra(message, "on_error"), "restore")) {
        enum admission admission = prepare_undo(request);
        if (admission != ADMIT_SEND)
            return admission;
    }
    bool changes = may_change_variables(message);
    if (!waking_wake(s, !changes && message->channel == CHANNEL_HOST))
        return ADMIT_LATER;
    hibernation_disturb(s, changes);
    return ADMIT_SEND;
}

/* The magics, which the engine waits in. It takes any order that comes meanwhile. */

static void answer_magic(struct supervisor *s, json_t *content)
{
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, content);
    json_decref(content);
    jail_link_tell(s, "snapshot_call_reply", buffer_view(&text));
}

static void on_magic_done(struct supervisor *s, const struct snapshot_job *job)
{
    if (job->failed)
        answer_magic(s, refusal(&job->err));
    else if (job->task == TASK_PUT_BACK)
        snapshot_job_start(
            s, &(struct snapshot_job){TASK_LOAD, job->name, on_magic_done, .in_cell = true});
    else
        answer_magic(s, json_pack("{sO}", "result", job->result));
}

void snapshots_on_magic(struct supervisor *s, struct message *call)
{
    static const char *const VERBS[] = {[TASK_SAVE] = "save",
                                        [TASK_PUT_BACK] = "restore",
                                        [TASK_DELETE] = "delete",
                                        [TASK_LIST] = "list"};
    enum snapshot_task task = TASK_SAVE;
    while (task < TASK_LIST &&
           !(VERBS[task] && scan_equals(message_field(call, "do"), VERBS[task])))
        task++;
    AUTO_FREE char *name = scan_dup(message_field(call, "name"));
    struct error err;
    if (link_backlog(s->link) > MAX_UNREAD)
        return;
    if (s->config->snapshots < 0)
        error_usage(&err, NO_STORE);
    else if (!requests_running(s, NULL) || snapshot_jobs_pending(s, false))
        error_usage(&err, "only a running cell can do that, one thing at a time");
    else if (task == TASK_LIST || check_name(name, &err) == 0) {
        snapshot_job_start(
            s, &(struct snapshot_job){task, name, on_magic_done, .files = true, .in_cell = true});
        return;
    }
    answer_magic(s, refusal(&err));
}
