/*
 * A multipart/form-data body, read as it arrives and in bounded memory. It does no I/O.
 *
 * libmicrohttpd's post processor (0.9.75) cannot serve. Given a parameter after the boundary, such
 * as a charset, it finds no part and reports success. It refuses an epilogue, a boundary of one
 * character and a file whose own type is multipart/mixed, and it never says where a part ends.
 */
#pragma once

#include "base/buffer.h"

enum multipart_event {
    MULTIPART_MORE,  /* nothing until more is fed */
    MULTIPART_BEGIN, /* a part; the view is its file name, which may be empty */
    MULTIPART_DATA,  /* the view is the next piece of it */
    MULTIPART_END,   /* of the part */
    MULTIPART_DONE,  /* the closing boundary */
    MULTIPART_MALFORMED,
};

struct multipart {
    struct buffer delimiter, pending, name;
    struct buffer field; /* the name of the present part, as opposed to its file's */
    size_t taken;        /* bytes at the front of `pending` that are dealt with */
    enum {
        MULTIPART_PREAMBLE,
        MULTIPART_HEAD,
        MULTIPART_BODY,
        MULTIPART_EPILOGUE
    } place;
};

/* For a zeroed reader. False if the Content-Type names no boundary. */
bool multipart_start(struct multipart *reader, const char *content_type);
void multipart_free(struct multipart *reader);

void multipart_feed(struct multipart *reader, struct bytes piece);

/* The view is valid until the next call. */
enum multipart_event multipart_next(struct multipart *reader, struct bytes *view);
