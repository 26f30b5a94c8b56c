#include "kernelhost/profile/option_values.h"

#include <ctype.h>
#include <strings.h>

#include "base/units.h"
#include "kernelhost/egress/forward.h"

#define WORD "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

#define MAX_NAME 64
#define MIN_MEMORY (16 * MIB)
#define MIN_CPUS 0.01
#define MAX_CPUS 4096

/* Redacting anything shorter would mangle ordinary output, and so give the value away. */
#define MIN_SECRET 6

static bool made_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

bool name_valid(const char *name)
{
    return made_of(name, WORD ".-") && strlen(name) <= MAX_NAME && !strchr(".-", *name);
}

int count_parse(const char *text, uint64_t *count, struct error *err)
{
    if (!made_of(text, "0123456789") || strlen(text) > 18)
        return error_usage(err, "\"%s\" is not a whole number", text);
    *count = strtoull(text, NULL, 10);
    return 0;
}

static bool is_none(const struct option_value *value)
{
    return strcasecmp(value->text, "none") == 0 || strcasecmp(value->text, "unlimited") == 0;
}

/* Zero means "no limit" inside the program, which is never what someone who types it should get. */
static int refuse_zero(struct error *err)
{
    return error_usage(err, "a limit must be above zero; write \"none\" for no limit");
}

int value_switch(const struct option_value *value, struct error *err)
{
    bool on = strcasecmp(value->text, "true") == 0 || strcasecmp(value->text, "on") == 0;
    if (!on && strcasecmp(value->text, "false") != 0 && strcasecmp(value->text, "off") != 0)
        return error_usage(err, "\"%s\" is neither true nor false, nor on or off", value->text);
    *(bool *)value->field = on;
    return 0;
}

int value_hibernate(const struct option_value *value, struct error *err)
{
    value->profile->hibernate_named = true;
    return value_switch(value, err);
}

int value_everyday(const struct option_value *value, struct error *err)
{
    struct profile *profile = value->profile;
    if (value_switch(value, err) < 0)
        return -1;
    const char *folder = profile->my_settings ? AUTOMATIC : "none";
    value_project(&(struct option_value){folder, profile, &profile->project}, err);
    return value_home(&(struct option_value){folder, profile, &profile->home}, err);
}

int value_text(const struct option_value *value, UNUSED struct error *err)
{
    free_pointer(value->field);
    *(char **)value->field = xstrdup(value->text);
    return 0;
}

static int read_amount(const struct option_value *value,
                       int (*parse)(const char *, uint64_t *, struct error *), struct error *err)
{
    uint64_t *amount = value->field;
    *amount = 0;
    if (is_none(value))
        return 0;
    if (parse(value->text, amount, err) < 0)
        return -1;
    return *amount ? 0 : refuse_zero(err);
}

int value_size(const struct option_value *value, struct error *err)
{
    return read_amount(value, size_parse, err);
}

int value_disk(const struct option_value *value, struct error *err)
{
    value->profile->disk_spares_workspace = false;
    return value_size(value, err);
}

int value_snapshot_disk(const struct option_value *value, struct error *err)
{
    value->profile->snapshot_disk_named = true;
    return value_size(value, err);
}

int value_count(const struct option_value *value, struct error *err)
{
    return read_amount(value, count_parse, err);
}

int value_memory(const struct option_value *value, struct error *err)
{
    const uint64_t *size = value->field;
    if (value_size(value, err) < 0)
        return -1;
    if (*size && *size < MIN_MEMORY)
        return error_usage(err, "no kernel can start in %s; give a unit, as in 512M or 2G",
                           size_text(*size).text);
    return 0;
}

int value_duration(const struct option_value *value, struct error *err)
{
    double *seconds = value->field;
    *seconds = 0;
    if (is_none(value))
        return 0;
    if (duration_parse(value->text, seconds, err) < 0)
        return -1;
    return *seconds > 0 ? 0 : refuse_zero(err);
}

int value_cpus(const struct option_value *value, struct error *err)
{
    double *cpus = value->field;
    *cpus = 0;
    if (is_none(value) || same(value->text, "all"))
        return 0;
    char *end;
    *cpus = strtod(value->text, &end);
    if (*end || !made_of(value->text, "0123456789.") || *cpus < MIN_CPUS || *cpus > MAX_CPUS)
        return error_usage(err, "\"%s\" is not a number of CPUs; write it like 2, 0.5 or all",
                           value->text);
    return 0;
}

int value_seed(const struct option_value *value, struct error *err)
{
    if (count_parse(value->text, &value->profile->seed, err) < 0)
        return -1;
    /* The range of PYTHONHASHSEED and of NumPy's legacy generator. */
    if (value->profile->seed > UINT32_MAX)
        return error_usage(err, "a seed is at most %u", UINT32_MAX);
    value->profile->seeded = true;
    return 0;
}

static char *variable_name(const char *text, struct error *err)
{
    AUTO_FREE char *name = xstrndup(text, strcspn(text, "="));
    if (made_of(name, WORD) && !isdigit((unsigned char)*name))
        return TAKE(name);
    error_usage(err, "\"%s\" cannot name an environment variable", name);
    return NULL;
}

int value_variable(const struct option_value *value, struct error *err)
{
    AUTO_FREE char *name = variable_name(value->text, err);
    if (!name)
        return -1;
    const char *equals = strchr(value->text, '=');
    const char *content = equals ? equals + 1 : getenv(name);
    if (content)
        variables_set(value->field, name, content);
    return 0;
}

int value_secret(const struct option_value *value, struct error *err)
{
    AUTO_FREE char *name = variable_name(value->text, err);
    if (!name)
        return -1;
    if (strchr(value->text, '='))
        return error_usage(err,
                           "give only the name %s and set it in the environment, since "
                           "other users can read a value here",
                           name);
    if (value->profile->defers_secrets)
        return 0;
    const char *content = getenv(name);
    if (!content)
        return error_usage(err, "%s is not set in the environment that kernelhost started in",
                           name);
    if (strlen(content) < MIN_SECRET)
        return error_usage(err, "%s is too short to redact (under %d bytes); pass it with --env",
                           name, MIN_SECRET);
    variables_set(value->field, name, content);
    return 0;
}

int value_item(const struct option_value *value, UNUSED struct error *err)
{
    if (!strings_contain(value->field, value->text))
        strings_add(value->field, value->text);
    return 0;
}

int value_host(const struct option_value *value, struct error *err)
{
    return egress_check_rule(value->text, err) < 0 ? -1 : value_item(value, err);
}

int value_tcp(const struct option_value *value, struct error *err)
{
    if (value->profile->allowed_tcp.count == MAX_FORWARDS)
        return error_usage(err, "it can be given at most %d times", MAX_FORWARDS);
    return forward_check_rule(value->text, err) < 0 ? -1 : value_item(value, err);
}

int value_preload(const struct option_value *value, struct error *err)
{
    value->profile->preload_named = true;
    return value_modules(value, err);
}

int value_modules(const struct option_value *value, struct error *err)
{
    if (is_none(value))
        return 0;
    for (struct bytes rest = bytes_of(value->text), piece; bytes_split(&rest, ',', &piece);) {
        AUTO_FREE char *module = bytes_dup(bytes_trim(piece));
        if (!made_of(module, WORD "."))
            return error_usage(err, "\"%s\" is not a module's name, as `import` spells it", module);
        value_item(&(struct option_value){module, value->profile, value->field}, err);
    }
    return 0;
}
