#include "base/base64.h"
#include "base/digest.h"
#include "kernelhost/gateway/dialects/librechat/librechat.h"

#define NOTE "librechat" /* the owner */
#define PREFIX "librechat-"
#define MAX_NAME 256
#define MAX_LEVELS 10

json_t *owner_of(const json_t *caller, const char *kind, const char *id, const char *version,
                 struct error *err)
{
    if (!kind || same(kind, "user"))
        return json_incref((json_t *)caller);
    bool is_skill = same(kind, "skill");
    json_t *owner = (is_skill && version) || same(kind, "agent")
                        ? json_pack("{sO ss ss*}", "tenant", json_object_get(caller, "tenant"),
                                    kind, id, "version", is_skill ? version : NULL)
                        : NULL;
    if (!owner)
        error_usage(err, "\"kind\" is user, agent with its id, or skill with its id and version");
    return owner;
}

struct short_id file_id(const char *path)
{
    unsigned char sum[DIGEST_SIZE];
    digest_raw(bytes_of(path), sum);
    AUTO_BUFFER struct buffer text = {0};
    base64_encode(&text, (struct bytes){(char *)sum, sizeof sum});
    struct short_id id = {0};
    for (size_t i = 0; i + 1 < sizeof id.text; i++)
        id.text[i] = (char)(text.data[i] == '+' ? '-' : text.data[i] == '/' ? '_' : text.data[i]);
    return id;
}

json_t *file_with_id(const json_t *listing, const char *id)
{
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(listing, "files"), i, entry)
        if (same(tree_string(entry, "type", ""), "file") &&
            same(file_id(tree_string(entry, "path", "")).text, id))
            return entry;
    return NULL;
}

int file_check_name(const char *name, struct error *err)
{
    bool plain = *name && strlen(name) <= MAX_NAME && !strchr(name, '\\') && !ends_with(name, "/");
    size_t levels = 0;
    for (struct bytes rest = bytes_of(name), part; bytes_split(&rest, '/', &part); levels++)
        plain &= part.size && !bytes_is(part, ".") && !bytes_is(part, "..");
    return plain && levels <= MAX_LEVELS
               ? 0
               : error_usage(err,
                             "a file's name is a relative path of at most %d characters and %d "
                             "levels, with no \".\", \"..\" or backslash",
                             MAX_NAME, MAX_LEVELS);
}

struct gateway_session *storage_create(const struct request *request, json_t *owner, bool at_rest,
                                       struct error *err)
{
    const struct resolved_profile *resolved =
        registry_profile(request->gateway, request->token, NULL, err);
    if (resolved && resolved->profile->tenant_folder) {
        error_because(err, EACCES,
                      "this token's profile has a --tenant-folder, where users would see each "
                      "other's files; give LibreChat a token for another profile");
        return NULL;
    }
    AUTO_FREE char *name = xasprintf(PREFIX "%s", file_id(uuid_new().text).text);
    struct gateway_session *storage = registry_create(request->gateway, request->token,
                                                      &(struct create_options){.name = name}, err);
    if (storage && session_note(storage, NOTE, json_incref(owner), err) < 0)
        registry_delete(TAKE(storage), request->token, NULL, NULL);
    if (storage && at_rest)
        session_stop(storage);
    return storage;
}

struct gateway_session *storage_find(const struct request *request, const char *id,
                                     const json_t *owner, struct error *err)
{
    AUTO_FREE char *name = xasprintf(PREFIX "%s", id);
    struct gateway_session *storage = registry_find(request->gateway, request->token, name);
    if (!storage)
        error_because(err, ENOENT, "there is no storage session %.32s", id);
    else if (!json_equal(json_object_get(storage->record.notes, NOTE), owner))
        error_because(err, EACCES, "those files have another owner");
    else
        return storage;
    return NULL;
}

const char *storage_id(const struct gateway_session *storage)
{
    return storage->record.name + strlen(PREFIX);
}
