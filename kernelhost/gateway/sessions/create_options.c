/* What a client may ask of a new session: a profile that its token allows, or less of one. */
#include "kernelhost/gateway/sessions/registry.h"

#define JUPYTER_DEFAULT "python3"
#define MAX_ENV (64 * KIB)
#define MAX_METADATA (16 * KIB)

const struct resolved_profile *registry_profile(const struct gateway *gateway,
                                                const struct token *token, const char *name,
                                                struct error *err)
{
    const struct resolved_profile *first = NULL;
    AUTO_STRINGS struct strings names = {0};
    for (size_t i = 0; i < gateway->profile_count; i++) {
        const struct resolved_profile *resolved = gateway->profiles[i];
        if (!token_allows(token, resolved->profile->name))
            continue;
        if (name && same(name, resolved->profile->name))
            return resolved;
        first = first ? first : resolved;
        strings_add(&names, resolved->profile->name);
    }
    if (first && (!name || same(name, JUPYTER_DEFAULT)))
        return first;
    AUTO_FREE char *choice = strings_join(&names, ", ");
    if (first)
        error_because(err, ENOENT, "there is no profile \"%.128s\"; choose from: %s", name, choice);
    else
        error_because(err, ENOENT, "this server has none of the profiles that the token allows");
    return NULL;
}

static int choose_datasets(struct strings *offered, const json_t *wanted, struct error *err)
{
    if (!wanted || json_is_null(wanted))
        return 0;
    AUTO_STRINGS struct strings names = {0};
    if (!names_read(&names, wanted))
        return error_usage(err, "\"datasets\" must be an array of names");
    for (size_t i = 0; i < names.count; i++) {
        if (strings_contain(offered, names.items[i]))
            continue;
        AUTO_FREE char *choice = strings_join(offered, ", ");
        return error_usage(err, "the profile has no dataset \"%.128s\"; it has: %s", names.items[i],
                           offered->count ? choice : "none");
    }
    struct strings chosen = {0};
    for (size_t i = 0; i < offered->count; i++)
        if (strings_contain(&names, offered->items[i]))
            strings_add(&chosen, offered->items[i]);
    strings_free(offered);
    *offered = chosen;
    return 0;
}

int create_options_check_env(const json_t *env, struct error *err)
{
    if (!env || json_is_null(env))
        return 0;
    if (!json_is_object(env) || json_dumpb(env, NULL, 0, JSON_COMPACT) > MAX_ENV)
        return error_usage(err, "environment variables come as an object of at most 64 KiB");
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)env, name, value)
        if (!*name || strchr(name, '=') || !json_is_string(value) ||
            strlen(json_string_value(value)) != json_string_length(value))
            return error_usage(err,
                               "the variable \"%.128s\" needs a name without = and a value "
                               "that is a string without NUL",
                               name);
    return 0;
}

int create_options_admit_env(const struct resolved_profile *resolved, const json_t *env,
                             struct error *err)
{
    if (json_object_size(env) && resolved && resolved->profile->policy)
        return error_because(err, EACCES,
                             "the profile \"%s\" has a policy, which could not see what variables "
                             "make a kernel run; set them in a cell",
                             resolved->profile->name);
    return create_options_check_env(env, err);
}

static int check_metadata(const json_t *metadata, struct error *err)
{
    if (!metadata || json_is_null(metadata))
        return 0;
    if (!json_is_object(metadata) || json_dumpb(metadata, NULL, 0, JSON_COMPACT) > MAX_METADATA)
        return error_usage(err, "\"metadata\" must be an object of at most 16 KiB");
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)metadata, key, value)
        if (!json_is_string(value))
            return error_usage(err, "the metadata \"%.128s\" must be a string", key);
    return 0;
}

static json_t *kept(const json_t *object)
{
    return json_object_size(object) ? json_deep_copy(object) : NULL;
}

/* What a client did not mention, it did not ask to differ. */
static bool agrees(const json_t *wanted, const json_t *had)
{
    return !wanted || json_equal(wanted, had);
}

const struct resolved_profile *create_options_resolve(const struct gateway *gateway,
                                                      const struct token *token,
                                                      const struct create_options *options,
                                                      struct record *record, struct error *err)
{
    const struct resolved_profile *resolved =
        registry_profile(gateway, token, options->profile, err);
    if (!resolved)
        return NULL;
    *record = record_for(resolved->profile, gateway_new_id(gateway));
    if (limits_lower(&record->limits, options->limits, err) < 0 ||
        choose_datasets(&record->datasets, options->datasets, err) < 0 ||
        create_options_admit_env(resolved, options->env, err) < 0 ||
        check_metadata(options->metadata, err) < 0)
        return NULL;
    record->metadata = kept(options->metadata);
    record->env = options->keep_env ? kept(options->env) : NULL;
    return resolved;
}

bool registry_alike(const struct gateway_session *session, const struct token *token,
                    const struct create_options *options)
{
    AUTO(record_free) struct record wanted = {0};
    const struct record *record = &session->record;
    struct error err;
    const struct resolved_profile *resolved =
        create_options_resolve(session->gateway, token, options, &wanted, &err);
    if (!resolved || resolved != session->resolved ||
        !limits_equal(&wanted.limits, &record->limits) ||
        !agrees(wanted.metadata, record->metadata) || !agrees(wanted.env, record->env))
        return false;
    for (size_t i = 0; i < wanted.datasets.count; i++)
        if (!strings_contain(&record->datasets, wanted.datasets.items[i]))
            return false;
    return wanted.datasets.count == record->datasets.count;
}
