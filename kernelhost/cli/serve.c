#include "base/log.h"
#include "kernelhost/cli/command.h"
#include "kernelhost/gateway/dialects/librechat/librechat.h"
#include "kernelhost/gateway/gateway.h"
#include "kernelhost/state/directory.h"
#include "kernelhost/state/session_record.h"

/* As typed: settings.c reads them as it does the configuration file's "server". */
struct arguments {
    const char *listen, *state, *tokens, *host_number, *tls_cert, *tls_key, *base_path;
    const char *sessions, *memory, *disk, *rate, *connections, *header_timeout, *stock, *retain,
        *drain;
    const char *when_full;
    struct strings origins, hosts, librechat_keys;
    bool keep_sessions, log_requests;
};

#define AT(member) offsetof(struct arguments, member)

static const struct flag FLAGS[] = {
    {"listen", 0, FLAG_TEXT, AT(listen), "HOST:PORT", "port 0 takes any [" DEFAULT_LISTEN "]"},
    {"state", 0, FLAG_TEXT, AT(state), "DIR", STATE_HELP},
    {"tokens", 0, FLAG_TEXT, AT(tokens), "DIR", "also accept the tokens in this read-only folder"},
    {"host-number", 0, FLAG_TEXT, AT(host_number), "N",
     "write N into each id, for a proxy to read"},
    {"tls-cert", 0, FLAG_TEXT, AT(tls_cert), "FILE", "serve HTTPS with this PEM certificate chain"},
    {"tls-key", 0, FLAG_TEXT, AT(tls_key), "FILE", "and this PEM key"},
    {"base-path", 0, FLAG_TEXT, AT(base_path), "PATH", "serve beneath this prefix, behind a proxy"},
    {"server-name", 0, FLAG_LIST, AT(hosts), "HOST", "answer to this name too; repeatable"},
    {"allow-origin", 0, FLAG_LIST, AT(origins), "URL", "let these web pages call; repeatable"},
    {"librechat-key", 0, FLAG_LIST, AT(librechat_keys), "TOKEN_ID:KEY",
     "take LibreChat's signed tokens under this Ed25519 public key, as that token; repeatable"},
    {"max-sessions", 0, FLAG_TEXT, AT(sessions), "N", "running at once [256]"},
    {"max-memory", 0, FLAG_TEXT, AT(memory), "SIZE", "the sum of their memory limits [none]"},
    {"when-full", 0, FLAG_TEXT, AT(when_full), "refuse|hibernate",
     "past those two: answer 429, or put the session that has been idle longest to rest [refuse]"},
    {"max-disk", 0, FLAG_TEXT, AT(disk), "SIZE", "that all sessions take, also ended ones [none]"},
    {"max-rate", 0, FLAG_TEXT, AT(rate), "N", "requests a second [none]"},
    {"max-connections", 0, FLAG_TEXT, AT(connections), "N", "open at once [4096]"},
    {"header-timeout", 0, FLAG_TEXT, AT(header_timeout), "TIME", "to send a request's head [10s]"},
    {"stock", 0, FLAG_TEXT, AT(stock), "N", "unused sessions kept ready for each profile [4]"},
    {"retain", 0, FLAG_TEXT, AT(retain), "TIME", "keep an ended session's files; 0 for ever [7d]"},
    {"drain", 0, FLAG_TEXT, AT(drain), "TIME", "how long SIGTERM waits for running cells [5s]"},
    {"keep-sessions", 0, FLAG_SWITCH, AT(keep_sessions), NULL, "leave sessions running on SIGTERM"},
    {"log-requests", 0, FLAG_SWITCH, AT(log_requests), NULL, "log a line for every request"},
    {0},
};

static int serve_main(int argc, char **argv);

COMMAND(serve) = {
    .name = "serve",
    .main = serve_main,
    .summary = "serve sessions over HTTP, to chat products and JupyterLab",
    .usage = "[OPTIONS]",
    .description =
        "Serves the session API, Jupyter's kernel API and MCP on one port. Every request "
        "needs a token: the first is KERNELHOST_TOKEN, or else is made and kept in the "
        "state directory.",
    .examples = "kernelhost serve --dataset sales=/srv/sales --memory 1G\n"
                "kernelhost serve --listen 0.0.0.0:8888 --tls-cert chain.pem --tls-key key.pem",
    .flags = FLAGS,
    .use = USE_SERVER,
};

static json_t *as_configuration(struct arguments *arguments)
{
    json_t *server = json_object();
    for (const struct flag *flag = FLAGS; flag->name; flag++) {
        void *field = (char *)arguments + flag->offset;
        if (flag->type == FLAG_TEXT && *(const char **)field)
            json_object_set_new(server, flag->name, json_string_nocheck(*(const char **)field));
        if (flag->type == FLAG_SWITCH && *(bool *)field)
            json_object_set_new(server, flag->name, json_true());
        if (flag->type == FLAG_LIST) {
            json_object_set_new(server, flag->name, names_describe(field));
            strings_free(field);
        }
    }
    return server;
}

static int configure(int argc, char **argv, struct config *config, struct settings *settings,
                     struct error *err)
{
    struct arguments arguments = {0};
    AUTO_CHOICES struct choices choices = {0};
    int parsed = command_parse(&serve_command, argc, argv, &arguments, &choices, err);
    AUTO_JSON json_t *flags = as_configuration(&arguments);
    if (parsed < 0 || config_load(&choices, config, err) < 0)
        return -1;
    settings->listen = xstrdup(DEFAULT_LISTEN);
    if (settings_read_server(settings, config->server, err) < 0 ||
        settings_read_tenants(settings, config->tenants, err) < 0)
        return error_wrap(err, "%s", config->path);
    if (settings_read_server(settings, flags, err) < 0)
        return -1;

    const char *token = getenv("KERNELHOST_TOKEN");
    if (token && *token)
        settings->first_token = xstrdup(token);
    unsetenv("KERNELHOST_TOKEN"); /* policy commands inherit the environment */
    return settings_check(settings, err) < 0 ? -1 : librechat_check_keys(settings, err);
}

static int serve(const struct settings *settings, struct resolved_profile *const *profiles,
                 size_t count, struct error *err)
{
    AUTO(gateway_close) struct gateway *gateway = gateway_open(settings, profiles, count, err);
    if (!gateway)
        return -1;
    if (!settings->first_token)
        log_info(NULL, "the first token is in %s/" STATE_FIRST_TOKEN, gateway->state->path);
    log_info(NULL, "listening on %s", gateway_url(gateway));
    gateway_run(gateway);
    log_info(NULL, "stopped%s", settings->keep_sessions ? "; sessions are still running" : "");
    return 0;
}

static int serve_main(int argc, char **argv)
{
    AUTO(config_free) struct config config = {0};
    AUTO(settings_free) struct settings settings = settings_default();
    struct error err;
    if (configure(argc, argv, &config, &settings, &err) < 0)
        return error_report(&err);

    AUTO_FREE struct resolved_profile **profiles =
        xcalloc(config.profile_count, sizeof(struct resolved_profile *));
    size_t count = 0;
    while (count < config.profile_count &&
           (profiles[count] = profile_resolve(&config.profiles[count], &err)))
        count++;
    int result = count == config.profile_count
                     ? serve(&settings, profiles, count, &err)
                     : error_wrap(&err, "profile \"%s\"", config.profiles[count].name);
    while (count)
        resolved_profile_free(&profiles[--count]);
    return result < 0 ? error_report(&err) : 0;
}
