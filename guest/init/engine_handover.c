/*
 * Which process is the engine. checkpoints.py in the engine is the other side.
 *
 *     STARTING --live--> LIVE --return--> LEAVING --reaped--> WAKING --live--> LIVE
 *                          \--reaped, with a rescue point------/
 */
#include <signal.h>

#include "base/json_view.h"
#include "guest/init/process.h"
#include "guest/init/relay.h"

#define WAKE_SIGNAL SIGUSR1
#define KILLED (128 + SIGKILL)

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

/* Answers with the name in question, if any, and the names of all that are left. */
static void answer(struct relay *relay, const struct message *request, const char *name)
{
    AUTO_BUFFER struct buffer members = {0};
    buffer_printf(&members, ",\"name\":\"%s\",\"names\":", name);
    checkpoints_list(&relay->checkpoints, &members);
    AUTO_MESSAGE struct message *reply = reply_ok(&relay->host, request, members.data);
    engine_socket_send(&relay->answers, reply);
}

static void report_rescue(struct relay *relay)
{
    engine_socket_recall(&relay->requests);
    host_say(&relay->host, CHANNEL_HOST, "restored", NULL, "{\"status\":%d,\"state\":\"%s\"}",
             relay->status, relay->cell_begun ? "rolled_back" : "kept");
    relay->status = -1;
    relay->just_rescued = relay->rescue_unheard = true;
    relay->cell_sent = relay->cell_begun = relay->interrupt_owed = false;
    if (relay->configuration)
        engine_socket_send(&relay->requests, relay->configuration);
}

static int on_live(struct relay *relay, struct message *message, UNUSED struct error *err)
{
    if (relay->phase != PHASE_STARTING && relay->phase != PHASE_WAKING)
        return 0;
    /* An interpreter may be a script that stays as the engine's parent, and is what init reaps. */
    if (relay->phase == PHASE_WAKING || !relay->engine)
        relay->engine = pid_in(message);
    relay->phase = PHASE_LIVE;
    checkpoints_forget(&relay->checkpoints, relay->engine);
    if (relay->status >= 0)
        report_rescue(relay);
    else if (kill(relay->engine, 0) < 0)
        handover_end(relay, KILLED);
    return 0;
}

static int on_rescue_point(struct relay *relay, struct message *message, UNUSED struct error *err)
{
    AUTO_FREE char *reason = scan_dup(message_field(message, "reason"));
    checkpoints_set_rescue(&relay->checkpoints, pid_in(message), reason);
    return 0;
}

static int on_save(struct relay *relay, struct message *message, struct error *err)
{
    AUTO_FREE char *name = name_in(message);
    if (!pid_in(message))
        return error_set(err, "A checkpoint needs a process.");
    struct checkpoint *made = checkpoints_add(&relay->checkpoints, name, pid_in(message), err);
    if (!made)
        return -1;
    answer(relay, message, made->name);
    return 0;
}

static int on_list(struct relay *relay, struct message *message, UNUSED struct error *err)
{
    answer(relay, message, "");
    return 0;
}

static int on_delete(struct relay *relay, struct message *message, struct error *err)
{
    AUTO_FREE char *name = name_in(message);
    struct checkpoint *found = checkpoints_find(&relay->checkpoints, name, err);
    if (!found)
        return -1;
    checkpoints_remove(&relay->checkpoints, found);
    answer(relay, message, "");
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

static int on_return(struct relay *relay, struct message *message, struct error *err)
{
    AUTO_FREE char *name = name_in(message);
    struct checkpoint *found = checkpoints_find(&relay->checkpoints, name, err);
    if (!found)
        return -1;
    checkpoints_set_rescue(&relay->checkpoints, 0, NULL);
    AUTO_FREE char *quoted = xasprintf("\"%s\"", found->name);
    AUTO_MESSAGE struct message *testament =
        message_with_member(message, PART_CONTENT, "name", bytes_of(quoted));
    return leave_for(relay, found->pid, testament, err);
}

static int on_undo(struct relay *relay, struct message *message, struct error *err)
{
    const struct checkpoints *all = &relay->checkpoints;
    if (!all->rescue)
        return error_set(err, "%s", all->no_rescue ? all->no_rescue : "none was taken");
    return leave_for(relay, all->rescue, message, err);
}

static const struct {
    const char *type;
    int (*handle)(struct relay *relay, struct message *message, struct error *err);
} HANDLERS[] = {
    {"live", on_live},     {"rescue_point", on_rescue_point},
    {"save", on_save},     {"list", on_list},
    {"delete", on_delete}, {"return", on_return},
    {"undo", on_undo},
};

bool handover_handle(struct relay *relay, struct message *message)
{
    for (size_t i = 0; i < COUNT_OF(HANDLERS); i++) {
        if (!message_is(message, HANDLERS[i].type))
            continue;
        struct error err;
        if (HANDLERS[i].handle(relay, message, &err) < 0) {
            AUTO_MESSAGE struct message *reply = reply_error(&relay->host, message, &err);
            engine_socket_send(&relay->answers, reply);
        }
        return true;
    }
    return false;
}

static void wake(struct relay *relay, pid_t heir, struct message *testament)
{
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
static bool can_rescue(const struct relay *relay)
{
    return relay->phase == PHASE_LIVE && relay->checkpoints.rescue && !relay->just_rescued;
}

static void engine_died(struct relay *relay, int status)
{
    kill(-relay->engine, SIGKILL);
    relay_catch_up(relay);
    if (relay->phase == PHASE_LEAVING) {
        AUTO_MESSAGE struct message *testament = TAKE(relay->testament);
        wake(relay, relay->heir, testament);
    } else if (can_rescue(relay)) {
        AUTO_MESSAGE struct message *testament = message_makef(
            CHANNEL_HOST, "rescue", "", NULL, "{\"execution_count\":%u}", relay->next_count);
        relay->status = status;
        wake(relay, relay->checkpoints.rescue, testament);
    } else {
        if (relay->cell_begun && relay->checkpoints.no_rescue) {
            AUTO_FREE char *text =
                xasprintf("There was no rescue point: %s.", relay->checkpoints.no_rescue);
            relay_tell_user(relay, text);
        }
        handover_end(relay, status);
    }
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
