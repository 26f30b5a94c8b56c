#include "kernelhost/gateway/sessions/files.h"
#include "base/file.h"
#include "kernelhost/gateway/dialects/librechat/librechat.h"
#include "kernelhost/gateway/receive_files.h"

#define MAX_FILES 200 /* in one upload */
#define CONTENT_TYPE "application/octet-stream"

struct upload_form {
    struct request *request;
    json_t *caller, *files;
    struct gateway_session *storage; /* retained, from the first file on */
};

static int open_storage(struct upload_form *form, const json_t *fields, struct error *err)
{
    AUTO_JSON json_t *owner =
        owner_of(form->caller, tree_string(fields, "kind", NULL), tree_string(fields, "id", NULL),
                 tree_string(fields, "version", NULL), err);
    struct gateway_session *storage =
        owner ? storage_create(form->request, owner, true, err) : NULL;
    form->storage = storage ? session_retain(storage) : NULL;
    return storage ? 0 : -1;
}

static char *place(void *context, const char *name, const json_t *fields,
                   struct gateway_session **session, struct error *err)
{
    struct upload_form *form = context;
    if (json_array_size(form->files) == MAX_FILES) {
        error_usage(err, "send at most %d files at a time", MAX_FILES);
        return NULL;
    }
    if (file_check_name(name, err) < 0 || (!form->storage && open_storage(form, fields, err) < 0))
        return NULL;
    json_array_append_new(form->files,
                          json_pack("{ss ss so}", "status", "success", "fileId", file_id(name).text,
                                    "filename", tree_text(bytes_of(name))));
    *session = form->storage;
    return xstrdup(name);
}

/* One answer serves for a batch too, and for older clients, which read "session_id". */
static void on_received(void *context, const struct error *err)
{
    AUTO_FREE struct upload_form *form = context;
    if (err && form->storage && !form->storage->deleted)
        registry_delete(form->storage, form->request->token, NULL, NULL);
    if (err)
        request_fail(form->request, err);
    else if (!form->storage)
        request_refuse(form->request, 400, "bad_request", "The form has no file.");
    else
        request_reply_json(form->request, 200,
                           json_pack("{ss ss ss si si sO}", "message", "success",
                                     "storage_session_id", storage_id(form->storage), "session_id",
                                     storage_id(form->storage), "succeeded",
                                     (int)json_array_size(form->files), "failed", 0, "files",
                                     form->files));
    session_release(&form->storage);
    json_decref(form->caller);
    json_decref(form->files);
}

void librechat_upload(struct request *request)
{
    static const struct receive_handlers HANDLERS = {place, on_received};
    struct upload_form *form = xmalloc(sizeof *form);
    *form = (struct upload_form){request, caller_of(request, NULL), json_array()};
    receive_files(request, &HANDLERS, form);
}

/* Every other call lists a storage session, and then acts on the listing or on one file of it. */
struct lookup {
    struct request *request;
    struct gateway_session *storage; /* retained */
    void (*act)(const struct lookup *lookup, const json_t *found);
};

static void on_listed(void *context, json_t *listing, const struct error *err)
{
    AUTO_FREE struct lookup *lookup = context;
    const char *id = lookup->request->captures[1];
    const json_t *found = id ? file_with_id(listing, id) : listing;
    if (err)
        request_fail(lookup->request, err);
    else if (!found)
        request_refuse(lookup->request, 404, "not_found", "There is no file %.32s.", id);
    else
        lookup->act(lookup, found);
    session_release(&lookup->storage);
}

static void look_up(struct request *request, void (*act)(const struct lookup *, const json_t *))
{
    struct error err;
    AUTO_JSON json_t *caller = caller_of(request, NULL);
    AUTO_JSON json_t *owner =
        owner_of(caller, request_query(request, "kind"), request_query(request, "id"),
                 request_query(request, "version"), &err);
    struct gateway_session *storage =
        owner ? storage_find(request, request->captures[0], owner, &err) : NULL;
    if (!storage) {
        request_fail(request, &err);
        return;
    }
    struct lookup *lookup = xmalloc(sizeof *lookup);
    *lookup = (struct lookup){request, session_retain(storage), act};
    files_list(storage, "", on_listed, lookup);
}

/* With the members of each level of detail but the simplest. */
static json_t *describe(const struct lookup *lookup, const json_t *entry, bool by_own_name)
{
    const char *path = tree_string(entry, "path", ""), *storage = storage_id(lookup->storage);
    const char *suffix = strrchr(path_name(path), '.');
    struct short_id id = file_id(path);
    AUTO_FREE char *name = xasprintf("%s/%s%s", storage, id.text, suffix ? suffix : "");
    return json_pack("{ss ss ss ss sO sO ss ss sb s{ss}}", "id", id.text, "storage_session_id",
                     storage, "name", by_own_name ? path : name, "originalFilename", path, "size",
                     json_object_get(entry, "size"), "lastModified",
                     json_object_get(entry, "modified"), "etag", file_id(name).text, "contentType",
                     CONTENT_TYPE, "readOnly", false, "metadata", "original-filename", path);
}

static void list(const struct lookup *lookup, const json_t *listing)
{
    struct bytes detail = bytes_of(request_query(lookup->request, "detail"));
    json_t *files = json_array(), *entry;
    size_t i;
    json_array_foreach (json_object_get(listing, "files"), i, entry) {
        if (!same(tree_string(entry, "type", ""), "file"))
            continue;
        AUTO_JSON json_t *file = describe(lookup, entry, bytes_is(detail, "normalized"));
        bool simple = !detail.size || bytes_is(detail, "simple");
        json_array_append(files, simple ? json_object_get(file, "name") : file);
    }
    request_reply_json(lookup->request, 200, files);
}

static void describe_one(const struct lookup *lookup, const json_t *entry)
{
    request_reply_json(lookup->request, 200, describe(lookup, entry, false));
}

struct download {
    struct request *request;
    char *name;
};

static void on_opened(void *context, int fd, const struct error *err)
{
    AUTO_FREE struct download *download = context;
    if (err)
        request_fail(download->request, err);
    else
        request_send_file(download->request, fd, download->name);
    free(download->name);
}

static void download(const struct lookup *lookup, const json_t *entry)
{
    struct download *job = xmalloc(sizeof *job);
    *job = (struct download){lookup->request, xstrdup(tree_string(entry, "path", ""))};
    files_open(lookup->storage, job->request->token, job->name, on_opened, job);
}

static void on_removed(void *request, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        request_reply_json(request, 200, json_pack("{ss}", "message", "File deleted"));
}

static void remove_one(const struct lookup *lookup, const json_t *entry)
{
    files_remove(lookup->storage, lookup->request->token, tree_string(entry, "path", ""),
                 on_removed, lookup->request);
}

void librechat_list(struct request *request)
{
    look_up(request, list);
}

void librechat_describe(struct request *request)
{
    look_up(request, describe_one);
}

void librechat_download(struct request *request)
{
    look_up(request, download);
}

void librechat_delete(struct request *request)
{
    look_up(request, remove_one);
}
