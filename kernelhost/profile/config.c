#include "kernelhost/profile/config.h"

#include "base/encoding.h"
#include "base/file.h"
#include "kernelhost/profile/option.h"
#include "kernelhost/profile/option_values.h"
#include "kernelhost/profile/suggest.h"
#include "kernelhost/profile/user_folders.h"

#define SYSTEM_CONFIG "/etc/kernelhost/config.json"
#define MAX_CONFIG_SIZE MIB
#define UNNAMED_PROFILE "default"

/* The configuration file, checked for shape. All NULL if there is none. */
struct document {
    char *path;
    json_t *root;
    json_t *profiles; /* borrowed from the root */
};

static void document_free(struct document *document)
{
    free(document->path);
    json_decref(document->root);
}

void choices_free(struct choices *choices)
{
    free(choices->config);
    free(choices->profile);
    json_decref(choices->options);
    *choices = (struct choices){0};
}

int config_check_keys(const json_t *object, const char *const *known, struct error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        struct suggestion nearest = {key};
        const char *const *name = known;
        for (; *name && !same(*name, key); name++)
            suggestion_offer(&nearest, *name);
        if (!*name)
            return error_usage(err, "unknown key \"%s\"; the nearest is \"%s\"", key, nearest.best);
    }
    return 0;
}

static char *locate(const struct choices *choices)
{
    if (choices->config)
        return place_absolute(choices->config, NULL);
    AUTO_FREE char *folder = place_config();
    AUTO_FREE char *own = xasprintf("%s/config.json", folder);
    if (file_exists(AT_FDCWD, own))
        return TAKE(own);
    return file_exists(AT_FDCWD, SYSTEM_CONFIG) ? xstrdup(SYSTEM_CONFIG) : NULL;
}

json_t *config_read_json(const char *path, size_t limit, size_t flags, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (file_read(AT_FDCWD, path, limit, &text, err) < 0) {
        error_as(err, ERROR_USAGE);
        return NULL;
    }
    if (encoding_to_utf8(&text, NULL, err) < 0) {
        error_prefix(err, "%s", path);
        return NULL;
    }
    json_error_t problem;
    json_t *root =
        json_loadb(buffer_view(&text).data, text.size, flags | JSON_REJECT_DUPLICATES, &problem);
    bool lax = ends_with(problem.text, "near '}'") || ends_with(problem.text, "near ']'") ||
               ends_with(problem.text, "near '/'") || ends_with(problem.text, "near '#'");
    if (!root)
        error_usage(err, "%s is not valid JSON at line %d, column %d: %s%s", path, problem.line,
                    problem.column, problem.text,
                    lax ? "; JSON has no comments or trailing commas" : "");
    return root;
}

static int check_root(json_t *root, struct error *err)
{
    static const char *const KEYS[] = {"version", "default", "profiles", "server", "tenants", NULL};
    static const char *const SECTIONS[] = {"profiles", "server", "tenants"};
    if (!json_is_object(root))
        return error_usage(err, "expected an object, as in {\"profiles\": {\"NAME\": {...}}}");
    json_t *version = json_object_get(root, "version");
    if (version && json_number_value(version) != CONFIG_VERSION)
        return error_usage(err, "this kernelhost reads only \"version\": %d, as a number",
                           CONFIG_VERSION);
    for (const struct option *option = OPTIONS; option->name; option++)
        if (json_object_get(root, option->name))
            return error_usage(err,
                               "\"%s\" belongs in a profile, as in {\"profiles\": "
                               "{\"default\": {\"%s\": ...}}}",
                               option->name, option->name);
    for (size_t i = 0; i < COUNT_OF(SECTIONS); i++) {
        json_t *section = json_object_get(root, SECTIONS[i]);
        if (section && !json_is_object(section))
            return error_usage(err, "\"%s\" must be an object", SECTIONS[i]);
    }
    if (json_object_get(root, "default") && !tree_string(root, "default", NULL))
        return error_usage(err, "\"default\" must be the name of a profile");
    return config_check_keys(root, KEYS, err);
}

/* Every profile is checked, so that a slip shows when it is made and not when it is first used. */
static int check_profiles(const struct document *document, struct error *err)
{
    const char *name;
    json_t *options;
    json_object_foreach (document->profiles, name, options) {
        if (!name_valid(name))
            return error_usage(err, "\"%s\" cannot name a profile; " NAME_RULE, name);
        if (!json_is_object(options))
            return error_usage(err, "profile \"%s\" must be an object of options", name);
        if (options_apply(NULL, USE_NONE, options, document->path, err) < 0)
            return error_wrap(err, "profile \"%s\"", name);
    }
    return 0;
}

static int document_load(const struct choices *choices, struct document *document,
                         struct error *err)
{
    document->path = locate(choices);
    if (!document->path)
        return 0;
    document->root = config_read_json(document->path, MAX_CONFIG_SIZE, 0, err);
    if (!document->root)
        return -1;
    document->profiles = json_object_get(document->root, "profiles");
    if (check_root(document->root, err) < 0 || check_profiles(document, err) < 0)
        return error_wrap(err, "%s", document->path);
    return 0;
}

static int refuse_profile(const struct document *document, const char *name, struct error *err)
{
    if (!document->path)
        return error_usage(err,
                           "there is no profile \"%s\", as there is no configuration file; "
                           "name one with --config",
                           name);
    struct suggestion nearest = {name};
    const char *key;
    json_t *value;
    json_object_foreach (document->profiles, key, value)
        suggestion_offer(&nearest, key);
    if (!nearest.best)
        return error_usage(err, "%s has no profiles, so none named \"%s\"", document->path, name);
    return error_usage(err, "%s has no profile \"%s\"; the nearest is \"%s\"", document->path, name,
                       nearest.best);
}

/* Whoever names a file, or serves its profiles, never gets a laxer profile of our own making. */
static bool needs_profile(const struct document *document, const struct choices *choices,
                          enum profile_use use)
{
    return (use == USE_SERVER || choices->config) && json_object_size(document->profiles);
}

static const char *default_name(const struct document *document, const struct choices *choices,
                                enum profile_use use)
{
    if (choices->profile)
        return choices->profile;
    const char *assigned = use == USE_PERSONAL ? getenv("KERNELHOST_PROFILE") : NULL;
    if (assigned && *assigned)
        return assigned;
    const char *name = UNNAMED_PROFILE;
    if (needs_profile(document, choices, use) && !json_object_get(document->profiles, name))
        name = json_object_iter_key(json_object_iter(document->profiles));
    return tree_string(document->root, "default", name);
}

static int build(const struct document *document, const char *name, const struct choices *choices,
                 enum profile_use use, struct profile *profile, struct error *err)
{
    json_t *options = json_object_get(document->profiles, name);
    bool implied = same(name, UNNAMED_PROFILE) && !needs_profile(document, choices, use);
    if (!options && !implied)
        return refuse_profile(document, name, err);
    profile->name = xstrdup(name);
    profile->config = document->path ? xstrdup(document->path) : NULL;
    options_set_defaults(profile, use);
    if (options && options_apply(profile, use, options, document->path, err) < 0)
        return error_wrap(err, "%s: profile \"%s\"", document->path, name);
    if (options_apply(profile, use, choices->options, NULL, err) < 0)
        return -1;
    options_derive_defaults(profile, use);
    return 0;
}

int profile_load(const struct choices *choices, enum profile_use use, struct profile *profile,
                 struct error *err)
{
    AUTO(document_free) struct document document = {0};
    if (document_load(choices, &document, err) < 0)
        return -1;
    return build(&document, default_name(&document, choices, use), choices, use, profile, err);
}

int config_load(const struct choices *choices, struct config *config, struct error *err)
{
    AUTO(document_free) struct document document = {0};
    if (document_load(choices, &document, err) < 0)
        return -1;
    AUTO_STRINGS struct strings names = {0};
    strings_add(&names, default_name(&document, choices, USE_SERVER));
    const char *name;
    json_t *options;
    json_object_foreach (document.profiles, name, options)
        if (!same(name, names.items[0]))
            strings_add(&names, name);
    for (size_t i = 0; i < names.count; i++) {
        struct profile *profile = APPEND(config->profiles, config->profile_count);
        if (build(&document, names.items[i], choices, USE_SERVER, profile, err) < 0)
            return -1;
    }
    config->path = TAKE(document.path);
    config->server = json_incref(json_object_get(document.root, "server"));
    config->tenants = json_incref(json_object_get(document.root, "tenants"));
    return 0;
}

void config_free(struct config *config)
{
    for (size_t i = 0; i < config->profile_count; i++)
        profile_free(&config->profiles[i]);
    free(config->profiles);
    free(config->path);
    json_decref(config->server);
    json_decref(config->tenants);
    *config = (struct config){0};
}
