#include "kernelhost/gateway/dialects/e2b/e2b.h"
#include "kernelhost/gateway/sessions/files.h"

#define PREFIX "user.e2b."

struct pending_reply {
    struct request *request;
    json_t *reply, *entries;
};

static void on_found(void *context, json_t *found, const struct error *err)
{
    AUTO_FREE struct pending_reply *pending = context;
    AUTO_JSON json_t *reply = pending->reply, *entries = pending->entries;
    if (err) {
        request_fail(pending->request, err);
        return;
    }
    size_t i;
    json_t *metadata;
    json_array_foreach (found, i, metadata)
        if (json_object_size(metadata))
            json_object_set(json_array_get(entries, i), "metadata", metadata);
    request_reply_json(pending->request, 200, TAKE(reply));
}

void reply_with_metadata(struct request *request, struct gateway_session *sandbox, json_t *reply,
                         json_t *entries, const json_t *given)
{
    AUTO_JSON json_t *paths = json_array();
    size_t i;
    json_t *entry;
    json_array_foreach (entries, i, entry) {
        AUTO_FREE char *path = path_inward(tree_string(entry, "path", ""));
        json_array_append_new(paths, json_string(path));
    }
    struct pending_reply *pending = xmalloc(sizeof *pending);
    *pending = (struct pending_reply){request, reply, json_incref(entries)};
    files_attributes(sandbox, paths, PREFIX, given, on_found, pending);
}
