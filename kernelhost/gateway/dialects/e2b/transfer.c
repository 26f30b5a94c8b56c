/* files.read and files.write: streamed, and only within the workspace. */
#include "base/file.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"
#include "kernelhost/gateway/dialects/e2b/multipart.h"
#include "kernelhost/gateway/sessions/files.h"

#define MAX_FILES 10000 /* in one request */

char *path_inward(const char *path)
{
    if (path_within(path, E2B_HOME))
        return xasprintf(SERVER_WORKSPACE "%s", path + strlen(E2B_HOME));
    if (path_within(path, "~") || same(path, "."))
        return xasprintf(SERVER_WORKSPACE "%s", path + 1);
    if (starts_with(path, "./"))
        path += strlen("./");
    return *path == '/' ? xstrdup(path)
                        : xasprintf(SERVER_WORKSPACE "%s%s", *path ? "/" : "", path);
}

char *path_outward(const char *path)
{
    return path_within(path, SERVER_WORKSPACE)
               ? xasprintf(E2B_HOME "%s", path + strlen(SERVER_WORKSPACE))
               : xstrdup(path);
}

static char *workspace_path(const char *path, struct error *err)
{
    AUTO_FREE char *inner = path_inward(path ? path : "");
    if (path_within(inner, SERVER_WORKSPACE))
        return TAKE(inner);
    error_usage(err,
                "reading or writing files outside " E2B_HOME " is not supported by kernelhost");
    return NULL;
}

static void on_opened(void *request, int fd, const struct error *err)
{
    const char *path = request_query(request, "path");
    if (err)
        request_fail(request, err);
    else
        request_send_file(request, fd, path_name(path ? path : "file"));
}

void transfer_download(struct request *request)
{
    struct error err;
    struct gateway_session *sandbox = sandbox_of(request);
    AUTO_FREE char *path = sandbox ? workspace_path(request_query(request, "path"), &err) : NULL;
    if (path)
        files_open(sandbox, request->token, path, on_opened, request);
    else if (sandbox)
        request_fail(request, &err);
}

/* A body is one file, or a form of several that are stored one after another. */
struct delivery {
    struct request *request;
    struct gateway_session *sandbox;
    bool is_form, body_ended;
    struct multipart form;
    struct upload *upload;
    bool waiting; /* for the upload */
    json_t *stored;
};

/* Finishes the request. */
static void conclude(struct delivery *delivery, const struct error *err)
{
    if (delivery->upload)
        upload_abandon(delivery->upload);
    if (err && err->number == EDQUOT)
        request_refuse(delivery->request, 507, "disk_full", "%s", err->text);
    else if (err)
        request_fail(delivery->request, err);
    else
        request_reply_json(delivery->request, 200, TAKE(delivery->stored));
    json_decref(delivery->stored);
    multipart_free(&delivery->form);
    session_release(&delivery->sandbox);
    free(delivery);
}

static void set_waiting(struct delivery *delivery, bool waiting)
{
    delivery->waiting = waiting;
    if (!delivery->body_ended)
        request_pause(delivery->request, waiting);
}

static void advance(struct delivery *delivery);

static void on_ready(void *context)
{
    struct delivery *delivery = context;
    set_waiting(delivery, false);
    if (delivery->is_form)
        advance(delivery);
}

static void on_stored(void *context, UNUSED uint64_t size, UNUSED bool replaced,
                      const struct error *err)
{
    struct delivery *delivery = context;
    delivery->upload = NULL;
    if (err || !delivery->is_form)
        conclude(delivery, err);
    else
        on_ready(delivery);
}

/* A path in the query is for the first file, and overrides its name. */
static int begin_file(struct delivery *delivery, struct bytes name, struct error *err)
{
    static const struct upload_handlers HANDLERS = {on_ready, on_stored};
    const char *asked = request_query(delivery->request, "path");
    size_t count = json_array_size(delivery->stored);
    AUTO_FREE char *given = asked && count == 0 ? xstrdup(asked) : bytes_dup(name);
    AUTO_FREE char *path = workspace_path(given, err);
    if (count == MAX_FILES)
        return error_usage(err, "send at most %d files at a time", MAX_FILES);
    if (!path || !(delivery->upload = upload_start(delivery->sandbox, delivery->request->token,
                                                   path, 0, &HANDLERS, delivery, err)))
        return -1;
    AUTO_FREE char *shown = path_outward(path);
    json_array_append_new(delivery->stored,
                          json_pack("{so so ss}", "name", tree_text(bytes_of(path_name(shown))),
                                    "path", tree_text(bytes_of(shown)), "type", "file"));
    return 0;
}

static void advance(struct delivery *delivery)
{
    struct error err = {0};
    struct bytes view;
    while (!delivery->waiting) {
        enum multipart_event event = multipart_next(&delivery->form, &view);
        if (event == MULTIPART_DATA) {
            set_waiting(delivery, !upload_write(delivery->upload, view));
        } else if (event == MULTIPART_END) {
            upload_finish(delivery->upload);
            set_waiting(delivery, true);
        } else if (event == MULTIPART_BEGIN) {
            if (begin_file(delivery, view, &err) < 0) {
                conclude(delivery, &err);
                return;
            }
        } else if (event == MULTIPART_MALFORMED || delivery->body_ended) {
            error_usage(&err, "the form is malformed or cut short");
            conclude(delivery, event == MULTIPART_DONE ? NULL : &err);
            return;
        } else {
            return;
        }
    }
}

static void on_body(void *context, struct bytes piece)
{
    struct delivery *delivery = context;
    delivery->body_ended = !piece.data;
    if (delivery->is_form) {
        multipart_feed(&delivery->form, piece);
        advance(delivery);
    } else if (piece.data) {
        set_waiting(delivery, !upload_write(delivery->upload, piece));
    } else {
        upload_finish(delivery->upload);
    }
}

static void on_gone(void *delivery)
{
    struct error err;
    error_usage(&err, "the client left");
    conclude(delivery, &err);
}

void transfer_upload(struct request *request)
{
    static const struct request_handlers HANDLERS = {.gone = on_gone, .body = on_body};
    struct gateway_session *sandbox = sandbox_of(request);
    if (!sandbox)
        return;
    if (request_header(request, "Content-Encoding")) {
        request_refuse(request, 501, "not_supported",
                       "Compressed uploads are not supported by kernelhost.");
        return;
    }
    struct error err = {0};
    const char *type = request_header(request, "Content-Type");
    struct delivery *delivery = xmalloc(sizeof *delivery);
    *delivery = (struct delivery){request, session_retain(sandbox), .stored = json_array()};
    delivery->is_form = type && multipart_start(&delivery->form, type);
    if (!delivery->is_form && begin_file(delivery, BYTES(""), &err) < 0)
        conclude(delivery, &err);
    else
        request_follow(request, &HANDLERS, delivery);
}
