/*
 * files.read and files.write, streamed. The host reaches only the workspace, so a file for anywhere
 * else passes through it under a name of its own, and a script takes it the rest of the way.
 */
#include "base/file.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"
#include "kernelhost/gateway/receive_files.h"
#include "kernelhost/gateway/sessions/files.h"

#define MAX_FILES 10000   /* in one request */
#define MAX_ELSEWHERE 256 /* of those */

#define COPY_IN "test -f \"$1\" || " SCRIPT_ABSENT "; cat \"$1\" > \"$2\""
#define MOVE_OUT                                                                                   \
    "while test $# != 0; do mkdir -p \"${2%/*}/\" && mv -T \"$1\" \"$2\" || exit; shift 2; done"

struct transfer {
    struct request *request;
    struct gateway_session *sandbox; /* retained */
    struct token *token;             /* retained */
    char *name;                      /* of a download */
    json_t *stored;                  /* the answer to an upload */
    json_t *metadata;                /* for each of its files */
    json_t *detours; /* in turn, a path in the workspace and the one that is meant */
};

/* NULL means that the request was refused. */
static struct transfer *transfer_new(struct request *request)
{
    struct gateway_session *sandbox = sandbox_of(request);
    if (!sandbox)
        return NULL;
    struct transfer *transfer = xmalloc(sizeof *transfer);
    *transfer = (struct transfer){request,
                                  session_retain(sandbox),
                                  token_retain(request->token),
                                  .stored = json_array(),
                                  .metadata = request_headers(request, "x-metadata-"),
                                  .detours = json_array()};
    return transfer;
}

static const char *detour_at(const struct transfer *transfer, size_t index)
{
    return json_string_value(json_array_get(transfer->detours, index));
}

static void ignore_removal(UNUSED void *context, UNUSED const struct error *err)
{
}

static void transfer_free(struct transfer *transfer)
{
    for (size_t i = 0; detour_at(transfer, i); i += 2)
        files_remove(transfer->sandbox, transfer->token, detour_at(transfer, i), ignore_removal,
                     NULL);
    session_release(&transfer->sandbox);
    token_release(&transfer->token);
    json_decref(transfer->stored);
    json_decref(transfer->metadata);
    json_decref(transfer->detours);
    free(transfer->name);
    free(transfer);
}

/* Where in the workspace the host reads or writes that file. The caller frees it. */
static char *way_to(struct transfer *transfer, const char *path)
{
    if (path_within(path, SERVER_WORKSPACE))
        return xstrdup(path);
    char *detour = xasprintf(SERVER_WORKSPACE "/.transfer-%s", uuid_new().text);
    json_array_append_new(transfer->detours, json_string(detour));
    json_array_append_new(transfer->detours, tree_text(bytes_of(path)));
    return detour;
}

static void on_opened(void *context, int fd, const struct error *err)
{
    struct transfer *transfer = context;
    struct request *request = transfer->request;
    AUTO_FREE char *name = TAKE(transfer->name);
    transfer_free(transfer);
    if (err)
        request_fail(request, err);
    else
        request_send_file(request, fd, name);
}

static void on_copied(void *context, UNUSED struct bytes output, const struct error *err)
{
    struct transfer *transfer = context;
    if (err)
        on_opened(transfer, -1, err);
    else
        files_open(transfer->sandbox, transfer->request->token, detour_at(transfer, 0), on_opened,
                   transfer);
}

void transfer_download(struct request *request)
{
    struct transfer *transfer = transfer_new(request);
    if (!transfer)
        return;
    const char *asked = request_query(request, "path");
    AUTO_FREE char *path = path_inward(asked ? asked : ""), *way = way_to(transfer, path);
    transfer->name = xstrdup(path_name(path));
    if (same(way, path))
        files_open(transfer->sandbox, request->token, path, on_opened, transfer);
    else
        script_run(transfer->sandbox, COPY_IN, json_pack("[ss]", path, way), on_copied, transfer);
}

/* A path in the query is for the first file and overrides its name. A signature covers no other. */
static char *place(void *context, const char *name, UNUSED const json_t *fields,
                   struct gateway_session **session, struct error *err)
{
    struct transfer *transfer = context;
    const char *asked = request_query(transfer->request, "path");
    size_t count = json_array_size(transfer->stored);
    if (count == MAX_FILES || json_array_size(transfer->detours) / 2 == MAX_ELSEWHERE) {
        error_usage(err, "send at most %d files at a time, and %d for outside " E2B_HOME, MAX_FILES,
                    MAX_ELSEWHERE);
        return NULL;
    }
    if (count && asked && *asked && request_query(transfer->request, "signature")) {
        error_usage(err, "this address is signed for one file");
        return NULL;
    }
    name = asked && *asked && count == 0 ? asked : name;
    AUTO_FREE char *path = path_inward(name), *shown = path_outward(path, name);
    if (json_object_size(transfer->metadata) && !path_within(path, SERVER_WORKSPACE)) {
        error_usage(err, "only a file beneath " E2B_HOME " can have metadata");
        return NULL;
    }
    json_array_append_new(transfer->stored,
                          json_pack("{so so ss}", "name", tree_text(bytes_of(path_name(shown))),
                                    "path", tree_text(bytes_of(shown)), "type", "file"));
    *session = transfer->sandbox;
    return way_to(transfer, path);
}

static void on_delivered(void *context, UNUSED struct bytes output, const struct error *err)
{
    struct transfer *transfer = context;
    struct request *request = transfer->request;
    AUTO_JSON json_t *stored = TAKE(transfer->stored);
    if (!err)
        json_array_clear(transfer->detours);
    if (err && err->number == EDQUOT)
        request_refuse(request, 507, "disk_full", "%s", err->text);
    else if (err)
        request_fail(request, err);
    else if (json_array_size(stored) == 0)
        request_refuse(request, 400, "bad_request", "The form has no file.");
    else if (json_object_size(transfer->metadata))
        reply_with_metadata(request, transfer->sandbox, json_incref(stored), stored,
                            transfer->metadata);
    else
        request_reply_json(request, 200, TAKE(stored));
    transfer_free(transfer);
}

static void on_received(void *context, const struct error *err)
{
    struct transfer *transfer = context;
    if (err || !detour_at(transfer, 0))
        on_delivered(transfer, NO_BYTES, err);
    else
        script_run(transfer->sandbox, MOVE_OUT, json_incref(transfer->detours), on_delivered,
                   transfer);
}

void transfer_upload(struct request *request)
{
    static const struct receive_handlers HANDLERS = {place, on_received};
    struct transfer *transfer = transfer_new(request);
    if (transfer)
        receive_files(request, &HANDLERS, transfer);
}
