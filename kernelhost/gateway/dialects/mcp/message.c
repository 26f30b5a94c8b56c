/*
 * JSON-RPC messages as trees. jansson refuses two things that JSON allows and clients send: a lone
 * surrogate, which becomes U+FFFD here, and an integer past 64 bits, which becomes a real number.
 * An id must come back as it was sent, so such an id is kept as {"digits": "…"}.
 */
#include "base/json_view.h"
#include "kernelhost/gateway/dialects/mcp/mcp.h"

#define DIGITS "0123456789"
#define MAX_DIGITS 18

static void widen_integers(struct buffer *out, const char *json)
{
    while (*json) {
        size_t size = strcspn(json, "\"" DIGITS);
        if (*json == '"') {
            for (size = 1; json[size] != '"'; size += json[size] == '\\' ? 2 : 1)
                continue;
            size++;
        } else if (size == 0) {
            size = strspn(json, DIGITS ".eE+-");
        }
        buffer_add(out, json, size);
        if (size > MAX_DIGITS && strspn(json, DIGITS) == size)
            buffer_add_text(out, ".0");
        json += size;
    }
}

static void read_id(json_t *object, struct bytes text, const char *key)
{
    const json_t *id = json_object_get(object, key);
    if (json_is_real(id))
        json_object_set_new(object, key,
                            json_pack("{so}", "digits", tree_text(scan_get(text, key))));
    else if (json_is_object(id))
        json_object_set_new(object, key, json_false());
}

json_t *rpc_parse(struct bytes text, struct error *err)
{
    if (scan_check(text, err) < 0)
        return NULL;
    AUTO_BUFFER struct buffer strict = {0};
    AUTO_BUFFER struct buffer plain = {0};
    scan_add_strict(&strict, text, false);
    widen_integers(&plain, strict.data);
    json_t *message = tree_parse(buffer_view(&plain), err);
    read_id(message, text, "id");
    if (same(tree_string(message, "method", ""), "notifications/cancelled"))
        read_id(json_object_get(message, "params"), scan_get(text, "params"), "requestId");
    return message;
}

void rpc_dump(struct buffer *out, const json_t *message)
{
    const char *digits = tree_string(json_object_get(message, "id"), "digits", NULL);
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(digits ? &text : out, message);
    if (digits)
        scan_set(out, buffer_view(&text), "id", bytes_of(digits));
}

json_t *rpc_error(json_t *id, enum rpc_code code, const char *message)
{
    return json_pack("{ss sO? s{si so}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
                     "message", tree_text(bytes_of(message)));
}
