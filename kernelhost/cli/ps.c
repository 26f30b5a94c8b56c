#include <stdio.h>

#include "base/clock.h"
#include "base/units.h"
#include "kernelhost/cli/command.h"
#include "kernelhost/state/running_sessions.h"

#define ROW "%-*s  %-*s  %-8s  %-20s  %-9s  %-9s  %-5s  %s\n"

struct arguments {
    const char *state;
    bool json;
};

static const struct flag FLAGS[] = {
    {"state", 0, FLAG_TEXT, offsetof(struct arguments, state), "DIR", STATE_HELP},
    {"json", 0, FLAG_SWITCH, offsetof(struct arguments, json), NULL, "print JSON"},
    {0},
};

static int ps_main(int argc, char **argv);

COMMAND(ps) = {
    .name = "ps",
    .main = ps_main,
    .summary = "list a server's running sessions and their usage",
    .usage = "[--state DIR] [--json]",
    .description =
        "Asks the sessions themselves, so it also finds those that a server left behind.",
    .flags = FLAGS,
};

static json_t *describe(const struct state *state, const struct record *record)
{
    struct error err;
    AUTO_MESSAGE struct message *reply = running_sessions_describe(state, record, &err);
    AUTO_JSON json_t *live = reply ? tree_parse(reply->parts[PART_CONTENT], &err) : NULL;
    json_t *described = record_describe(record, live, "unknown");
    json_object_set_new(described, "tenant", json_string(record->tenant));
    return described;
}

static void print_table(const struct running_sessions *running, const json_t *sessions)
{
    int tenants = strlen("TENANT"), names = strlen("SESSION");
    for (size_t i = 0; i < running->count; i++) {
        tenants = MAX(tenants, (int)strlen(running->records[i].tenant));
        names = MAX(names, (int)strlen(running->records[i].name));
    }
    printf(ROW, tenants, "TENANT", names, "SESSION", "STATUS", "MEMORY", "CPU", "DISK", "PIDS",
           "AGE");
    bool polled = false;
    for (size_t i = 0; i < running->count; i++) {
        const struct record *record = &running->records[i];
        const json_t *session = json_array_get(sessions, i);
        double memory = 0, cpu = 0, disk = 0, pids = 0;
        json_unpack(json_object_get(session, "usage"), "{s?F s?F s?F s?F}", "memory", &memory,
                    "cpu_seconds", &cpu, "disk", &disk, "pids", &pids);
        AUTO_STRINGS struct strings best_effort = {0};
        names_read(&best_effort, json_object_get(session, "best_effort"));
        bool marked = strings_contain(&best_effort, "memory");
        polled |= marked;
        AUTO_FREE char *share =
            xasprintf("%s / %s%s", size_text((uint64_t)memory).text,
                      size_text(record->limits.quota.memory).text, marked ? "*" : "");
        AUTO_FREE char *count = xasprintf("%.0f", pids);
        printf(ROW, tenants, record->tenant, names, record->name,
               tree_string(session, "status", ""), share, duration_text(cpu).text,
               size_text((uint64_t)disk).text, count,
               duration_text((double)(uint64_t)(clock_wall() - record->created)).text);
    }
    if (polled)
        puts("* best effort on this machine; see `kernelhost check`");
}

static int ps_main(int argc, char **argv)
{
    struct arguments arguments = {0};
    struct error err;
    if (command_parse(&ps_command, argc, argv, &arguments, NULL, &err) < 0)
        return error_report(&err);
    AUTO_STATE struct state *state = state_enter(arguments.state, false, &err);
    AUTO(running_sessions_free) struct running_sessions running = {0};
    if (!state || running_sessions_find(state, &running, &err) < 0)
        return error_report(&err);
    AUTO_JSON json_t *sessions = json_array();
    for (size_t i = 0; i < running.count; i++)
        json_array_append_new(sessions, describe(state, &running.records[i]));
    if (arguments.json) {
        json_dumpf(sessions, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        putchar('\n');
    } else {
        print_table(&running, sessions);
    }
    return 0;
}
