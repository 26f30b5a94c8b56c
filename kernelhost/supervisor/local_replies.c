#include "kernelhost/supervisor/local_replies.h"

#include "base/json_view.h"
#include "base/version.h"
#include "kernelhost/supervisor/approval.h"
#include "kernelhost/supervisor/clients.h"
#include "kernelhost/supervisor/publish.h"
#include "kernelhost/supervisor/requests.h"

void local_add_kernel_info(const struct supervisor *s, struct buffer *content, const char *banner)
{
    if (s->kernel_info) {
        buffer_add_text(content, s->kernel_info);
        return;
    }
    const struct resolved_profile *resolved = s->config->setup.resolved;
    buffer_add_text(content, "{\"status\":\"ok\",\"protocol_version\":\"" PROTOCOL_VERSION "\","
                             "\"implementation\":\"kernelhost\",\"implementation_version\":"
                             "\"" KERNELHOST_VERSION "\",\"help_links\":[],\"banner\":");
    scan_quote(content, bytes_of(banner));
    buffer_add_text(content, ",\"language_info\":{\"version\":\"\",\"mimetype\":\"text/plain\","
                             "\"file_extension\":\"\",\"name\":");
    scan_quote(content, bytes_of(resolved ? resolved->language : "python"));
    buffer_add_text(content, "}}");
}

static bool answer(struct request *request, struct bytes content)
{
    AUTO_MESSAGE struct message *reply = requests_reply(request, content);
    publish_end(request, reply);
    return true;
}

/*
 * Clients poll with this. On control it must not wait for a kernel that has one thread, and it
 * must not revive one that has ended.
 */
static bool answer_kernel_info(struct request *request)
{
    struct supervisor *s = request->supervisor;
    bool down = s->life.phase == PHASE_DOWN;
    if (!down && !(s->kernel_info && (s->frozen || request->message->channel == CHANNEL_CONTROL)))
        return false;
    AUTO_FREE char *why = stop_reason_text(&s->life.reason, s->limits, s->best_effort);
    AUTO_BUFFER struct buffer content = {0};
    local_add_kernel_info(s, &content, why);
    return answer(request, buffer_view(&content));
}

static bool answer_interrupt(struct request *request)
{
    struct supervisor *s = request->supervisor;
    answer(request, BYTES("{\"status\":\"ok\"}"));
    requests_interrupt(s);
    return true;
}

static bool answer_shutdown(struct request *request)
{
    struct supervisor *s = request->supervisor;
    bool restart = scan_bool(message_field(request->message, "restart"), false);
    bool managed = request->client->zeromq && !supervisor_is_detached(s);
    AUTO_FREE char *content =
        xasprintf("{\"status\":\"ok\",\"restart\":%s}", restart ? "true" : "false");
    AUTO_MESSAGE struct message *announcement = message_make(
        CHANNEL_IOPUB, "shutdown_reply", s->kernel_session, request->message, bytes_of(content));
    publish_status(request, "busy");
    request->busy = true;
    publish(s, request, announcement);
    answer(request, bytes_of(content));

    /* A Jupyter kernel manager restarts by starting a new process, once this one is gone. */
    if (restart && managed)
        s->exit_status = SESSION_RESTARTING;
    if (restart && !managed)
        requests_restart(s);
    else
        lifecycle_exit(&s->life, restart ? CAUSE_RESTART : CAUSE_STOP);
    return true;
}

/* The debugger evaluates code that no policy would see. */
static bool refuse_debugger(struct request *request)
{
    if (!approval_judges(request->supervisor))
        return false;
    struct bytes sequence = message_field(request->message, "seq");
    struct bytes command = message_field(request->message, "command");
    if (scan_type(command) != SCAN_STRING)
        command = BYTES("\"\"");
    AUTO_FREE char *content =
        xasprintf("{\"type\":\"response\",\"seq\":0,\"success\":false,\"request_seq\":%.0f,"
                  "\"command\":%.*s,\"body\":{},"
                  "\"message\":\"The debugger is off, because this session has a policy.\"}",
                  scan_number(sequence, 0), BYTES_ARG(command));
    return answer(request, bytes_of(content));
}

static const struct {
    const char *type;
    bool (*answer)(struct request *request);
} ANSWERS[] = {
    {"kernel_info_request", answer_kernel_info},
    {"interrupt_request", answer_interrupt},
    {"shutdown_request", answer_shutdown},
    {"debug_request", refuse_debugger},
};

bool local_reply(struct request *request)
{
    for (size_t i = 0; i < COUNT_OF(ANSWERS); i++)
        if (message_is(request->message, ANSWERS[i].type))
            return ANSWERS[i].answer(request);
    return false;
}
