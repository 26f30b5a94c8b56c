/* kernelhost install: writes a kernelspec that starts `kernelhost kernel` with these options. */
#include <stdio.h>

#include "base/assets.h"
#include "base/file.h"
#include "base/json_view.h"
#include "kernelhost/cli/command.h"
#include "kernelhost/cli/install_summary.h"
#include "kernelhost/profile/option.h"
#include "kernelhost/profile/user_folders.h"
#include "protocol/kernelspec.h"

struct arguments {
    const char *name, *display_name, *prefix, *server, *session;
};

static const struct flag FLAGS[] = {
    {"name", 0, FLAG_TEXT, offsetof(struct arguments, name), "NAME",
     "the kernelspec's name [kernelhost]"},
    {"display-name", 0, FLAG_TEXT, offsetof(struct arguments, display_name), "TEXT",
     "what front ends call it [its name]"},
    {"prefix", 0, FLAG_TEXT, offsetof(struct arguments, prefix), "DIR",
     "install under DIR/share/jupyter, such as /usr/local or a venv [for this user]"},
    {"server", 0, FLAG_TEXT, offsetof(struct arguments, server), "URL",
     "run on this kernelhost server; Jupyter's environment must have KERNELHOST_TOKEN"},
    {"session", 0, FLAG_TEXT, offsetof(struct arguments, session), "NAME",
     "with --server: always use this session"},
    {0},
};

static int install_main(int argc, char **argv);

COMMAND(install) = {
    .name = "install",
    .main = install_main,
    .summary = "add a jailed kernel to JupyterLab, VS Code and other front ends",
    .usage = "[--name NAME] [--prefix DIR] [OPTIONS]",
    .description = "Writes a kernelspec that starts a jailed kernel with the session options "
                   "given here. Run it again to change them, or with another --name to have "
                   "several. `jupyter kernelspec remove NAME` undoes it.",
    .examples = "kernelhost install --everyday --allow-tcp db.example.org:5432\n"
                "kernelhost install --memory 4G --dataset sales=/srv/sales\n"
                "kernelhost install --name forecast --python ~/forecast/.venv/bin/python\n"
                "kernelhost install --name jailed-r --kernel ir",
    .flags = FLAGS,
    .use = USE_PERSONAL,
};

static void add_flag(struct strings *argv, const char *name, const char *value)
{
    if (!value)
        return;
    if (starts_with(value, "--")) {
        strings_addf(argv, "--%s=%s", name, value);
        return;
    }
    strings_addf(argv, "--%s", name);
    strings_add(argv, value);
}

/* Jupyter starts the kernel in another folder, so every path is made absolute. */
static void add_options(struct strings *argv, json_t *options)
{
    const char *name;
    json_t *value;
    json_object_foreach (options, name, value) {
        const struct option *option = option_find(name);
        for (size_t i = 0; i < MAX(json_array_size(value), 1); i++) {
            const json_t *word = json_is_array(value) ? json_array_get(value, i) : value;
            AUTO_FREE char *text = option_anchor(option, json_string_value(word), NULL);
            if (option->traits & OPTION_SWITCH)
                strings_addf(argv, "--%s%s%s", name, same(text, "true") ? "" : "=",
                             same(text, "true") ? "" : text);
            else if (!(option->traits & OPTION_ENGINE))
                add_flag(argv, name, text);
        }
    }
}

/* A secret is read when the kernel starts, so it need not be set yet. */
static int load_without_secrets(struct choices *choices, struct profile *profile, struct error *err)
{
    profile->defers_secrets = true;
    return profile_load(choices, USE_PERSONAL, profile, err);
}

static int describe_local(struct choices *choices, struct strings *argv, json_t *spec,
                          struct buffer *summary, struct error *err)
{
    AUTO_PROFILE struct profile profile = {0};
    if (load_without_secrets(choices, &profile, err) < 0)
        return -1;
    AUTO(resolved_profile_free) struct resolved_profile *resolved = profile_resolve(&profile, err);
    if (!resolved)
        return -1;
    if (choices->config || choices->profile)
        add_flag(argv, "config", profile.config);
    add_flag(argv, "profile", choices->profile);
    /* What was looked up is recorded, as Jupyter's PATH differs. What the file says may change. */
    if (json_object_get(choices->options, "kernel"))
        add_flag(argv, "kernel", resolved->spec_folder);
    else if (json_object_get(choices->options, "python") || (!profile.python && !profile.kernel))
        add_flag(argv, "python", resolved->installation.program);
    add_options(argv, choices->options);
    install_summary_add(resolved, summary);

    bool debugs = resolved->engine == ENGINE_PYTHON ||
                  scan_bool(scan_get(bytes_of(resolved->spec_metadata), "debugger"), false);
    json_object_set_new(json_object_get(spec, "metadata"), "debugger", json_boolean(debugs));
    return json_object_set_new(spec, "language", json_string(resolved->language));
}

static int describe_remote(const struct arguments *arguments, const struct choices *choices,
                           struct strings *argv, struct error *err)
{
    if (choices->config || json_object_size(choices->options))
        return error_usage(err, "a server sets its sessions' options; with --server, only "
                                "--profile can be given");
    if (!starts_with(arguments->server, "http://") && !starts_with(arguments->server, "https://"))
        return error_usage(err, "--server must be a URL, as in https://example.org:8888");
    add_flag(argv, "server", arguments->server);
    add_flag(argv, "session", arguments->session);
    add_flag(argv, "profile", choices->profile);
    return 0;
}

static int describe(const struct arguments *arguments, struct choices *choices, json_t *spec,
                    struct buffer *summary, struct error *err)
{
    if (arguments->session && !arguments->server)
        return error_usage(err, "--session names a server's session, so it needs --server");
    AUTO_STRINGS struct strings argv = {0};
    strings_adopt(&argv, place_resolve("/proc/self/exe"));
    strings_add(&argv, "kernel");
    if ((arguments->server ? describe_remote(arguments, choices, &argv, err)
                           : describe_local(choices, &argv, spec, summary, err)) < 0)
        return -1;
    /* Last, because VS Code cuts these two words off and appends its own. */
    strings_add(&argv, "-f");
    strings_add(&argv, "{connection_file}");

    json_t *words = json_object_get(spec, "argv");
    json_array_clear(words);
    for (size_t i = 0; i < argv.count; i++)
        if (json_array_append_new(words, json_string(argv.items[i])) < 0)
            return error_usage(err, "%s is not UTF-8, which a kernelspec must be", argv.items[i]);
    const char *shown = arguments->display_name ? arguments->display_name : arguments->name;
    return json_object_set_new(spec, "display_name", tree_text(bytes_of(shown)));
}

static char *folder_for(const struct arguments *arguments)
{
    AUTO_FREE char *data = arguments->prefix ? xasprintf("%s/share/jupyter", arguments->prefix)
                                             : kernelspec_user_data();
    AUTO_FREE char *folder = xasprintf("%s/kernels/%s", data, arguments->name);
    return place_absolute(folder, NULL);
}

static int write_spec(const char *folder, const json_t *spec, struct error *err)
{
    AUTO_KERNELSPEC struct kernelspec old = {0};
    if (kernelspec_load(folder, &old, err) == 0 && !kernelspec_is_ours(&old))
        return error_usage(err, "%s holds another kernel; choose a different --name", folder);
    AUTO_FREE char *json = json_dumps(spec, JSON_INDENT(2));
    AUTO_FREE char *text = xasprintf("%s\n", json);
    AUTO_FREE char *file = xasprintf("%s/kernel.json", folder);
    AUTO_FREE char *logo = xasprintf("%s/logo-svg.svg", folder);
    if (file_make_folders(AT_FDCWD, folder, 0755, err) < 0 ||
        file_replace(AT_FDCWD, logo, asset_get("kernelhost/cli/logo.svg"), 0644, err) < 0)
        return -1;
    return file_replace(AT_FDCWD, file, bytes_of(text), 0644, err);
}

static int install(int argc, char **argv, struct error *err)
{
    struct arguments arguments = {.name = "kernelhost"};
    AUTO_CHOICES struct choices choices = {0};
    if (command_parse(&install_command, argc, argv, &arguments, &choices, err) < 0)
        return -1;
    if (!kernelspec_name_valid(arguments.name))
        return error_usage(err,
                           "\"%s\" cannot name a kernelspec; use letters, digits, dots, dashes "
                           "and underscores, and put the rest in --display-name",
                           arguments.name);
    AUTO_JSON json_t *spec = tree_parse(asset_get("kernel.json"), err);
    AUTO_FREE char *folder = folder_for(&arguments);
    AUTO_BUFFER struct buffer summary = {0};
    if (!spec || describe(&arguments, &choices, spec, &summary, err) < 0 ||
        write_spec(folder, spec, err) < 0)
        return -1;
    printf("Installed kernelspec %s in %s\n%sPick \"%s\" in JupyterLab or VS Code.\n",
           arguments.name, folder, buffer_view(&summary).data,
           tree_string(spec, "display_name", ""));
    return 0;
}

static int install_main(int argc, char **argv)
{
    struct error err;
    return install(argc, argv, &err) < 0 ? error_report(&err) : 0;
}
