#include "kernelhost/governance/policy.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json_tree.h"
#include "base/json_view.h"
#include "base/text.h"
#include "base/timer.h"
#include "kernelhost/governance/imports.h"
#include "kernelhost/governance/policy_command.h"

#define QUESTION_VERSION 1
#define MAX_ANSWER (16 * KIB)
#define MAX_REASON 600

#define NOT_RUN "so the cell was not run."

struct policy_check {
    policy_callback *callback;
    void *context;
    struct event *event; /* the command's end, or its deadline */
    int status, answer;  /* -1 if no command is running */

    enum ruling ruling;
    char *reason;
};

void policy_cancel(struct policy_check **pointer)
{
    AUTO_FREE struct policy_check *check = TAKE(*pointer);
    if (!check)
        return;
    event_free(check->event);
    close_fd(&check->status);
    close_fd(&check->answer);
    free(check->reason);
}

static void rule(struct policy_check *check, struct bytes word, struct bytes why)
{
    static const struct {
        const char *word, *sentence;
    } RULINGS[] = {
        [RULING_DENY] = {"deny", "The policy denied this cell"},
        [RULING_ALLOW] = {"allow", "The policy allowed this cell"},
        [RULING_ASK] = {"ask", "The policy wants this cell approved"},
    };
    AUTO_BUFFER struct buffer text = {0};
    text_escape_controls(&text, utf8_head(why, MAX_REASON));
    bool has_stop = text.size && strchr(".!?", text.data[text.size - 1]);
    for (size_t i = 0; i < COUNT_OF(RULINGS); i++) {
        if (bytes_is(word, RULINGS[i].word)) {
            check->ruling = (enum ruling)i;
            check->reason = xasprintf("%s%s%s%s", RULINGS[i].sentence, text.size ? ": " : "",
                                      buffer_view(&text).data, has_stop ? "" : ".");
            return;
        }
    }
    check->reason = xstrdup("The --policy command did not answer allow, deny or ask, " NOT_RUN);
}

/* Either `WORD [REASON]` or {"decision": WORD, "reason": REASON}. */
static void read_answer(struct policy_check *check)
{
    AUTO_BUFFER struct buffer output = {0};
    file_read_fd(check->answer, MAX_ANSWER, &output);
    struct bytes answer = bytes_trim(buffer_view(&output));
    if (scan_is_object(answer)) {
        AUTO_FREE char *word = scan_dup(scan_get(answer, "decision"));
        AUTO_FREE char *why = scan_dup(scan_get(answer, "reason"));
        rule(check, bytes_of(word), bytes_of(why));
        return;
    }
    size_t size = strcspn(answer.data, ": \t\r\n");
    rule(check, bytes_first(answer, size), bytes_trim(bytes_after(answer, size + 1)));
}

static void fail_to_start(struct policy_check *check, int number)
{
    check->reason =
        xasprintf("The --policy command could not start (%s), " NOT_RUN, strerror(number));
}

static void hear_command(struct policy_check *check)
{
    int status = -EAGAIN;
    packet_receive(check->status, &status, sizeof status, NULL);
    if (status < 0)
        fail_to_start(check, -status);
    else if (status != 0)
        check->reason = xasprintf("The --policy command failed (%s %d), " NOT_RUN,
                                  WIFEXITED(status) ? "exit status" : "signal",
                                  WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    else
        read_answer(check);
}

static void conclude(UNUSED int fd, short what, void *argument)
{
    struct policy_check *check = argument;
    if (what & EV_READ)
        hear_command(check);
    else if (!check->reason)
        check->reason =
            xasprintf("The --policy command did not answer within %d s, " NOT_RUN, POLICY_SECONDS);
    struct policy_check outcome = *check;
    AUTO_FREE char *reason = TAKE(check->reason);
    policy_cancel(&check);
    outcome.callback(outcome.context, outcome.ruling, reason);
}

/* In a file, so that a command that never reads it cannot block the writer. */
static int write_question(const struct policy_case *question, struct bytes code)
{
    AUTO_JSON json_t *object = json_pack(
        "{si ss? ss? ss? so}", "version", QUESTION_VERSION, "tenant", question->tenant, "session",
        question->session, "profile", question->profile->name, "code", tree_text(code));
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, object);
    buffer_add_char(&text, '\n');
    AUTO_CLOSE int fd = memfd_create("question", MFD_CLOEXEC);
    if (fd < 0 || file_write_fd(fd, buffer_view(&text)) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return -1;
    return take_fd(&fd);
}

/* Sets errno. */
static int start_command(struct policy_check *check, const struct policy_case *question,
                         struct bytes code)
{
    AUTO(descriptors_close) struct descriptors theirs = {{write_question(question, code)}, 1};
    int ends[2];
    if (theirs.fds[POLICY_QUESTION] < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    check->answer = ends[0];
    descriptors_add(&theirs, ends[1]);
    if (packet_pair(ends) < 0)
        return -1;
    check->status = ends[0];
    descriptors_add(&theirs, ends[1]);
    return question->start(question->starter_context, &theirs);
}

static void gather_code(const struct message *request, struct buffer *code)
{
    scan_string(code, message_field(request, "code"));
    for (struct bytes rest = message_field(request, "user_expressions"), name, expression;
         scan_next_member(&rest, &name, &expression);) {
        buffer_add_char(code, '\n');
        scan_string(code, expression);
    }
}

struct policy_check *policy_ask(struct event_base *loop, const struct policy_case *question,
                                policy_callback *callback, void *context)
{
    struct policy_check *check = xmalloc(sizeof *check);
    *check = (struct policy_check){callback, context, .status = -1, .answer = -1};
    AUTO_BUFFER struct buffer code = {0};
    gather_code(question->request, &code);
    const char *module = imports_find(buffer_view(&code), &question->profile->denied_imports);
    if (module) {
        check->reason =
            xasprintf("This session does not allow importing %s (--deny-import), " NOT_RUN
                      " Do the work without that module.",
                      module);
    } else if (!question->profile->policy) {
        rule(check, BYTES("allow"), NO_BYTES);
    } else if (start_command(check, question, buffer_view(&code)) < 0) {
        fail_to_start(check, errno);
    }
    bool running = !check->reason;
    check->event = event_new(loop, check->status, running ? EV_READ : 0, conclude, check);
    timer_start(check->event, running ? POLICY_SECONDS : 0);
    return check;
}
