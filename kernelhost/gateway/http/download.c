/* A file as a reply, read in pieces on a worker. It is never mapped: it may be cut short. */
#include <ctype.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "kernelhost/gateway/http/exchange.h"

#define PIECE (256 * KIB)

struct download {
    struct request *request;
    int fd;
    uint64_t at, end;
    bool reading, unwanted;
    ssize_t got;
    char piece[];
};

static void finish(struct download *download)
{
    request_end(download->request);
    close(download->fd);
    free(download);
}

static void read_piece(void *job)
{
    struct download *download = job;
    download->got = pread(download->fd, download->piece, MIN(download->end - download->at, PIECE),
                          (off_t)download->at);
}

static void on_read(void *job)
{
    struct download *download = job;
    download->reading = false;
    if (download->got > 0) {
        download->at += (uint64_t)download->got;
        request_write(download->request, (struct bytes){download->piece, (size_t)download->got});
    } else {
        exchange_cut(exchange_of(download->request)); /* so that it cannot pass for whole */
    }
    if (download->unwanted || download->got <= 0 || download->at == download->end)
        finish(download);
}

static void on_drained(void *context)
{
    struct download *download = context;
    download->reading = true;
    job_queue_add(&download->request->share->short_jobs, read_piece, on_read, download);
}

static void on_gone(void *context)
{
    struct download *download = context;
    download->unwanted = true;
    if (!download->reading)
        finish(download);
}

/* Whatever a cell wrote, a browser saves it and does not show or run it. */
static void mark_inert(struct request *request, const char *name)
{
    AUTO_BUFFER struct buffer disposition = {0};
    buffer_add_text(&disposition, "attachment; filename*=UTF-8''");
    for (const unsigned char *c = (const unsigned char *)path_name(name); *c; c++)
        buffer_printf(&disposition, isalnum(*c) || strchr("-._~", *c) ? "%c" : "%%%02X", *c);
    request_add_header(request, "Content-Disposition", disposition.data);
    request_add_header(request, "Content-Security-Policy", "default-src 'none'; sandbox");
}

struct range {
    uint64_t first, end;
};

static bool read_offset(const char **text, uint64_t *offset)
{
    if (!isdigit((unsigned char)**text))
        return false;
    *offset = strtoull(*text, (char **)text, 10);
    return true;
}

/* One range of bytes, cut to the file. Anything else is ignored, as HTTP allows. */
static bool read_range(const char *header, uint64_t size, struct range *range)
{
    if (!header || !starts_with(header, "bytes="))
        return false;
    const char *text = header + strlen("bytes=");
    uint64_t first = 0, last = UINT64_MAX;
    bool has_first = read_offset(&text, &first);
    if (*text++ != '-' || (!read_offset(&text, &last) && !has_first) || *text || last < first)
        return false;
    *range = has_first ? (struct range){first, last < size ? last + 1 : size}
                       : (struct range){size - MIN(last, size), size};
    return true;
}

/* Adds the headers that say which part is sent, and returns the status. */
static unsigned choose_part(struct request *request, const struct stat *file, struct range *part)
{
    uint64_t size = (uint64_t)file->st_size;
    AUTO_FREE char *tag = xasprintf("\"%jx-%" PRIx64 "-%jx.%lx\"", (uintmax_t)file->st_ino, size,
                                    (uintmax_t)file->st_ctim.tv_sec, file->st_ctim.tv_nsec);
    const char *condition = request_header(request, "If-Range");
    request_add_header(request, "ETag", tag);
    request_add_header(request, "Accept-Ranges", "bytes");
    *part = (struct range){0, size};
    if ((condition && !same(condition, tag)) ||
        !read_range(request_header(request, "Range"), size, part))
        return MHD_HTTP_OK;
    bool possible = part->first < part->end;
    AUTO_FREE char *sent = possible ? xasprintf("bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
                                                part->first, part->end - 1, size)
                                    : xasprintf("bytes */%" PRIu64, size);
    request_add_header(request, "Content-Range", sent);
    return possible ? MHD_HTTP_PARTIAL_CONTENT : MHD_HTTP_RANGE_NOT_SATISFIABLE;
}

void request_send_file(struct request *request, int fd, const char *name)
{
    static const struct request_handlers HANDLERS = {.gone = on_gone, .drained = on_drained};
    struct stat file = {0};
    struct range part;
    fstat(fd, &file);
    unsigned status = choose_part(request, &file, &part);
    if (status == MHD_HTTP_RANGE_NOT_SATISFIABLE) {
        close(fd);
        request_refuse(request, status, "range_not_satisfiable", "the file has only %jd bytes",
                       (intmax_t)file.st_size);
        return;
    }
    uint64_t size = part.end - part.first;
    struct download *download = xmalloc(sizeof *download + MIN(size, PIECE));
    *download = (struct download){.request = request, .fd = fd, .at = part.first, .end = part.end};
    mark_inert(request, name);
    request_charge(request, MIN(size, PIECE));
    request_stream(request, status, "application/octet-stream", size);
    if (size == 0 || !exchange_of(request)->connection) {
        finish(download);
        return;
    }
    request_follow(request, &HANDLERS, download);
    on_drained(download);
}
