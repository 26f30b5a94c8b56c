#include "kernelhost/gateway/receive_files.h"

#include <zlib.h>

#include "kernelhost/gateway/http/multipart.h"
#include "kernelhost/gateway/sessions/files.h"

#define GZIP_WINDOW (MAX_WBITS + 16)
#define MAX_FIELDS 32
#define MAX_FIELD_SIZE (4 * KIB)

struct receiver {
    struct request *request;
    const struct receive_handlers *handlers;
    void *context;
    bool is_form, is_packed, body_ended;
    z_stream gzip;
    struct buffer packed; /* what has come and is not yet inflated */
    bool unpacked;        /* up to the end of a gzip member */
    struct multipart form;
    json_t *fields;
    struct buffer value;   /* of the field that is being read */
    struct upload *upload; /* or of the file */
    bool waiting;          /* for that upload */
};

static void conclude(struct receiver *receiver, const struct error *err)
{
    if (receiver->upload)
        upload_abandon(receiver->upload);
    receiver->handlers->done(receiver->context, err);
    json_decref(receiver->fields);
    buffer_free(&receiver->value);
    inflateEnd(&receiver->gzip);
    buffer_free(&receiver->packed);
    multipart_free(&receiver->form);
    free(receiver);
}

static void set_waiting(struct receiver *receiver, bool waiting)
{
    receiver->waiting = waiting;
    if (!receiver->body_ended)
        request_pause(receiver->request, waiting);
}

static void advance(struct receiver *receiver);

/* A step at a time, so that a small body cannot become a large buffer. */
static void unpack(struct receiver *receiver)
{
    z_stream *gzip = &receiver->gzip;
    int status = Z_OK;
    while (!receiver->waiting && (status == Z_OK || status == Z_STREAM_END)) {
        unsigned char plain[64 * KIB];
        gzip->next_in = (unsigned char *)receiver->packed.data;
        gzip->avail_in = (unsigned)receiver->packed.size;
        gzip->next_out = plain;
        gzip->avail_out = sizeof plain;
        status = inflate(gzip, Z_NO_FLUSH);
        buffer_drop_front(&receiver->packed, receiver->packed.size - gzip->avail_in);
        struct bytes piece = {(char *)plain, sizeof plain - gzip->avail_out};
        set_waiting(receiver, !upload_write(receiver->upload, piece));
        if (status != Z_BUF_ERROR)
            receiver->unpacked = status == Z_STREAM_END && inflateReset(gzip) == Z_OK;
    }
    struct error err;
    error_usage(&err, "the body is not gzip, or is cut short");
    if (receiver->waiting || (status == Z_BUF_ERROR && !receiver->body_ended))
        return;
    if (receiver->unpacked)
        upload_finish(receiver->upload);
    else
        conclude(receiver, &err);
}

static void on_ready(void *context)
{
    struct receiver *receiver = context;
    set_waiting(receiver, false);
    if (receiver->is_form)
        advance(receiver);
    else if (receiver->is_packed)
        unpack(receiver);
}

static void on_stored(void *context, UNUSED uint64_t size, UNUSED bool replaced,
                      const struct error *err)
{
    struct receiver *receiver = context;
    receiver->upload = NULL;
    if (err || !receiver->is_form)
        conclude(receiver, err);
    else
        on_ready(receiver);
}

static int begin_file(struct receiver *receiver, const char *name, struct error *err)
{
    static const struct upload_handlers HANDLERS = {on_ready, on_stored};
    struct gateway_session *session;
    AUTO_FREE char *path =
        receiver->handlers->place(receiver->context, name, receiver->fields, &session, err);
    if (path)
        receiver->upload =
            upload_start(session, receiver->request->token, path, 0, &HANDLERS, receiver, err);
    return receiver->upload ? 0 : -1;
}

static int take_field(struct receiver *receiver, enum multipart_event event, struct bytes view,
                      struct error *err)
{
    if (event == MULTIPART_DATA) {
        buffer_add_bytes(&receiver->value, view);
    } else {
        json_object_set_new(receiver->fields, buffer_view(&receiver->form.field).data,
                            tree_text(buffer_view(&receiver->value)));
        buffer_truncate(&receiver->value, 0);
    }
    if (receiver->value.size > MAX_FIELD_SIZE || json_object_size(receiver->fields) > MAX_FIELDS)
        return error_usage(err, "the form's fields are too large; give each file a file name");
    return 0;
}

static int take(struct receiver *receiver, enum multipart_event event, struct bytes view,
                struct error *err)
{
    if (event == MULTIPART_BEGIN)
        return view.size || bytes_is(buffer_view(&receiver->form.field), "file")
                   ? begin_file(receiver, view.data, err)
                   : 0;
    if (event != MULTIPART_DATA && event != MULTIPART_END)
        return error_usage(err, "the form is malformed or cut short");
    if (!receiver->upload)
        return take_field(receiver, event, view, err);
    if (event == MULTIPART_END)
        upload_finish(receiver->upload);
    set_waiting(receiver, event == MULTIPART_END || !upload_write(receiver->upload, view));
    return 0;
}

static void advance(struct receiver *receiver)
{
    while (!receiver->waiting) {
        struct error err;
        struct bytes view = NO_BYTES;
        enum multipart_event event = multipart_next(&receiver->form, &view);
        if ((event == MULTIPART_MORE || event == MULTIPART_DONE) && !receiver->body_ended)
            return;
        if (event == MULTIPART_DONE || take(receiver, event, view, &err) < 0) {
            conclude(receiver, event == MULTIPART_DONE ? NULL : &err);
            return;
        }
    }
}

static void on_body(void *context, struct bytes piece)
{
    struct receiver *receiver = context;
    receiver->body_ended = !piece.data;
    if (receiver->is_form) {
        multipart_feed(&receiver->form, piece);
        advance(receiver);
    } else if (receiver->is_packed) {
        buffer_add_bytes(&receiver->packed, piece);
        unpack(receiver);
    } else if (piece.data) {
        set_waiting(receiver, !upload_write(receiver->upload, piece));
    } else {
        upload_finish(receiver->upload);
    }
}

static void on_gone(void *receiver)
{
    struct error err;
    error_usage(&err, "the client left");
    conclude(receiver, &err);
}

void receive_files(struct request *request, const struct receive_handlers *handlers, void *context)
{
    static const struct request_handlers CLIENT = {.gone = on_gone, .body = on_body};
    struct error err;
    const char *type = request_header(request, "Content-Type");
    struct receiver *receiver = xmalloc(sizeof *receiver);
    *receiver = (struct receiver){request, handlers, context, .fields = json_object()};
    receiver->is_form = type && multipart_start(&receiver->form, type);
    const char *encoding = request_header(request, "Content-Encoding");
    receiver->is_packed = encoding && same(encoding, "gzip") && !receiver->is_form &&
                          inflateInit2(&receiver->gzip, GZIP_WINDOW) == Z_OK;
    error_usage(&err, "only a single file may be compressed, and only with gzip");
    if ((encoding && !receiver->is_packed) ||
        (!receiver->is_form && begin_file(receiver, "", &err) < 0))
        conclude(receiver, &err);
    else
        request_follow(request, &CLIENT, receiver);
}
