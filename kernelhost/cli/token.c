#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "kernelhost/cli/command.h"
#include "kernelhost/state/audit.h"
#include "kernelhost/state/directory.h"
#include "kernelhost/state/session_record.h"
#include "kernelhost/state/token.h"

#define ID_LENGTH 8
#define TO_THE_SECOND 19 /* characters of a timestamp */

struct arguments {
    const char *action, *id, *state, *tenant;
    struct strings profiles;
    double expires; /* negative unless given */
    bool approver, sees_all, inspects, json;
};

#define AT(member) offsetof(struct arguments, member)

static const struct flag FLAGS[] = {
    {"tenant", 0, FLAG_TEXT, AT(tenant), "NAME", "whose sessions it reaches [" DEFAULT_TENANT "]"},
    {"profile", 0, FLAG_LIST, AT(profiles), "NAME", "a profile it may use; repeatable [all]"},
    {"expires", 0, FLAG_DURATION, AT(expires), "TIME", "how long it lasts [until revoked]"},
    {"approver", 0, FLAG_SWITCH, AT(approver), NULL, "it may approve cells that a policy holds"},
    {"operator", 0, FLAG_SWITCH, AT(sees_all), NULL, "it sees all tenants' metrics and names"},
    {"inspect", 0, FLAG_SWITCH, AT(inspects), NULL, "and may open their sessions in /console"},
    {"state", 0, FLAG_TEXT, AT(state), "DIR", STATE_HELP},
    {"json", 0, FLAG_SWITCH, AT(json), NULL, "print JSON"},
    {0},
};

static const struct operand OPERANDS[] = {{"ACTION", AT(action)}, {"ID", AT(id), true}, {0}};

static int token_main(int argc, char **argv);

COMMAND(token) = {
    .name = "token",
    .main = token_main,
    .summary = "create, list and revoke a server's tokens",
    .usage = "create [--tenant NAME] [--profile NAME]... [--expires TIME] [--approver]\n"
             "list\n"
             "revoke ID",
    .description = "A token is printed once, when it is created; only its hash is kept. A running "
                   "server sees each change at once.",
    .examples = "kernelhost token create --tenant support-bot --expires 90d",
    .flags = FLAGS,
    .operands = OPERANDS,
};

static void print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(value);
}

static int create(const struct arguments *arguments, const struct state *state, struct audit *audit,
                  struct error *err)
{
    struct uuid id = uuid_new();
    id.text[ID_LENGTH] = '\0';
    struct token token = {
        .id = id.text,
        .tenant = (char *)(arguments->tenant ? arguments->tenant : DEFAULT_TENANT),
        .profiles = arguments->profiles,
        .approver = arguments->approver,
        .sees_all = arguments->sees_all || arguments->inspects,
        .inspects = arguments->inspects,
        .created = clock_wall(),
        .expires = arguments->expires > 0 ? clock_wall() + arguments->expires : 0,
    };
    AUTO_FREE char *secret = token_secret();
    if (token_write(state->tokens, &token, secret, err) < 0)
        return -1;
    audit_write(audit, "token_created", &token, NULL, token_describe(&token));
    if (arguments->json) {
        json_t *described = token_describe(&token);
        json_object_set_new(described, "token", json_string(secret));
        print_json(described);
    } else {
        printf("%s\n", secret);
        fprintf(stderr,
                "kernelhost: created the token %s for the tenant %s; it is not shown again\n",
                token.id, token.tenant);
    }
    return 0;
}

static void print_row(const struct token *token)
{
    static const char *const ROLES[] = {
        "-", "approver", "operator", "approver,operator", "inspect", "approver,inspect"};
    struct timestamp expiry = timestamp_of(token->expires);
    const char *expires = token->expires > clock_wall() ? expiry.text : "expired";
    AUTO_FREE char *profiles = strings_join(&token->profiles, ",");
    printf("%-9s %-16s %-20.*s %-18s %s\n", token->id, token->tenant, TO_THE_SECOND,
           token->expires > 0 ? expires : "never",
           ROLES[token->approver + 2 * token->sees_all + 2 * token->inspects],
           token->profiles.count ? profiles : "all");
}

static int list(const struct arguments *arguments, const struct state *state,
                UNUSED struct audit *audit, struct error *err)
{
    AUTO_STRINGS struct strings ids = {0};
    if (token_list(state->tokens, &ids, err) < 0)
        return -1;
    AUTO_JSON json_t *all = json_array();
    if (!arguments->json)
        printf("%-9s %-16s %-20s %-18s %s\n", "ID", "TENANT", "EXPIRES (UTC)", "ROLES", "PROFILES");
    for (size_t i = 0; i < ids.count; i++) {
        AUTO(token_release) struct token *token = token_read(state->tokens, ids.items[i], err);
        if (!token)
            error_report(err);
        else if (arguments->json)
            json_array_append_new(all, token_describe(token));
        else
            print_row(token);
    }
    if (arguments->json)
        print_json(TAKE(all));
    return 0;
}

static int revoke_one(const struct arguments *arguments, const struct state *state,
                      struct audit *audit, struct error *err)
{
    const char *id = arguments->id;
    AUTO(token_release)
    struct token *token = name_allowed(id) ? token_read(state->tokens, id, err) : NULL;
    if (token_erase(state->tokens, id, err) < 0)
        return -1;
    if (same(id, FIRST_TOKEN))
        unlinkat(state->root, STATE_FIRST_TOKEN, 0); /* or the next start would bring it back */
    audit_write(audit, "token_revoked", token, NULL, json_pack("{ss}", "token", id));
    return 0;
}

static const struct action {
    const char *name;
    int (*run)(const struct arguments *arguments, const struct state *state, struct audit *audit,
               struct error *err);
} ACTIONS[] = {{"create", create}, {"list", list}, {"revoke", revoke_one}, {0}};

static int check(const struct arguments *arguments, const struct action *action, struct error *err)
{
    if (!action->name)
        return error_usage(err, "say what to do with tokens: create, list or revoke");
    if (action->run == revoke_one && !arguments->id)
        return error_usage(err, "say which token to revoke; `kernelhost token list` shows the ids");
    if (action->run != revoke_one && arguments->id)
        return error_usage(err, "`token %s` takes only options; see --help", action->name);
    if (action->run != create &&
        (arguments->tenant || arguments->profiles.count || arguments->expires >= 0 ||
         arguments->approver || arguments->sees_all))
        return error_usage(err, "`token %s` takes only --state and --json", action->name);
    if (arguments->tenant && !name_allowed(arguments->tenant))
        return error_usage(err, "a tenant's name is " NAME_RULE);
    if (arguments->expires == 0)
        return error_usage(err, "--expires must be more than 0; leave it out for no expiry");
    return 0;
}

static int perform(const struct arguments *arguments, struct error *err)
{
    const struct action *action = ACTIONS;
    while (action->name && !same(action->name, arguments->action))
        action++;
    if (check(arguments, action, err) < 0)
        return -1;
    AUTO_STATE struct state *state = state_enter(arguments->state, action->run == create, err);
    AUTO(audit_close) struct audit *audit = state ? audit_open(state->root, err) : NULL;
    return audit ? action->run(arguments, state, audit, err) : -1;
}

static int token_main(int argc, char **argv)
{
    struct arguments arguments = {.expires = -1};
    struct error err;
    bool failed = command_parse(&token_command, argc, argv, &arguments, NULL, &err) < 0 ||
                  perform(&arguments, &err) < 0;
    strings_free(&arguments.profiles);
    return failed ? error_report(&err) : 0;
}
