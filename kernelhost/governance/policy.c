#include "kernelhost/governance/policy.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json_tree.h"
#include "base/json_view.h"
#include "base/text.h"
#include "base/timer.h"
#include "kernelhost/governance/imports.h"

#define QUESTION_VERSION 1
#define MAX_ANSWER (16 * KIB)
#define MAX_REASON 600

#define NOT_RUN "so the cell was not run."

struct policy_check {
    policy_callback *callback;
    void *context;
    struct event *event; /* the command's end, or its deadline */
    pid_t command;       /* 0 if none is running */
    int pidfd, answer;

    enum ruling ruling;
    char *reason;
};

static int end_command(struct policy_check *check)
{
    int status = -1;
    if (check->command) {
        kill(-check->command, SIGKILL); /* unreaped, so the group is still its own */
        TEMP_FAILURE_RETRY(waitpid(check->command, &status, 0));
    }
    check->command = 0;
    return status;
}

void policy_cancel(struct policy_check **pointer)
{
    AUTO_FREE struct policy_check *check = TAKE(*pointer);
    if (!check)
        return;
    event_free(check->event);
    end_command(check);
    close_fd(&check->pidfd);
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

static void conclude(UNUSED int fd, short what, void *argument)
{
    struct policy_check *check = argument;
    if (check->command) {
        int status = end_command(check);
        if (!(what & EV_READ))
            check->reason = xasprintf("The --policy command did not answer within %d s, " NOT_RUN,
                                      POLICY_SECONDS);
        else if (status != 0)
            check->reason = xasprintf("The --policy command failed (%s %d), " NOT_RUN,
                                      WIFEXITED(status) ? "exit status" : "signal",
                                      WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
        else
            read_answer(check);
    }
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

static void copy_environment(const struct profile *profile, struct strings *copy)
{
    for (char **entry = environ; *entry; entry++)
        if (!strings_contain(&profile->secrets, *entry) &&
            !starts_with(*entry, "KERNELHOST_TOKEN="))
            strings_add(copy, *entry);
}

/* Returns an error number, as posix_spawn does. */
static int spawn(const struct profile *profile, int input, int output, pid_t *child)
{
    AUTO(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    /* The current folder may be the workspace, where a cell could plant a module. */
    posix_spawn_file_actions_addchdir_np(&actions, "/");

    AUTO(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

    AUTO_STRINGS struct strings environment = {0};
    copy_environment(profile, &environment);
    char *argv[] = {"sh", "-c", profile->policy, NULL}, *empty[] = {NULL};
    return posix_spawn(child, "/bin/sh", &actions, &attributes, argv,
                       environment.count ? environment.items : empty);
}

/* Sets errno. */
static int start_command(struct policy_check *check, const struct policy_case *question,
                         struct bytes code)
{
    AUTO_CLOSE int input = write_question(question, code);
    int ends[2];
    if (input < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    AUTO_CLOSE int output = ends[1];
    check->answer = ends[0];
    errno = spawn(question->profile, input, output, &check->command);
    if (errno)
        return -1;
    check->pidfd = (int)syscall(SYS_pidfd_open, check->command, 0);
    return check->pidfd;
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
    *check = (struct policy_check){callback, context, .pidfd = -1, .answer = -1};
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
        check->reason =
            xasprintf("The --policy command could not start (%s), " NOT_RUN, strerror(errno));
        end_command(check);
    }
    check->event = event_new(loop, check->pidfd, check->command ? EV_READ : 0, conclude, check);
    timer_start(check->event, check->command ? POLICY_SECONDS : 0);
    return check;
}
