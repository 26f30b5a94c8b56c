#include "kernelhost/grading/run/jailed_kernel.h"

#include <fcntl.h>
#include <poll.h>

#include "base/clock.h"
#include "base/json_view.h"

#define STOP_MILLISECONDS 10000
#define WORD_PREFIX "monitor:"

void step_free(struct step *step)
{
    message_release(&step->reply);
    buffer_free(&step->said);
}

bool step_asked_to_exit(const struct step *step)
{
    struct bytes rest = step->reply ? message_field(step->reply, "payload") : NO_BYTES;
    for (struct bytes item; scan_next_item(&rest, &item);)
        if (scan_equals(scan_get(item, "source"), "ask_exit"))
            return true;
    return false;
}

static void blame_host(struct venue *venue, const struct error *err)
{
    if (!venue->broken)
        venue->fault = *err;
    venue->broken = true;
}

static void blame_host_for(struct venue *venue, const struct message *reply, const char *what)
{
    struct error err;
    AUTO_FREE char *reason = scan_dup(message_field(reply, "evalue"));
    error_record(&err,
                 (enum error_kind)scan_number(message_extra(reply, "start_failure"), ERROR_FAILED),
                 0, "%s: %s", what, reason ? reason : "it gave no reason");
    blame_host(venue, &err);
}

static struct step read_reply(struct message *reply)
{
    static const struct {
        const char *status;
        enum outcome ending;
    } ENDINGS[] = {
        {"ok", OUTCOME_PASSED},          {"error", OUTCOME_FAILED},
        {"interrupted", OUTCOME_FAILED}, {"denied", OUTCOME_FAILED},
        {"timeout", OUTCOME_TIMEOUT},    {"out_of_memory", OUTCOME_OUT_OF_MEMORY},
        {"died", OUTCOME_DIED},
    };
    struct step step = {OUTCOME_DIED, true, reply};
    if (!reply || step_asked_to_exit(&step))
        return step;

    step.ending = OUTCOME_UNRUN;
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++)
        if (scan_equals(message_extra(reply, "status"), ENDINGS[i].status))
            step.ending = ENDINGS[i].ending;
    if (step.ending == OUTCOME_PASSED && !scan_equals(message_field(reply, "status"), "ok"))
        step.ending = OUTCOME_FAILED;
    step.fatal = scan_equals(message_extra(reply, "state"), "lost") ||
                 step.ending == OUTCOME_OUT_OF_MEMORY || step.ending == OUTCOME_DIED;

    struct bytes answer = scan_get(message_field(reply, "user_expressions"), "w");
    scan_string(&step.said, scan_get(scan_get(answer, "data"), "text/plain"));
    step.spoke = bytes_start_with(buffer_view(&step.said), WORD_PREFIX);
    buffer_drop_front(&step.said, step.spoke ? strlen(WORD_PREFIX) : step.said.size);
    return step;
}

void jailed_begin(struct jailed_kernel *kernel, struct execution *execution, const char *expression)
{
    AUTO_BUFFER struct buffer expressions = {0};
    if (expression) {
        buffer_add_text(&expressions, "{\"w\":");
        scan_quote(&expressions, bytes_of(expression));
        buffer_add_char(&expressions, '}');
    }
    if (kernel->venue->deadline)
        execution->timeout = MAX(kernel->venue->deadline - clock_now(), 0.01);
    execution->expressions = buffer_view(&expressions);
    client_begin(kernel->client, execution);
    execution->expressions = NO_BYTES;
}

struct message *jailed_next(struct jailed_kernel *kernel, struct step *step)
{
    struct error err;
    struct message *message = client_next(kernel->client, &err);
    if (message && message->channel == CHANNEL_STDIN)
        return message;

    /* Nothing in a jail can end its supervisor or its keeper. */
    if (!message)
        blame_host(kernel->venue, &err);
    else if (scan_bool(message_extra(message, "host_failure"), false))
        blame_host_for(kernel->venue, message, "its session failed");
    *step = read_reply(message);
    return NULL;
}

struct step jailed_run(struct jailed_kernel *kernel, struct execution execution,
                       const char *expression)
{
    struct step step;
    jailed_begin(kernel, &execution, expression);
    jailed_next(kernel, &step);
    return step;
}

/* The first request has none of the student's code, so a failure here is not theirs. */
struct step jailed_start(struct jailed_kernel *kernel, const char *expression)
{
    struct error err;
    struct venue *venue = kernel->venue;
    int socket = venue->open_session(venue->context, kernel->party, &err);
    if (socket < 0) {
        blame_host(venue, &err);
        return read_reply(NULL);
    }
    kernel->socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    kernel->client = client_new(socket);

    double deadline = venue->deadline;
    venue->deadline = 0;
    struct step step = jailed_run(kernel, SILENTLY(BYTES("")), expression);
    venue->deadline = deadline;
    struct bytes status = step.reply ? message_extra(step.reply, "status") : NO_BYTES;
    if (step.reply && !scan_equals(status, "ok") && !scan_equals(status, "error"))
        blame_host_for(venue, step.reply, "the kernel did not start");
    return step;
}

void jailed_end(struct jailed_kernel *kernel)
{
    if (!kernel->client)
        return;
    struct error ignored;
    AUTO_MESSAGE struct message *reply =
        client_ask(kernel->client, CHANNEL_HOST, "stop", BYTES("{\"now\":true}"), &ignored);
    client_free(&kernel->client);
    poll(&(struct pollfd){.fd = kernel->socket, .events = POLLRDHUP}, 1, STOP_MILLISECONDS);
    close_fd(&kernel->socket);
}
