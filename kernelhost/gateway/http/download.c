/* A file as a reply, read a piece at a time on a worker. It is never mapped: it may be cut short.
 */
#include <ctype.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "kernelhost/gateway/http/exchange.h"
#include "kernelhost/gateway/thread_pool.h"

#define PIECE (256 * KIB)

struct download {
    struct request *request;
    int fd;
    uint64_t done, size;
    bool reading, unwanted;
    ssize_t got;
    char piece[];
};

static void end(struct download *download)
{
    request_end(download->request);
    close(download->fd);
    free(download);
}

static void read_piece(void *job)
{
    struct download *download = job;
    download->got = pread(download->fd, download->piece,
                          MIN(download->size - download->done, PIECE), (off_t)download->done);
}

static void on_read(void *job)
{
    struct download *download = job;
    download->reading = false;
    if (download->got > 0) {
        download->done += (uint64_t)download->got;
        request_write(download->request, (struct bytes){download->piece, (size_t)download->got});
    } else {
        exchange_cut(exchange_of(download->request)); /* so that it cannot pass for whole */
    }
    if (download->unwanted || download->got <= 0 || download->done == download->size)
        end(download);
}

static void on_drained(void *context)
{
    struct download *download = context;
    download->reading = true;
    thread_pool_run(download->request->gateway->workers, read_piece, on_read, download);
}

static void on_gone(void *context)
{
    struct download *download = context;
    download->unwanted = true;
    if (!download->reading)
        end(download);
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

void request_send_file(struct request *request, int fd, const char *name)
{
    static const struct request_handlers HANDLERS = {.gone = on_gone, .drained = on_drained};
    struct stat status;
    uint64_t size = fstat(fd, &status) == 0 ? (uint64_t)status.st_size : 0;
    struct download *download = xmalloc(sizeof *download + MIN(size, PIECE));
    *download = (struct download){.request = request, .fd = fd, .size = size};
    mark_inert(request, name);
    request_stream(request, 200, "application/octet-stream", size);
    if (size == 0 || !exchange_of(request)->connection) {
        end(download);
        return;
    }
    request_follow(request, &HANDLERS, download);
    on_drained(download);
}
