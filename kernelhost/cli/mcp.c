#include "kernelhost/remote/mcp.h"
#include "kernelhost/cli/command.h"
#include "kernelhost/gateway/dialects/mcp/stdio.h"
#include "kernelhost/gateway/gateway.h"

struct arguments {
    const char *server;
};

static const struct flag FLAGS[] = {
    {"server", 0, FLAG_TEXT, offsetof(struct arguments, server), "URL",
     "use that kernelhost server's sessions, with the token in KERNELHOST_TOKEN"},
    {0},
};

static int mcp_main(int argc, char **argv);

COMMAND(mcp) = {
    .name = "mcp",
    .main = mcp_main,
    .summary = "serve MCP on standard input and output, for a desktop chat client",
    .usage = "[OPTIONS]\n--server URL",
    .description = "Gives a model tools to run code in a jail and to read and write its files. "
                   "Without --server it needs nothing else running, and its sessions and their "
                   "files end with it.",
    .examples = "kernelhost mcp --dataset sales=/srv/sales --memory 1G",
    .flags = FLAGS,
    .use = USE_SERVER,
};

static int serve_here(const struct choices *choices, struct error *err)
{
    AUTO_PROFILE struct profile profile = {0};
    AUTO(resolved_profile_free) struct resolved_profile *resolved = NULL;
    if (profile_load(choices, USE_SERVER, &profile, err) < 0 ||
        !(resolved = profile_resolve(&profile, err)))
        return -1;
    AUTO(settings_free) struct settings settings = settings_default();
    settings.temporary = true;
    settings.stock = 1; /* for the first call */
    settings.drain = 0; /* nobody is left to read a result */
    AUTO(gateway_close) struct gateway *gateway = gateway_open(&settings, &resolved, 1, err);
    if (!gateway)
        return -1;
    mcp_serve_stdio(gateway);
    return 0;
}

static int serve(const struct arguments *arguments, const struct choices *choices,
                 struct error *err)
{
    if (!arguments->server)
        return serve_here(choices, err);
    if (choices->profile || json_object_size(choices->options))
        return error_usage(err, "with --server, the token's default profile on the server shapes "
                                "the session; leave the other options out");
    return remote_mcp_run(arguments->server, err);
}

static int mcp_main(int argc, char **argv)
{
    struct arguments arguments = {0};
    AUTO_CHOICES struct choices choices = {0};
    struct error err;
    if (command_parse(&mcp_command, argc, argv, &arguments, &choices, &err) < 0 ||
        serve(&arguments, &choices, &err) < 0)
        return error_report(&err);
    return 0;
}
