#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/gateway/sessions/files.h"

static void on_listed(void *request, json_t *listing, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        request_reply_json(request, 200, json_incref(listing));
}

void api_list_files(struct request *request)
{
    struct gateway_session *session = api_find(request);
    const char *folder = session ? request_query(request, "folder") : NULL;
    if (session)
        files_list(session, folder ? folder : "", on_listed, request);
}

static void on_opened(void *context, int fd, const struct error *err)
{
    struct request *request = context;
    if (err)
        request_fail(request, err);
    else
        request_send_file(request, fd, request->captures[1]);
}

void api_get_file(struct request *request)
{
    struct gateway_session *session = api_find(request);
    if (session)
        files_open(session, request->token, request->captures[1], on_opened, request);
}

static void on_removed(void *request, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        request_reply_empty(request, 204);
}

void api_delete_file(struct request *request)
{
    struct gateway_session *session = api_find(request);
    if (session)
        files_remove(session, request->token, request->captures[1], on_removed, request);
}

struct transfer {
    struct request *request;
    struct upload *upload;
    struct buffer path;
};

static void transfer_free(struct transfer *transfer)
{
    buffer_free(&transfer->path);
    free(transfer);
}

static void on_body(void *context, struct bytes piece)
{
    struct transfer *transfer = context;
    if (!piece.data)
        upload_finish(transfer->upload);
    else if (!upload_write(transfer->upload, piece))
        request_pause(transfer->request, true);
}

static void on_gone(void *context)
{
    struct transfer *transfer = context;
    upload_abandon(transfer->upload);
    request_end(transfer->request);
    transfer_free(transfer);
}

static void on_ready(void *context)
{
    request_pause(((struct transfer *)context)->request, false);
}

static void on_stored(void *context, uint64_t size, bool replaced, const struct error *err)
{
    struct transfer *transfer = context;
    if (err)
        request_fail(transfer->request, err);
    else
        request_reply_json(
            transfer->request, replaced ? 200 : 201,
            json_pack("{so sI ss}", "path", files_spell(buffer_view(&transfer->path)), "size",
                      (json_int_t)size, "change", replaced ? "modified" : "created"));
    transfer_free(transfer);
}

void api_put_file(struct request *request)
{
    static const struct request_handlers FROM_CLIENT = {.gone = on_gone, .body = on_body};
    static const struct upload_handlers FROM_DISK = {.ready = on_ready, .done = on_stored};
    struct transfer *transfer = xmalloc(sizeof *transfer);
    *transfer = (struct transfer){request};
    const char *path = request->captures[1];
    uint64_t expected = request->body_size == SIZE_UNKNOWN ? 0 : request->body_size;
    struct gateway_session *session = NULL;
    struct error err;
    if (files_resolve(&transfer->path, path, &err) < 0 ||
        !(session =
              registry_obtain(request->gateway, request->token, request->captures[0], &err)) ||
        !(transfer->upload =
              upload_start(session, request->token, path, expected, &FROM_DISK, transfer, &err))) {
        on_stored(transfer, 0, false, &err);
        return;
    }
    request_follow(request, &FROM_CLIENT, transfer);

    /* A client that waits for "100 Continue" hears first whether its file can fit. */
    request_pause(request, true);
}
