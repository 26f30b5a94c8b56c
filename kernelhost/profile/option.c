#include "kernelhost/profile/option.h"

#include <unistd.h>

#include "base/digest.h"
#include "base/file.h"
#include "kernelhost/profile/option_values.h"
#include "kernelhost/profile/policy_files.h"
#include "kernelhost/profile/suggest.h"
#include "kernelhost/profile/user_folders.h"

#define AT(member) offsetof(struct profile, member)

/*
 * defaults[USE_NONE] serves for every use that has none of its own. A layer's options are applied
 * in this order, so a shorthand comes before the options that it stands for.
 */
/* clang-format off */
const struct option OPTIONS[] = {
    {"python", "PATH", value_text, AT(python), OPTION_PROGRAM | OPTION_ENGINE,
     "run this Python: system, venv, conda, pyenv or uv [the first python3 on PATH that has "
     "ipykernel]"},
    {"kernel", "NAME|DIR", value_text, AT(kernel), OPTION_PROGRAM | OPTION_ENGINE,
     "run an installed kernelspec instead, such as ir"},
    {"dataset", "NAME=PATH", value_dataset, AT(datasets), OPTION_LIST | OPTION_PAIRS | OPTION_PATH,
     "show a file or folder read-only at /data/NAME"},
    {"mount", "PATH", value_mount, AT(mounts), OPTION_LIST | OPTION_PATH,
     "show a file or folder read-only at its own path"},
    {"everyday", NULL, value_everyday, AT(my_settings), OPTION_SWITCH,
     "short for --project auto --home auto --my-settings", .only = FOR_USE(USE_PERSONAL)},
    {"project", "DIR|auto|none", value_project, AT(project), OPTION_PATH | OPTION_AUTOMATIC,
     "make the whole project writable, and start in the notebook's folder; auto is the nearest "
     "folder above with .git, pyproject.toml or the like [none]", .only = FOR_USE(USE_PERSONAL)},
    {"home", "DIR|auto|none", value_home, AT(home), OPTION_PATH | OPTION_AUTOMATIC,
     "a home folder that lasts; auto keeps one for each workspace [none]",
     .only = FOR_USE(USE_PERSONAL)},
    {"my-settings", NULL, value_switch, AT(my_settings), OPTION_SWITCH,
     "show your IPython start-up files and configuration, matplotlibrc and git identity, read-only",
     .only = FOR_USE(USE_PERSONAL)},
    {"workspace", "DIR", value_folder, AT(workspace), OPTION_PATH,
     "the writable working folder [the notebook's]", .only = FOR_USE(USE_PERSONAL)},
    {"tenant-folder", "PATH", value_tenant_folder, AT(tenant_folder), OPTION_PATH,
     "each tenant's sessions work in this lasting folder; {tenant} and {profile} are replaced",
     .only = FOR_USE(USE_SERVER)},
    {"memory", "SIZE", value_memory, AT(quota.memory), 0,
     "memory for the whole jail", {[USE_GRADING] = "2G", [USE_SERVER] = "2G"}},
    {"cpus", "N", value_cpus, AT(quota.cpus), 0,
     "CPUs for the whole jail, such as 2 or 0.5", {"1", [USE_PERSONAL] = "all"}},
    {"pids", "N", value_count, AT(quota.pids), 0,
     "processes and threads", {"512"}},
    {"disk", "SIZE", value_disk, AT(quota.disk), 0,
     "growth of the workspace and scratch space; a folder of yours counts only if this is given",
     {"2G"}},
    {"snapshot-disk", "SIZE", value_snapshot_disk, AT(snapshot_disk), 0,
     "all of a session's snapshots and saved variables [twice --memory, plus --disk]",
     .only = FOR_USE(USE_PERSONAL) | FOR_USE(USE_SERVER)},
    {"cgroup", "DIR", value_folder, AT(cgroup), OPTION_PATH,
     "a delegated cgroup to work beneath"},
    {"max-output", "SIZE", value_size, AT(max_output), 0,
     "output per cell", {"16M"}},
    {"timeout", "TIME", value_duration, AT(timeout), 0,
     "wall time per cell", {"none", [USE_GRADING] = "30s", [USE_SERVER] = "5m"}},
    {"idle-timeout", "TIME", value_duration, AT(idle_timeout), 0,
     "end a kernel that has been idle this long, and keep its files",
     {"none", [USE_SERVER] = "30m"}},
    {"lifetime", "TIME", value_duration, AT(lifetime), 0,
     "end a kernel at this age, and keep its files", {"none", [USE_SERVER] = "24h"}},
    {"hibernate", "on|off", value_hibernate, AT(hibernate), 0,
     "save variables when a session is put to rest, and bring them back [on for the Python engine, "
     "unless there is a --secret]",
     .only = FOR_USE(USE_SERVER)},
    {"env", "NAME[=VALUE]", value_variable, AT(env), OPTION_LIST | OPTION_PAIRS,
     "pass a variable in; no other passes"},
    {"secret", "NAME", value_secret, AT(secrets), OPTION_LIST,
     "pass a variable in, and redact its value in output and records"},
    {"allow-host", "HOST[:PORT]", value_host, AT(allowed_hosts), OPTION_LIST,
     "reach this host, or *.example.org, through an HTTP proxy"},
    {"allow-tcp", "HOST:PORT", value_tcp, AT(allowed_tcp), OPTION_LIST,
     "reach this host and port directly, as a database client does"},
    {"wheels", "DIR", value_folder, AT(wheels), OPTION_PATH,
     "a folder of wheels that %pip can install from"},
    {"preload", "MODULE,...", value_preload, AT(preload), OPTION_LIST | OPTION_REPLACES,
     "imported once for all sessions; by default also other common packages that are installed",
     {"numpy,pandas,matplotlib.pyplot"}},
    {"prepare", "FILE.py", value_file, AT(prepare), OPTION_PATH,
     "code to run once, in a jail with the datasets; each new session starts with its variables",
     .only = FOR_USE(USE_SERVER)},
    {"rescue", NULL, value_switch, AT(rescue), OPTION_SWITCH,
     "keep a rescue point, so that variables outlive a crash or a kill"},
    {"policy", "COMMAND", value_text, AT(policy), OPTION_COMMAND,
     "judges each cell before it runs: reads JSON, and prints allow, deny or ask"},
    {"deny-import", "MODULE", value_modules, AT(denied_imports), OPTION_LIST,
     "refuse cells that import this; a guard rail, not a security boundary"},
    {"max-failures", "N", value_count, AT(max_failures), 0,
     "after N failures in a row, deny cells until a restart", {"none"}},
    {"export", "GLOB", value_item, AT(exports), OPTION_LIST | OPTION_REPLACES,
     "only such files may be downloaded", .only = FOR_USE(USE_SERVER)},
    {"expect", "FILE", value_file, AT(expect), OPTION_PATH,
     "a JSON Schema that every value a client asks for must match", .only = FOR_USE(USE_SERVER)},
    {"seed", "N", value_seed, AT(seed), 0,
     "fix the hash seed and the seeds of random and NumPy"},
    {"pin", "DIGEST|FILE", value_text, AT(pin), OPTION_PATH,
     "refuse to start unless the packages are these; see `kernelhost packages`"},
    {"allow-connections", NULL, value_switch, AT(allow_connections), OPTION_SWITCH,
     "hand out ZeroMQ connection files for sessions", .only = FOR_USE(USE_SERVER)},
    {0},
};
/* clang-format on */

const struct option *option_find(const char *name)
{
    for (const struct option *option = OPTIONS; option->name; option++)
        if (same(option->name, name))
            return option;
    return NULL;
}

bool option_applies(const struct option *option, enum profile_use use)
{
    return use != USE_NONE && (!option->only || option->only & FOR_USE(use));
}

const char *option_default(const struct option *option, enum profile_use use)
{
    return option->defaults[use] ? option->defaults[use] : option->defaults[USE_NONE];
}

/* People write `--python env` without the slash that marks a path, and do not mean /usr/bin/env. */
static bool names_environment(const struct option *option, const char *text, const char *base)
{
    if (option->offset != AT(python))
        return false;
    AUTO_FREE char *inside = xasprintf("%s/%s/bin/python3", base ? base : ".", text);
    return file_exists(AT_FDCWD, inside);
}

char *option_anchor(const struct option *option, const char *text, const char *base)
{
    if (option->traits & OPTION_COMMAND)
        return shell_anchor(text, base);
    bool is_word =
        option->traits & OPTION_AUTOMATIC && (same(text, AUTOMATIC) || same(text, "none"));
    if (is_word || (option->offset == AT(pin) && starts_with(text, DIGEST_PREFIX)))
        return xstrdup(text);
    bool has_slash = option->traits & OPTION_PROGRAM && strchr(text, '/');
    if (!(option->traits & OPTION_PATH) && !has_slash && !names_environment(option, text, base))
        return xstrdup(text);
    size_t name = option->traits & OPTION_PAIRS ? strcspn(text, "=") + 1 : 0;
    if (name >= strlen(text))
        return xstrdup(text);
    AUTO_FREE char *path = place_absolute(text + name, base);
    return xasprintf("%.*s%s", (int)name, text, path);
}

static void *field_of(struct profile *profile, const struct option *option)
{
    return (char *)profile + option->offset;
}

void options_set_defaults(struct profile *profile, enum profile_use use)
{
    struct error never;
    for (const struct option *option = OPTIONS; option->name; option++) {
        struct option_value value = {option_default(option, use), profile,
                                     field_of(profile, option)};
        if (value.text)
            option->set(&value, &never);
    }
    profile->preload_named = false;
    profile->for_server = use == USE_SERVER;
    profile->disk_spares_workspace = use == USE_PERSONAL;
    if (use == USE_PERSONAL)
        profile->quota.memory = (uint64_t)sysconf(_SC_PHYS_PAGES) / 2 * (uint64_t)getpagesize();
}

/* They must be set when the kernel is executed, which is before it hears of --env. */
static void inherit_locale(struct profile *profile, char *const *variables)
{
    for (; variables && *variables; variables++) {
        AUTO_FREE char *name = xstrndup(*variables, strcspn(*variables, "="));
        const char *equals = strchr(*variables, '=');
        if (equals && (same(name, "TZ") || same(name, "LANG") || same(name, "LANGUAGE") ||
                       starts_with(name, "LC_")))
            variables_set(&profile->locale, name, equals + 1);
    }
}

void options_derive_defaults(struct profile *profile, enum profile_use use)
{
    if (use == USE_PERSONAL)
        inherit_locale(profile, environ);
    inherit_locale(profile, profile->env.items);
    const struct quota *quota = &profile->quota;
    if (!profile->hibernate_named)
        profile->hibernate = use == USE_SERVER && !profile->secrets.count;
    profile->hibernate &= !profile->kernel;
    if (!profile->snapshot_disk_named && quota->memory && quota->disk)
        profile->snapshot_disk = 2 * quota->memory + quota->disk;
}

static int spell_scalar(const json_t *value, struct buffer *out, struct error *err)
{
    if (json_is_null(value))
        return error_usage(err, "null is not a value; leave the key out, or write \"none\"");
    if (json_is_array(value) || json_is_object(value))
        return error_usage(err, "expected one value, not a list or an object");
    if (json_is_real(value))
        buffer_printf(out, "%.15g", json_real_value(value));
    else if (json_is_string(value))
        buffer_add_text(out, json_string_value(value));
    else
        tree_dump(out, value);
    return 0;
}

/* Turns a JSON value into the words that would follow the flag. */
static int spell(const struct option *option, json_t *value, struct strings *words,
                 struct error *err)
{
    AUTO_BUFFER struct buffer word = {0};
    const char *key;
    size_t index;
    json_t *item;
    if (json_is_object(value) && option->traits & OPTION_PAIRS) {
        json_object_foreach (value, key, item) {
            buffer_printf(&word, "%s=", key);
            if (spell_scalar(item, &word, err) < 0)
                return -1;
            strings_adopt(words, buffer_take(&word));
        }
        return 0;
    }
    bool is_list = json_is_array(value) && option->traits & OPTION_LIST;
    AUTO_JSON json_t *items = is_list ? json_incref(value) : json_pack("[O]", value);
    json_array_foreach (items, index, item) {
        if (spell_scalar(item, &word, err) < 0)
            return -1;
        if (!word.size && option->set != value_preload)
            return error_usage(err, "the value is empty");
        strings_adopt(words, buffer_take(&word));
    }
    return 0;
}

static int apply(struct profile *profile, const struct option *option, json_t *json,
                 const char *base, struct error *err)
{
    AUTO_STRINGS struct strings words = {0};
    if (spell(option, json, &words, err) < 0)
        return -1;
    if (!profile)
        return 0;
    if (option->traits & OPTION_REPLACES)
        strings_free(field_of(profile, option));
    if (option->traits & OPTION_ENGINE) {
        free_pointer(&profile->python);
        free_pointer(&profile->kernel);
    }
    for (size_t i = 0; i < words.count; i++) {
        AUTO_FREE char *text = option_anchor(option, words.items[i], base);
        if (option->set(&(struct option_value){text, profile, field_of(profile, option)}, err) < 0)
            return -1;
    }
    return 0;
}

static int refuse_key(const char *key, struct error *err)
{
    struct suggestion nearest = {key};
    for (const struct option *option = OPTIONS; option->name; option++)
        suggestion_offer(&nearest, option->name);
    return error_usage(err, "unknown key \"%s\"; the nearest is \"%s\"", key, nearest.best);
}

int options_apply(struct profile *profile, enum profile_use use, json_t *layer, const char *file,
                  struct error *err)
{
    if (json_object_get(layer, "python") && json_object_get(layer, "kernel"))
        return error_usage(err, "%s both choose what runs; give one of them",
                           file ? "\"python\" and \"kernel\"" : "--python and --kernel");
    AUTO_FREE char *base = file ? path_parent(file) : NULL;
    const char *key;
    json_t *value;
    json_object_foreach (layer, key, value)
        if (!option_find(key))
            return refuse_key(key, err);
    for (const struct option *option = OPTIONS; option->name; option++) {
        if (!(value = json_object_get(layer, option->name)))
            continue;
        if (profile && use != USE_PERSONAL && option->only == FOR_USE(USE_PERSONAL))
            return error_usage(err,
                               "\"%s\" cannot be set here, since each session of a server or a "
                               "grading run has a private workspace",
                               option->name);
        if (apply(profile, option, value, base, err) < 0)
            return error_wrap(err, file ? "\"%s\"" : "--%s", option->name);
    }
    if (profile && profile->workspace && profile->project && !same(profile->project, AUTOMATIC))
        return error_usage(err, "--workspace and --project both name the writable folder; give "
                                "one of them");
    return 0;
}
