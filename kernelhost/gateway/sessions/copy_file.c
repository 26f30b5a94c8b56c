#include "kernelhost/gateway/sessions/copy_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "kernelhost/gateway/access/tenant.h"
#include "sandbox/workspace.h"

#define PIECE (512 * KIB)

struct copy {
    struct job_queue *queue;
    struct upload *upload; /* NULL once it has ended */
    files_done *done;
    void *context;
    bool reading;

    /* The worker's while `reading`. */
    struct workspace_place place;
    int fd;
    char *path;
    ssize_t got;
    struct error err;
    char piece[PIECE];
};

static void copy_free(struct copy *copy)
{
    free(copy->place.tenant_folder);
    close_fd(&copy->fd);
    free(copy->path);
    free(copy);
}

static void read_piece(void *job)
{
    struct copy *copy = job;
    AUTO_CLOSE int workspace = copy->fd < 0 ? workspace_place_open(&copy->place, &copy->err) : -1;
    if (workspace >= 0)
        copy->fd = workspace_open(workspace, copy->path, O_RDONLY, &copy->err);
    if (copy->fd < 0)
        copy->got = files_explain(copy->path, &copy->err);
    else if ((copy->got = read(copy->fd, copy->piece, PIECE)) < 0)
        error_system(&copy->err, "cannot read %s", copy->path);
}

static void on_stored(void *context, UNUSED uint64_t size, UNUSED bool replaced,
                      const struct error *err)
{
    struct copy *copy = context;
    copy->upload = NULL;
    copy->done(copy->context, err);
    if (!copy->reading)
        copy_free(copy);
}

static void on_ready(void *context);

static void on_read(void *job)
{
    struct copy *copy = job;
    copy->reading = false;
    if (!copy->upload) {
        copy_free(copy);
    } else if (copy->got < 0) {
        upload_abandon(copy->upload);
        on_stored(copy, 0, false, &copy->err);
    } else if (copy->got == 0) {
        upload_finish(copy->upload);
    } else if (upload_write(copy->upload, (struct bytes){copy->piece, (size_t)copy->got})) {
        on_ready(copy);
    }
}

static void on_ready(void *context)
{
    struct copy *copy = context;
    copy->reading = true;
    job_queue_add(copy->queue, read_piece, on_read, copy);
}

void copy_file(struct file_place from, struct file_place to, const struct token *token,
               files_done *done, void *context)
{
    static const struct upload_handlers HANDLERS = {on_ready, on_stored};
    struct copy *copy = xcalloc(1, sizeof *copy);
    copy->queue = &from.session->tenant->share.short_jobs;
    copy->done = done;
    copy->context = context;
    copy->path = xstrdup(from.path);
    copy->fd = -1;
    copy->place = workspace_place_of(from.session);
    if (session_check(from.session, &copy->err) == 0)
        copy->upload = upload_start(to.session, token, to.path, 0, &HANDLERS, copy, &copy->err);
    if (!copy->upload)
        on_stored(copy, 0, false, &copy->err);
}
