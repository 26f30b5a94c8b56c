#include "kernelhost/grading/run/pool.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/packet.h"
#include "kernelhost/grading/gradebook/run_record.h"
#include "kernelhost/privileged/launcher.h"
#include "sandbox/temporary.h"
#include "sandbox/workspace.h"

struct slot {
    struct job *job; /* NULL while the slot is free */
    pid_t worker;
    int socket;
    bool reported;

    /* An empty id means none. A notebook starts from the files that the one before it left. */
    uint32_t sheet;
    struct uuid current, previous;
};

struct pool {
    const struct kernels *kernels;
    struct account account;
    struct temporary root; /* holds the sessions */
    struct launcher *launcher;
    int signals;
    bool interrupted;
    struct slot *slots;
    size_t size, running;
    struct uuid spent; /* the session whose workspace the last finished job has open */
};

static int make_root(struct pool *pool, struct error *err)
{
    if (temporary_make(&pool->root, "grade", "/tmp", err) < 0)
        return -1;
    if (geteuid() == 0 && fchown(pool->root.fd, pool->account.uid, pool->account.gid) < 0)
        return error_system(err, "cannot prepare %s", pool->root.path);
    return 0;
}

static int catch_signals(struct pool *pool, struct error *err)
{
    sigset_t stopping;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* not under nohup */
        sigaddset(&stopping, SIGHUP);
    sigprocmask(SIG_BLOCK, &stopping, NULL);
    pool->signals = signalfd(-1, &stopping, SFD_CLOEXEC | SFD_NONBLOCK);
    return pool->signals < 0 ? error_system(err, "cannot watch for signals") : 0;
}

struct pool *pool_new(const struct kernels *kernels, size_t size, struct error *err)
{
    AUTO_POOL struct pool *pool = xmalloc(sizeof(*pool));
    *pool = (struct pool){kernels, privilege_account(), .signals = -1, .size = size,
                          .slots = xcalloc(size, sizeof(struct slot))};
    if (make_root(pool, err) < 0 ||
        !(pool->launcher =
              launcher_start(kernels->resolved, kernels->count, pool->root.path, err)) ||
        catch_signals(pool, err) < 0)
        return NULL;
    return TAKE(pool);
}

static void discard(const struct pool *pool, struct uuid *session)
{
    struct error swept_at_the_end;
    if (session->text[0])
        workspace_remove(pool->root.fd, session->text, &swept_at_the_end);
    *session = (struct uuid){0};
}

static int open_workspace(const struct pool *pool, struct uuid session, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" SESSION_WORKSPACE, session.text);
    return workspace_open(pool->root.fd, path, O_RDONLY | O_DIRECTORY, err);
}

static int inherit_files(const struct pool *pool, struct uuid session, int workspace,
                         struct error *err)
{
    AUTO_FILES struct files files = {0};
    AUTO_CLOSE int earlier = open_workspace(pool, session, err);
    struct file_limits limits = {.size = 4 * GIB}; /* a sparse file could claim any size */
    if (earlier < 0 || files_scan(earlier, limits, &files, err) < 0)
        return -1;
    strings_extend(&files.others, &files.notebooks);
    struct error only_that_file_is_lost;
    for (size_t i = 0; i < files.others.count; i++)
        files_copy(earlier, workspace, files.others.items[i], true, pool->account,
                   &only_that_file_is_lost);
    return 0;
}

/* The instructor's notebooks hold the solutions, so they are never among these. */
static int supply_files(const struct pool *pool, const struct job *job, int workspace,
                        struct error *err)
{
    const struct assignment *assignment = job->result->assignment;
    for (size_t i = 0; i < assignment->files.others.count; i++)
        if (files_copy(assignment->folder, workspace, assignment->files.others.items[i], false,
                       pool->account, err) < 0)
            return -1;

    const struct strings *lists[] = {&job->files.others, &job->files.notebooks};
    for (size_t list = 0; job->kind == JOB_STUDENT && list < COUNT_OF(lists); list++) {
        for (size_t i = 0; i < lists[list]->count; i++) {
            const char *path = lists[list]->items[i];
            bool wins = settings_keep_file(&assignment->settings, path);
            if (files_copy(job->folder, workspace, path, wins, pool->account, err) < 0 &&
                err->number != ENOTDIR && err->number != EISDIR)
                return -1;
        }
    }
    return 0;
}

static int order_session(struct pool *pool, struct slot *slot, uint32_t sheet, struct error *err)
{
    if (sheet != slot->sheet && slot->current.text[0]) {
        discard(pool, &slot->previous);
        slot->previous = slot->current;
    } else {
        discard(pool, &slot->current);
    }
    slot->sheet = sheet;
    slot->current = uuid_new();

    struct session_order order = {slot->current, pool->kernels->of_master[sheet],
                                  .datasets = UINT64_MAX};
    AUTO_CLOSE int socket = launcher_order(pool->launcher, &order, err);
    AUTO_CLOSE int workspace = socket < 0 ? -1 : open_workspace(pool, slot->current, err);
    if (workspace < 0 ||
        (slot->previous.text[0] ? inherit_files(pool, slot->previous, workspace, err)
                                : supply_files(pool, slot->job, workspace, err)) < 0)
        return -1;
    return take_fd(&socket);
}

/* The digests and the timestamp are this side's own findings, so the worker has no say in them. */
static void take_record(struct slot *slot, int fd)
{
    struct result *result = slot->job->result;
    struct result before = *result;
    AUTO_BUFFER struct buffer record = {0};
    slot->reported = file_read_fd(fd, RUN_RECORD_MAX_SIZE, &record) == 0 &&
                     run_record_decode(result, buffer_view(&record));
    result->inputs = before.inputs;
    result->timestamp = before.timestamp;
}

/* Returns false once the worker has no more to say. */
static bool serve(struct pool *pool, struct slot *slot)
{
    struct request request;
    AUTO(descriptors_close) struct descriptors files = {0};
    if (packet_receive(slot->socket, &request, sizeof(request), &files) != sizeof(request) ||
        request.sheet >= slot->job->result->assignment->count || request.output >= OUTPUT_COUNT ||
        files.count != (request.kind != REQUEST_SESSION))
        return false;

    if (request.kind == REQUEST_SESSION) {
        struct error err = {0};
        AUTO_CLOSE int socket = order_session(pool, slot, request.sheet, &err);
        return packet_send(slot->socket, &err, sizeof(err),
                           &(struct descriptors){{socket}, socket >= 0}) == 0;
    }
    if (request.kind == REQUEST_OUTPUT) {
        int *output = &slot->job->output_files[request.sheet][request.output];
        close_fd(output);
        *output = files.fds[--files.count];
        return true;
    }
    take_record(slot, files.fds[0]);
    return false;
}

static struct job *retire(struct pool *pool, struct slot *slot)
{
    struct job *job = slot->job;
    if (slot->worker > 0) {
        kill(slot->worker, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(slot->worker, NULL, 0));
    }
    if (!slot->reported && job->kind != JOB_FEEDBACK) {
        result_reset(job->result);
        result_refuse(job->result, "the process that graded it could not start or was killed");
        job->result->fault = ERROR_FAILED;
    }
    struct error none;
    if (slot->current.text[0])
        job->workspace = open_workspace(pool, slot->current, &none);
    discard(pool, &slot->previous);
    pool->spent = slot->current;
    close_fd(&slot->socket);
    *slot = (struct slot){0};
    pool->running--;
    return job;
}

bool pool_has_room(const struct pool *pool)
{
    return pool->running < pool->size;
}

void pool_start(struct pool *pool, struct job *job)
{
    struct slot *slot = pool->slots;
    while (slot->job)
        slot++;
    int pair[2] = {-1, -1};
    pid_t worker = packet_pair(pair) < 0 ? -1 : fork();
    if (worker == 0)
        worker_main(job, pair[1], pool->account);
    close_fd(&pair[1]);
    *slot = (struct slot){job, worker, pair[0]};
    pool->running++;
}

bool pool_interrupted(struct pool *pool)
{
    struct signalfd_siginfo signal;
    return pool->interrupted |= read(pool->signals, &signal, sizeof(signal)) > 0;
}

struct job *pool_wait(struct pool *pool)
{
    AUTO_FREE struct pollfd *watched = xcalloc(pool->size + 1, sizeof(*watched));
    discard(pool, &pool->spent);
    while (pool->running && !pool->interrupted) {
        for (size_t i = 0; i < pool->size; i++) {
            struct slot *slot = &pool->slots[i];
            if (slot->job && slot->worker < 0)
                return retire(pool, slot);
            watched[i] = (struct pollfd){slot->job ? slot->socket : -1, POLLIN};
        }
        watched[pool->size] = (struct pollfd){pool->signals, POLLIN};
        poll(watched, pool->size + 1, -1);

        /* Ctrl-C reaches the sessions too, and what it breaks there must not become a score. */
        for (size_t i = 0; i < pool->size && !pool_interrupted(pool); i++)
            if (pool->slots[i].job && watched[i].revents && !serve(pool, &pool->slots[i]))
                return retire(pool, &pool->slots[i]);
    }
    return NULL;
}

void pool_free(struct pool **variable)
{
    struct pool *pool = TAKE(*variable);
    if (!pool)
        return;
    for (size_t i = 0; i < pool->size; i++) {
        AUTO_JOB struct job *job = pool->slots[i].job ? retire(pool, &pool->slots[i]) : NULL;
    }
    if (pool->launcher)
        launcher_stop(&pool->launcher);
    temporary_remove(&pool->root);
    close_fd(&pool->signals);
    free(pool->slots);
    free(pool);
}
