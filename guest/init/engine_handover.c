/*
 * Which process is the engine. checkpoints.py in the engine is the other side.
 *
 *     STARTING --live--> LIVE --return--> LEAVING --reaped--> WAKING --live--> LIVE
 *                          \--reaped, with a rescue point------/
 *
 * Where no parked engine is the heir, a new interpreter is, and the phase is STARTING again: after
 * a death that leaves only checkpoints, and for an engine that finds that it should have begun
 * cold.
 */
#include <signal.h>
#include <unistd.h>

#include "base/json_view.h"
#include "base/units.h"
#include "guest/init/process.h"
#include "guest/init/relay.h"

#define ENGINE_SCRIPT "/run/kernelhost/python/start.py"
#define WAKE_SIGNAL SIGUSR1
#define KILLED (128 + SIGKILL)

/* A message from the engine, with the descriptors that a handler may take. */
struct call {
    struct message *message;
    struct descriptors *attached;
};

void handover_end(struct relay *relay, int status)
{
    relay->phase = PHASE_ENDED;
    relay->status = status;
    event_base_loopbreak(relay->host.loop);
}

static pid_t pid_in(const struct message *message)
{
    double pid = scan_number(message_field(message, "pid"), 0);
    return pid > 1 && pid <= INT32_MAX ? (pid_t)pid : 0;
}

static char *name_in(const struct message *message)
{
    char *name = scan_dup(message_field(message, "name"));
    if (name && !*name)
        free_pointer(&name);
    return name;
}

/* With the name in question, if any, and all that are left. */
static struct message *listing(struct relay *relay, const struct message *request, const char *name)
{
    AUTO_BUFFER struct buffer members = {0};
    if (name)
        buffer_printf(&members, ",\"name\":\"%s\"", name);
    buffer_add_text(&members, ",\"checkpoints\":");
    checkpoints_list(&relay->checkpoints, &members);
    return reply_ok(&relay->host, request, members.data);
}

static void answer(struct relay *relay, const struct message *request, const char *name)
{
    AUTO_MESSAGE struct message *reply = listing(relay, request, name);
    engine_socket_send(&relay->answers, reply);
}

static int delete_named(struct relay *relay, const char *name, struct error *err)
{
    struct checkpoint *found = checkpoints_find(&relay->checkpoints, name, err);
    if (found)
        checkpoints_remove(&relay->checkpoints, found);
    return found ? 0 : -1;
}

void handover_list(struct relay *relay, struct message *request)
{
    struct error err;
    AUTO_FREE char *name = scan_dup(message_field(request, "delete"));
    AUTO_MESSAGE struct message *reply = name && delete_named(relay, name, &err) < 0
                                             ? reply_error(&relay->host, request, &err)
                                             : listing(relay, request, NULL);
    link_send(relay->host.link, reply);
}

void handover_blame_checkpoints(struct relay *relay)
{
    uint64_t held = 0;
    for (size_t i = 0; i < relay->checkpoints.count; i++)
        held += checkpoint_size(&relay->checkpoints.saved[i]);
    double limit =
        scan_number(scan_get(message_field(relay->configuration, "limits"), "memory"), 0);
    if (limit <= 0 || (double)held < limit / 4)
        return;
    AUTO_FREE char *text =
        xasprintf("Checkpoints hold %s of this session's memory. Delete some with %%checkpoint -d "
                  "NAME, or use snapshots, which are kept on disk.",
                  size_text(held).text);
    relay_tell_user(relay, text);
}

static void report_rescue(struct relay *relay)
{
    engine_socket_recall(&relay->requests);
    host_say(&relay->host, CHANNEL_HOST, "restored", NULL, "{\"status\":%d,\"state\":\"%s\"}",
             relay->status,
             relay->variables_lost                                      ? "lost"
             : relay->cell_begun || relay->checkpoints.undoes_last_cell ? "rolled_back"
                                                                        : "kept");
    relay->variables_lost = relay->checkpoints.undoes_last_cell = false;
    relay->status = -1;
    relay->just_rescued = relay->rescue_unheard = true;
    relay->cell_sent = relay->cell_begun = relay->interrupt_owed = false;
    if (relay->configuration)
        engine_socket_send(&relay->requests, relay->configuration);
}

static int on_live(struct relay *relay, struct call call, UNUSED struct error *err)
{
    if (relay->phase != PHASE_STARTING && relay->phase != PHASE_WAKING)
        return 0;
    /* An interpreter may be a script that stays as the engine's parent, and is what init reaps. */
    if (relay->phase == PHASE_WAKING || !relay->engine)
        relay->engine = pid_in(call.message);
    if (!relay->interpreter)
        relay->interpreter = scan_dup(message_field(call.message, "interpreter"));
    relay->phase = PHASE_LIVE;
    checkpoints_forget(&relay->checkpoints, relay->engine);
    if (relay->status >= 0)
        report_rescue(relay);
    else if (kill(relay->engine, 0) < 0)
        handover_end(relay, KILLED);
    return 0;
}

static int on_rescue_point(struct relay *relay, struct call call, UNUSED struct error *err)
{
    AUTO_FREE char *reason = scan_dup(message_field(call.message, "reason"));
    checkpoints_set_rescue(&relay->checkpoints, pid_in(call.message), reason);
    checkpoints_take_gauges(&relay->checkpoints, call.attached);
    return 0;
}

static int on_save(struct relay *relay, struct call call, struct error *err)
{
    AUTO_FREE char *name = name_in(call.message);
    if (!pid_in(call.message))
        return error_set(err, "A checkpoint needs a process.");
    struct checkpoint *made = checkpoints_add(&relay->checkpoints, name, pid_in(call.message), err);
    if (!made)
        return -1;
    if (call.attached->count)
        made->gauge = take_fd(&call.attached->fds[0]);
    answer(relay, call.message, made->name);
    return 0;
}

static int on_list(struct relay *relay, struct call call, UNUSED struct error *err)
{
    answer(relay, call.message, NULL);
    return 0;
}

static int on_delete(struct relay *relay, struct call call, struct error *err)
{
    AUTO_FREE char *name = name_in(call.message);
    if (delete_named(relay, name, err) < 0)
        return -1;
    answer(relay, call.message, NULL);
    return 0;
}

/* On success there is no answer: the engine that asked is killed. */
static int leave_for(struct relay *relay, pid_t heir, struct message *testament, struct error *err)
{
    if (relay->phase != PHASE_LIVE)
        return error_set(err, "A rollback is already under way.");
    relay->phase = PHASE_LEAVING;
    relay->heir = heir;
    relay->testament = message_retain(testament);
    process_signal(relay->engine, SIGKILL);
    return 0;
}

static int on_return(struct relay *relay, struct call call, struct error *err)
{
    AUTO_FREE char *name = name_in(call.message);
    struct checkpoint *found = checkpoints_find(&relay->checkpoints, name, err);
    if (!found)
        return -1;
    checkpoints_set_rescue(&relay->checkpoints, 0, NULL);
    AUTO_FREE char *quoted = xasprintf("\"%s\"", found->name);
    AUTO_MESSAGE struct message *testament =
        message_with_member(call.message, PART_CONTENT, "name", bytes_of(quoted));
    return leave_for(relay, found->pid, testament, err);
}

static int on_undo(struct relay *relay, struct call call, struct error *err)
{
    const struct checkpoints *all = &relay->checkpoints;
    if (!all->rescue)
        return error_set(err, "%s", all->no_rescue ? all->no_rescue : "none was taken");
    return leave_for(relay, all->rescue, call.message, err);
}

static int on_start_cold(struct relay *relay, struct call call, struct error *err)
{
    checkpoints_set_rescue(&relay->checkpoints, 0, NULL);
    return leave_for(relay, 0, call.message, err);
}

static const struct {
    const char *type;
    int (*handle)(struct relay *relay, struct call call, struct error *err);
} HANDLERS[] = {
    {"live", on_live},     {"rescue_point", on_rescue_point},
    {"save", on_save},     {"list", on_list},
    {"delete", on_delete}, {"return", on_return},
    {"undo", on_undo},     {"start_cold", on_start_cold},
};

bool handover_handle(struct relay *relay, struct message *message, struct descriptors *attached)
{
    for (size_t i = 0; i < COUNT_OF(HANDLERS); i++) {
        if (!message_is(message, HANDLERS[i].type))
            continue;
        struct error err;
        if (HANDLERS[i].handle(relay, (struct call){message, attached}, &err) < 0) {
            AUTO_MESSAGE struct message *reply = reply_error(&relay->host, message, &err);
            engine_socket_send(&relay->answers, reply);
        }
        return true;
    }
    return false;
}

static pid_t start_interpreter(struct relay *relay, bool is_heir, struct error *err)
{
    int pair[2];
    if (packet_pair(pair) < 0)
        return error_system(err, "cannot make a socket for the engine");
    AUTO_CLOSE int ours = pair[0];
    AUTO_CLOSE int theirs = pair[1];
    struct process_plan plan = {
        .argv = (char *[]){relay->interpreter, ENGINE_SCRIPT, is_heir ? "heir" : NULL,
                           relay->host.session, NULL},
        .environment = relay->host.environment.items,
        .fds = {{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, theirs}, 4},
    };
    return relay_equip(relay, ours, err) < 0 ? -1 : process_start(&plan, err);
}

void handover_start(struct relay *relay, struct message *testament)
{
    if (testament) {
        engine_socket_recall(&relay->answers);
        engine_socket_send(&relay->answers, relay->configuration);
        engine_socket_send(&relay->answers, testament);
    }
    struct error err;
    relay->phase = PHASE_STARTING;
    if ((relay->engine = start_interpreter(relay, testament, &err)) < 0)
        handover_end(relay, error_report(&err));
}

static void wake(struct relay *relay, pid_t heir, struct message *testament)
{
    if (!heir) {
        handover_start(relay, testament);
        return;
    }
    if (heir == relay->checkpoints.rescue)
        relay->checkpoints.rescue = 0;
    relay->phase = PHASE_WAKING;
    relay->engine = heir;
    engine_socket_recall(&relay->answers);
    engine_socket_send(&relay->answers, testament);
    if (kill(heir, WAKE_SIGNAL) < 0)
        handover_end(relay, MAX(relay->status, KILLED));
}

/* A rescue point can hold the very task that crashed, and would then be returned to for ever. */
static bool can_go_on(const struct relay *relay)
{
    return relay->phase == PHASE_LIVE && !relay->just_rescued &&
           (relay->checkpoints.rescue || (relay->checkpoints.count && relay->interpreter));
}

static void explain_loss(struct relay *relay)
{
    AUTO_BUFFER struct buffer text = {0};
    if (relay->checkpoints.no_rescue)
        buffer_printf(&text, "There was no rescue point: %s.", relay->checkpoints.no_rescue);
    if (relay->variables_lost) {
        buffer_printf(&text, "%sThese checkpoints are kept for %%rollback: ", text.size ? " " : "");
        checkpoints_names(&relay->checkpoints, &text);
    }
    if (text.size)
        relay_tell_user(relay, text.data);
}

static void engine_died(struct relay *relay, int status)
{
    kill(-relay->engine, SIGKILL);
    relay_catch_up(relay);
    relay->debugging = false;
    engine_socket_recall(&relay->debug_requests);
    if (relay->phase == PHASE_LEAVING) {
        AUTO_MESSAGE struct message *testament = TAKE(relay->testament);
        wake(relay, relay->heir, testament);
        return;
    }
    pid_t rescue = relay->checkpoints.rescue;
    bool goes_on = can_go_on(relay) && (rescue || status); /* exit() ends the checkpoints too */
    relay->variables_lost = goes_on && !rescue;
    if (relay->cell_begun && status == KILLED)
        handover_blame_checkpoints(relay);
    if (relay->cell_begun)
        explain_loss(relay);
    if (!goes_on) {
        handover_end(relay, status);
        return;
    }
    AUTO_MESSAGE struct message *testament = message_makef(
        CHANNEL_HOST, "rescue", "", NULL, "{\"execution_count\":%u}", relay->next_count);
    relay->status = status;
    wake(relay, rescue, testament);
}

void handover_reaped(struct relay *relay, pid_t pid, int status)
{
    checkpoints_forget(&relay->checkpoints, pid);
    /* Init learns a forked engine's pid only when it speaks, but has no other child before that. */
    if (relay->phase == PHASE_STARTING && !relay->engine)
        relay->engine = pid;
    if (pid == relay->engine && relay->phase != PHASE_ENDED)
        engine_died(relay, status);
}

void handover_abandon(struct relay *relay)
{
    if (relay->phase == PHASE_LIVE)
        process_signal(relay->engine, SIGKILL);
    else if (relay->phase != PHASE_LEAVING)
        handover_end(relay, KILLED);
}
