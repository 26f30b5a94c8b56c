/* A stream's messages each follow a flag byte and a big-endian u32 length. */
#include <endian.h>

#include "kernelhost/gateway/dialects/e2b/e2b.h"

#define STREAM_TYPE "application/connect+json"
#define PREFIX 5
#define FLAG_END 2

static const struct {
    unsigned status;
    const char *code;
} CODES[] = {
    {400, "invalid_argument"},   {401, "unauthenticated"}, {403, "permission_denied"},
    {404, "not_found"},          {409, "already_exists"},  {413, "resource_exhausted"},
    {429, "resource_exhausted"}, {501, "unimplemented"},   {502, "unavailable"},
    {503, "unavailable"},
};

const char *connect_code(unsigned status)
{
    for (size_t i = 0; i < COUNT_OF(CODES); i++)
        if (CODES[i].status == status)
            return CODES[i].code;
    return "internal";
}

static bool connect_is_stream(const struct request *request)
{
    return bytes_start_with(bytes_of(request_header(request, "Content-Type")), STREAM_TYPE);
}

json_t *connect_read(struct request *request)
{
    struct error err;
    struct bytes body = buffer_view(&request->body);
    json_t *message = body.size > PREFIX && body.data[0] == 0
                          ? tree_parse(bytes_after(body, PREFIX), &err)
                          : NULL;
    if (!message)
        connect_refuse(request,
                       &(struct refusal){400, "bad_request",
                                         "Send one uncompressed message as " STREAM_TYPE "."});
    return message;
}

static void write_frame(struct request *request, char flags, json_t *message)
{
    AUTO_BUFFER struct buffer frame = {0};
    buffer_add(&frame, (char[PREFIX]){flags}, PREFIX);
    tree_dump(&frame, message);
    json_decref(message);
    memcpy(frame.data + 1, &(uint32_t){htobe32((uint32_t)(frame.size - PREFIX))}, sizeof(uint32_t));
    request_write(request, buffer_view(&frame));
}

void connect_begin(struct request *request)
{
    request_stream(request, 200, STREAM_TYPE, SIZE_UNKNOWN);
}

void connect_write(struct request *request, json_t *message)
{
    write_frame(request, 0, message);
}

void connect_end(struct request *request, const char *code, const char *message)
{
    write_frame(request, FLAG_END,
                code ? json_pack("{s{ss so}}", "error", "code", code, "message",
                                 tree_text(bytes_of(message)))
                     : json_object());
    request_end(request);
}

/* The client of a stream reads no body unless the status is 200. */
void connect_refuse(struct request *request, const struct refusal *refusal)
{
    if (connect_is_stream(request)) {
        connect_begin(request);
        connect_end(request, connect_code(refusal->status), refusal->message);
    } else {
        request_refuse(request, refusal->status, refusal->reason, "%s", refusal->message);
    }
}
