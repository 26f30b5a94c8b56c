#include <stdio.h>

#include "kernelhost/cli/command.h"
#include "kernelhost/state/audit.h"
#include "kernelhost/state/running_sessions.h"

struct arguments {
    const char *session, *tenant, *state;
    bool all, hibernate;
};

static const struct flag FLAGS[] = {
    {"all", 0, FLAG_SWITCH, offsetof(struct arguments, all), NULL, "stop every session"},
    {"hibernate", 0, FLAG_SWITCH, offsetof(struct arguments, hibernate), NULL,
     "save the variables of an idle one, for its next use"},
    {"tenant", 0, FLAG_TEXT, offsetof(struct arguments, tenant), "NAME", "only this tenant's"},
    {"state", 0, FLAG_TEXT, offsetof(struct arguments, state), "DIR", STATE_HELP},
    {0},
};

static const struct operand OPERANDS[] = {
    {"SESSION", offsetof(struct arguments, session), true},
    {0},
};

static int stop_main(int argc, char **argv);

COMMAND(stop) = {
    .name = "stop",
    .main = stop_main,
    .summary = "end a server's sessions and keep their files",
    .usage = "SESSION\n--all",
    .description =
        "SESSION is a name or a kernel id. A stopped session starts again when it is next used: "
        "without its variables, unless they were saved with --hibernate.",
    .flags = FLAGS,
    .operands = OPERANDS,
};

static bool is_meant(const struct arguments *arguments, const struct record *record)
{
    return (!arguments->tenant || same(arguments->tenant, record->tenant)) &&
           (arguments->all || same(arguments->session, record->id.text) ||
            same(arguments->session, record->name));
}

static int check(const struct arguments *arguments, const struct running_sessions *running,
                 struct error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < running->count; i++)
        count += is_meant(arguments, &running->records[i]);
    if (arguments->all || count == 1)
        return 0;
    if (count == 0)
        return error_usage(err, "no running session is called \"%s\"; `kernelhost ps` lists them",
                           arguments->session);
    return error_usage(err, "%zu tenants have a session \"%s\"; say whose with --tenant", count,
                       arguments->session);
}

static int stop_main(int argc, char **argv)
{
    struct arguments arguments = {0};
    struct error err;
    if (command_parse(&stop_command, argc, argv, &arguments, NULL, &err) < 0 ||
        (arguments.all == !!arguments.session &&
         error_usage(&err, "name one session to stop, or give --all")))
        return error_report(&err);
    AUTO_STATE struct state *state = state_enter(arguments.state, false, &err);
    AUTO(audit_close) struct audit *audit = state ? audit_open(state->root, &err) : NULL;
    AUTO(running_sessions_free) struct running_sessions running = {0};
    if (!audit || running_sessions_find(state, &running, &err) < 0 ||
        check(&arguments, &running, &err) < 0)
        return error_report(&err);

    int status = 0;
    for (const struct record *record = running.records; record < running.records + running.count;
         record++) {
        if (!is_meant(&arguments, record))
            continue;
        audit_write(audit, "session_stopped", NULL, record, NULL);
        if (running_sessions_stop(state, record, arguments.hibernate, &err) < 0)
            status = error_report(&err);
        else
            printf("stopped %s (tenant %s)\n", record->name, record->tenant);
    }
    return status;
}
