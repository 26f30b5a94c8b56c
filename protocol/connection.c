#include "protocol/connection.h"

#include <stdio.h>

#include "base/json_view.h"
#include "base/random.h"

static const char *const PORT_KEYS[PORT_COUNT] = {"shell_port", "control_port", "stdin_port",
                                                  "iopub_port", "hb_port"};

#define FIELD(key, member)                                                                         \
    {                                                                                              \
        key, offsetof(struct connection, member), sizeof((struct connection){0}.member)            \
    }

static const struct field {
    const char *key;
    size_t offset, size;
} TEXT_FIELDS[] = {
    FIELD("ip", ip),
    FIELD("key", key),
    FIELD("signature_scheme", scheme),
    FIELD("curve_publickey", curve_public),
    FIELD("curve_secretkey", curve_secret),
};

static int parse_text(struct bytes text, const struct field *field, struct connection *connection,
                      struct error *err)
{
    struct bytes value = scan_get(text, field->key);
    if (scan_type(value) <= SCAN_NULL)
        return 0;
    AUTO_FREE char *string = scan_dup(value);
    if (!string || strlen(string) >= field->size)
        return error_usage(err, "\"%s\" must be text of under %zu bytes", field->key, field->size);
    memcpy((char *)connection + field->offset, string, strlen(string) + 1);
    return 0;
}

int connection_parse(struct bytes text, struct connection *connection, struct error *err)
{
    if (scan_check(text, err) < 0)
        return -1;
    *connection = (struct connection){.ip = "127.0.0.1", .scheme = "hmac-sha256"};
    struct bytes transport = scan_get(text, "transport");
    connection->ipc = scan_equals(transport, "ipc");
    if (transport.data && !connection->ipc && !scan_equals(transport, "tcp"))
        return error_usage(err, "\"transport\" must be \"tcp\" or \"ipc\"");
    for (size_t i = 0; i < COUNT_OF(TEXT_FIELDS); i++)
        if (parse_text(text, &TEXT_FIELDS[i], connection, err) < 0)
            return -1;
    for (int i = 0; i < PORT_COUNT; i++) {
        double port = scan_number(scan_get(text, PORT_KEYS[i]), 0);
        if (!(port >= 1 && port <= UINT16_MAX))
            return error_usage(err, "\"%s\" must be a number from 1 to 65535", PORT_KEYS[i]);
        connection->ports[i] = (int)port;
    }
    size_t secret = strlen(connection->curve_secret);
    if (secret != strlen(connection->curve_public) ||
        (secret && secret != sizeof connection->curve_secret - 1))
        return error_usage(err, "the two CURVE keys must be 40 characters each");
    return 0;
}

void connection_write(struct buffer *out, const struct connection *connection)
{
    buffer_printf(out, "{\"transport\":\"%s\"", connection->ipc ? "ipc" : "tcp");
    for (int i = 0; i < PORT_COUNT; i++)
        buffer_printf(out, ",\"%s\":%d", PORT_KEYS[i], connection->ports[i]);
    for (size_t i = 0; i < COUNT_OF(TEXT_FIELDS); i++) {
        const char *value = (const char *)connection + TEXT_FIELDS[i].offset;
        if (*value) {
            buffer_printf(out, ",\"%s\":", TEXT_FIELDS[i].key);
            scan_quote(out, bytes_of(value));
        }
    }
    buffer_add_char(out, '}');
}

struct connection connection_on_loopback(void)
{
    struct connection connection = {.ip = "127.0.0.1", .scheme = "hmac-sha256"};
    snprintf(connection.key, sizeof connection.key, "%s", uuid_new().text);
    return connection;
}

char *connection_endpoint(const struct connection *connection, int port)
{
    return xasprintf(connection->ipc ? "ipc://%s-%d" : "tcp://%s:%d", connection->ip,
                     connection->ports[port]);
}
