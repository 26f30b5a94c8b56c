/* Programs that run in a session's jail beside its kernel, within the same quota. */
#pragma once

#include "kernelhost/gateway/sessions/session.h"

#define COMMAND_MAX_SIZE (96 * KIB) /* of the words and variables together */
#define COMMAND_TOO_LOUD "The command was stopped after %s of output; --max-output raises the limit"

struct command_order {
    struct bytes line;   /* for the shell */
    const json_t *words; /* or else a program and its arguments */

    /* The rest is optional. */
    const char *cwd;
    const json_t *env;
    struct bytes input;
    bool more_input; /* will come through command_send_input */
    double timeout;
    bool background; /* the session's --timeout does not bound it */
    const char *tag;
    const struct token *token; /* for the audit log; NULL for a command of our own making */
};

/* Which of a session's running commands. */
struct command_name {
    int pid;
    const char *tag; /* counts if it is not NULL */
};

struct command_end {
    int exit_code;
    bool timed_out;
    bool too_loud; /* it was killed for passing --max-output */

    /* Without an `output` handler: the bounded object that POST …/commands answers with. */
    struct bytes result;
};

struct command_handlers {
    void (*started)(void *context, int pid);                           /* optional */
    void (*output)(void *context, bool is_stderr, struct bytes piece); /* optional */

    /* The last call, with either of the two. */
    void (*done)(void *context, const struct command_end *end, const struct error *err);
};

struct command;

/* Handlers run only from the loop. The command frees itself after `done`. */
struct command *command_start(struct gateway_session *session, const struct command_order *order,
                              const struct command_handlers *handlers, void *context,
                              struct error *err);

/* Follows one that is running, from its next output on. */
struct command *command_join(struct gateway_session *session, struct command_name name,
                             const struct command_handlers *handlers, void *context,
                             struct error *err);

/* Now, or as soon as it has started. `done` still follows. */
void command_kill(struct command *command);

/* These three answer as session_ask does. */
int command_signal(struct gateway_session *session, struct command_name name, int number,
                   session_answer *answer, void *context, struct error *err);
int command_send_input(struct gateway_session *session, struct command_name name,
                       struct bytes input, bool last, session_answer *answer, void *context,
                       struct error *err);

/* The reply has `commands`: [{pid, argv, cwd?, env?, tag?}]. */
int commands_list(struct gateway_session *session, session_answer *answer, void *context,
                  struct error *err);
