#include "kernelhost/state/settings.h"

#include "kernelhost/profile/config.h"
#include "kernelhost/state/session_record.h"

#define MAX_KEYS 32

enum kind {
    KIND_MEASURE,
    KIND_TEXT,
    KIND_LIST,
    KIND_SWITCH,
    KIND_WHEN_FULL,
};

struct key {
    const char *name;
    size_t offset;
    enum kind kind;
    enum measure measure;
};

#define SETTING(member) offsetof(struct settings, member)

static const struct key SERVER_KEYS[MAX_KEYS] = {
    {"listen", SETTING(listen), KIND_TEXT},
    {"state", SETTING(state), KIND_TEXT},
    {"tokens", SETTING(tokens), KIND_TEXT},
    {"host-number", SETTING(host_number), KIND_MEASURE, MEASURE_COUNT},
    {"tls-cert", SETTING(tls_cert), KIND_TEXT},
    {"tls-key", SETTING(tls_key), KIND_TEXT},
    {"base-path", SETTING(base_path), KIND_TEXT},
    {"allow-origin", SETTING(origins), KIND_LIST},
    {"server-name", SETTING(hosts), KIND_LIST},
    {"librechat-key", SETTING(librechat_keys), KIND_LIST},
    {"keep-sessions", SETTING(keep_sessions), KIND_SWITCH},
    {"log-requests", SETTING(log_requests), KIND_SWITCH},
    {"max-sessions", SETTING(overall.sessions), KIND_MEASURE, MEASURE_COUNT},
    {"when-full", SETTING(rests_when_full), KIND_WHEN_FULL},
    {"max-memory", SETTING(overall.memory), KIND_MEASURE, MEASURE_SIZE},
    {"max-disk", SETTING(overall.disk), KIND_MEASURE, MEASURE_SIZE},
    {"max-rate", SETTING(overall.rate), KIND_MEASURE, MEASURE_NUMBER},
    {"max-connections", SETTING(max_connections), KIND_MEASURE, MEASURE_COUNT},
    {"header-timeout", SETTING(header_timeout), KIND_MEASURE, MEASURE_SECONDS},
    {"stock", SETTING(stock), KIND_MEASURE, MEASURE_COUNT},
    {"retain", SETTING(retain), KIND_MEASURE, MEASURE_SECONDS},
    {"drain", SETTING(drain), KIND_MEASURE, MEASURE_SECONDS},
};

static const struct key TENANT_KEYS[MAX_KEYS] = {
    {"max-sessions", offsetof(struct tenant_limits, sessions), KIND_MEASURE, MEASURE_COUNT},
    {"max-memory", offsetof(struct tenant_limits, memory), KIND_MEASURE, MEASURE_SIZE},
    {"max-disk", offsetof(struct tenant_limits, disk), KIND_MEASURE, MEASURE_SIZE},
    {"max-rate", offsetof(struct tenant_limits, rate), KIND_MEASURE, MEASURE_NUMBER},
};

struct settings settings_default(void)
{
    return (struct settings){
        .host_number = ONLY_HOST,
        .max_connections = 4096,
        .header_timeout = 10,
        .stock = 4,
        .retain = 7 * 24 * 3600,
        .drain = 5,
        .overall.sessions = 256,
    };
}

static int read_value(const struct key *key, const json_t *value, void *field, struct error *err)
{
    switch (key->kind) {
    case KIND_TEXT:
        if (!json_string_length(value))
            return error_usage(err, "expected some text");
        replace_text(field, json_string_value(value));
        return 0;
    case KIND_WHEN_FULL:
        *(bool *)field = bytes_is(bytes_of(json_string_value(value)), "hibernate");
        return *(bool *)field || bytes_is(bytes_of(json_string_value(value)), "refuse")
                   ? 0
                   : error_usage(err, "expected refuse or hibernate");
    case KIND_LIST:
        return names_read(field, value) ? 0 : error_usage(err, "expected an array of strings");
    case KIND_SWITCH:
        *(bool *)field = json_is_true(value);
        return json_is_boolean(value) ? 0 : error_usage(err, "expected true or false");
    default:
        return measure_read(key->measure, value, field, err);
    }
}

static int read_keys(const struct key *keys, const json_t *object, void *target, struct error *err)
{
    if (!json_is_object(object))
        return error_usage(err, "expected an object");
    const char *names[MAX_KEYS];
    for (size_t i = 0; i < MAX_KEYS; i++)
        names[i] = keys[i].name;
    if (config_check_keys(object, names, err) < 0)
        return -1;
    for (const struct key *key = keys; key->name; key++) {
        const json_t *value = json_object_get(object, key->name);
        if (value && read_value(key, value, (char *)target + key->offset, err) < 0)
            return error_wrap(err, "cannot set %s", key->name);
    }
    return 0;
}

int settings_read_server(struct settings *settings, const json_t *server, struct error *err)
{
    return server ? read_keys(SERVER_KEYS, server, settings, err) : 0;
}

int settings_read_tenants(struct settings *settings, json_t *tenants, struct error *err)
{
    const char *name;
    json_t *limits;
    json_object_foreach (tenants, name, limits) {
        if (!name_allowed(name) && !same(name, "*"))
            return error_usage(err, "\"%s\" cannot name a tenant; use " NAME_RULE, name);
        struct tenant_settings *tenant = APPEND(settings->tenants, settings->tenant_count);
        tenant->name = xstrdup(name);
        if (read_keys(TENANT_KEYS, limits, &tenant->allowed, err) < 0)
            return error_wrap(err, "tenant \"%s\"", name);
    }
    return 0;
}

int settings_check(struct settings *settings, struct error *err)
{
    if (!settings->tls_cert != !settings->tls_key)
        return error_usage(err, "--tls-cert and --tls-key go together; give both");
    if (settings->max_connections == 0 || settings->header_timeout == 0)
        return error_usage(err, "--max-connections and --header-timeout must be more than zero");
    if (settings->host_number > MAX_HOST_NUMBER && settings->host_number != ONLY_HOST)
        return error_usage(err, "--host-number must be from 0 to %d", MAX_HOST_NUMBER);
    for (size_t i = 0; i < settings->origins.count; i++) {
        const char *origin = settings->origins.items[i], *authority = strstr(origin, "://");
        if (!same(origin, "*") && (!authority || strchr(authority + 3, '/')))
            return error_usage(err, "\"%s\" is not an origin; write it as https://HOST[:PORT]",
                               origin);
    }
    if (settings->base_path) {
        AUTO_FREE char *given = TAKE(settings->base_path);
        struct buffer path = {0};
        for (struct bytes rest = bytes_of(given), piece; bytes_split(&rest, '/', &piece);)
            if (piece.size)
                buffer_printf(&path, "/%.*s", BYTES_ARG(piece));
        settings->base_path = path.data;
    }
    return 0;
}

void settings_free(struct settings *settings)
{
    for (const struct key *key = SERVER_KEYS; key->name; key++) {
        void *field = (char *)settings + key->offset;
        if (key->kind == KIND_TEXT)
            free_pointer(field);
        else if (key->kind == KIND_LIST)
            strings_free(field);
    }
    while (settings->tenant_count)
        free(settings->tenants[--settings->tenant_count].name);
    free_pointer(&settings->tenants);
    free_pointer(&settings->first_token);
}
