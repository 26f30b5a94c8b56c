#include "kernelhost/grading/run/pool.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "kernelhost/grading/gradebook/run_record.h"
#include "kernelhost/grading/run/worker.h"
#include "kernelhost/grading/run/workspaces.h"
#include "kernelhost/privileged/launcher.h"

#define NEARLY_FULL (256 * KIB)
#define WATCH_MILLISECONDS 50 /* between looks at the disk */

struct slot {
    struct job *job; /* NULL while the slot is free */
    struct unprivileged_child worker;
    bool waiting; /* to run again, alone */
    int socket;
    struct job_sessions sessions;
    bool had_company;    /* another job ran at the same time */
    bool short_of_space; /* the disk was full, or may have been */
};

struct pool {
    const struct kernels *kernels;
    struct temporary root; /* holds the sessions */
    struct launcher *launcher;
    struct host_walls *walls;
    int signals;
    bool interrupted;
    struct slot *slots;
    size_t size, taken, running;
    bool draining;     /* some job is to have the disk to itself, so no other starts */
    struct uuid spent; /* the session whose workspace the last finished job has open */
};

static int make_root(struct pool *pool, struct error *err)
{
    struct account account = privilege_account();
    if (temporary_make(&pool->root, "grade", "/tmp", err) < 0)
        return -1;
    if (geteuid() == 0 && fchown(pool->root.fd, account.uid, account.gid) < 0)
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
    *pool = (struct pool){kernels, .signals = -1, .size = size,
                          .slots = xcalloc(size, sizeof(struct slot))};
    if (make_root(pool, err) < 0 ||
        !(pool->launcher =
              launcher_start(kernels->resolved, kernels->count, pool->root.path, err)) ||
        !(pool->walls = worker_walls(err)) || catch_signals(pool, err) < 0)
        return NULL;
    return TAKE(pool);
}

const struct kernels *pool_kernels(const struct pool *pool)
{
    return pool->kernels;
}

static uint64_t free_space(const struct pool *pool)
{
    struct statvfs disk;
    if (fstatvfs(pool->root.fd, &disk) < 0 || !disk.f_blocks)
        return UINT64_MAX;
    return disk.f_files && !disk.f_favail ? 0 : (uint64_t)disk.f_bavail * disk.f_frsize;
}

static void watch_disk(struct pool *pool)
{
    if (free_space(pool) < NEARLY_FULL)
        for (size_t i = 0; i < pool->size; i++)
            pool->slots[i].short_of_space = true;
}

/*
 * Whether jobs could fill the disk without being stopped, which happens at twice their quota. If
 * not, a cell that found no space had met the limit of its jail's own /tmp.
 */
static bool disk_is_overbooked(const struct pool *pool, const struct slot *slot)
{
    uint64_t quota = pool->kernels->profiles[0].quota.disk;
    return !quota || free_space(pool) / 2 / (slot->had_company ? pool->size : 1) < quota;
}

static int order_session(struct pool *pool, struct slot *slot, const struct request *request,
                         struct error *err)
{
    struct session_order order = {
        workspaces_renew(pool->root.fd, &slot->sessions, request->notebook, request->party),
        pool->kernels->of_master[request->notebook], .datasets = UINT64_MAX};
    AUTO_CLOSE int socket = launcher_order(pool->launcher, &order, err);
    if (socket >= 0 &&
        workspaces_fill(pool->root.fd, &slot->sessions, request->party, slot->job, err) == 0)
        return take_fd(&socket);
    slot->short_of_space |= err->number == ENOSPC || err->number == EDQUOT;
    return -1;
}

/* Returns false once the worker has no more to say. */
static bool serve(struct pool *pool, struct slot *slot)
{
    struct request request;
    AUTO(descriptors_close) struct descriptors files = {0};
    if (packet_receive(slot->socket, &request, sizeof(request), &files) != sizeof(request) ||
        request.notebook >= slot->job->result->assignment->count || request.party > PARTY_REFEREE ||
        request.output >= OUTPUT_COUNT || files.count != (request.kind == REQUEST_OUTPUT))
        return false;

    if (request.kind == REQUEST_SESSION) {
        struct error err = {0};
        AUTO_CLOSE int socket = order_session(pool, slot, &request, &err);
        return packet_send(slot->socket, &err, sizeof(err),
                           &(struct descriptors){{socket}, socket >= 0}) == 0;
    }
    if (request.kind == REQUEST_OUTPUT) {
        int *output = &slot->job->output_files[request.notebook][request.output];
        close_fd(output);
        *output = files.fds[--files.count];
    } else {
        slot->short_of_space |= disk_is_overbooked(pool, slot);
    }
    return true;
}

/* What was rendered so far may show a score, so it goes too. */
static void blame_host(struct job *job, const char *reason)
{
    job_drop_outputs(job);
    if (job->kind == JOB_FEEDBACK)
        return;
    result_reset(job->result);
    result_refuse(job->result, "%s", reason);
    job->result->fault = ERROR_FAILED;
}

/* The digests and the timestamp are this side's own findings, so the worker has no say in them. */
static void take_record(struct slot *slot)
{
    struct result *result = slot->job->result;
    struct result before = *result;
    struct error err;
    AUTO_BUFFER struct buffer record = {0};
    if (unprivileged_finish(&slot->worker, RUN_RECORD_MAX_SIZE, &record, &err) < 0)
        blame_host(slot->job, err.text);
    else if (slot->job->kind != JOB_FEEDBACK && !run_record_decode(result, buffer_view(&record)))
        blame_host(slot->job, "the process that graded it left no record");
    result->inputs = before.inputs;
    result->timestamp = before.timestamp;
}

static void launch(struct pool *pool, struct slot *slot)
{
    struct error err;
    int pair[2] = {-1, -1};
    *slot = (struct slot){slot->job, .had_company = pool->running > 0};
    for (size_t i = 0; i < pool->size && pool->running; i++)
        pool->slots[i].had_company = true;
    if (packet_pair(pair) < 0 ||
        worker_start(&slot->worker, slot->job, pair[1], pool->walls, &err) < 0)
        blame_host(slot->job, "no process could be started to grade it");
    close_fd(&pair[1]);
    slot->socket = pair[0];
    pool->running++;
}

/* Ends the worker, and removes all but the student's last workspace. */
static void stop(struct pool *pool, struct slot *slot)
{
    unprivileged_kill(&slot->worker);
    close_fd(&slot->socket);
    workspaces_discard(pool->root.fd, &slot->sessions.previous);
    workspaces_discard(pool->root.fd, &slot->sessions.referee);
    slot->waiting = true;
    pool->running--;
}

static void blame_disk(const struct pool *pool, struct job *job)
{
    struct totals totals = result_totals(job->result);
    AUTO_FREE char *folder = path_parent(pool->root.path);
    AUTO_FREE char *reason =
        xasprintf("%s ran out of space; make room, or set TMPDIR to a larger disk", folder);
    if (job->result->fault || totals.tests < totals.tests_maximum)
        blame_host(job, reason);
}

/* Returns the job, unless it has to run again. */
static struct job *finish(struct pool *pool, struct slot *slot)
{
    struct job *job = slot->job;
    bool crowded = slot->short_of_space && slot->had_company && job->kind != JOB_FEEDBACK;
    if (slot->worker.pid && !crowded)
        take_record(slot);
    stop(pool, slot);
    if (crowded) {
        job_drop_outputs(job);
        workspaces_discard(pool->root.fd, &slot->sessions.student);
        pool->draining = true;
        return NULL;
    }
    struct error none;
    if (slot->short_of_space && job->kind != JOB_FEEDBACK)
        blame_disk(pool, job);
    if (slot->sessions.student.text[0] && !job->result->fault)
        job->workspace = workspaces_open(pool->root.fd, slot->sessions.student, &none);
    pool->spent = slot->sessions.student;
    *slot = (struct slot){0};
    pool->draining &= --pool->taken > 0;
    return job;
}

bool pool_has_room(const struct pool *pool)
{
    return pool->taken < pool->size && !pool->draining;
}

void pool_start(struct pool *pool, struct job *job)
{
    struct slot *slot = pool->slots;
    while (slot->job)
        slot++;
    workspaces_discard(pool->root.fd, &pool->spent);
    slot->job = job;
    pool->taken++;
    launch(pool, slot);
}

bool pool_interrupted(struct pool *pool)
{
    struct signalfd_siginfo signal;
    return pool->interrupted |= read(pool->signals, &signal, sizeof(signal)) > 0;
}

struct job *pool_wait(struct pool *pool)
{
    AUTO_FREE struct pollfd *watched = xcalloc(pool->size + 1, sizeof(*watched));
    workspaces_discard(pool->root.fd, &pool->spent);
    while (pool->taken && !pool->interrupted) {
        for (size_t i = 0; i < pool->size; i++) {
            struct slot *slot = &pool->slots[i];
            if (slot->waiting && !pool->running)
                launch(pool, slot);
            watched[i] = (struct pollfd){slot->worker.pid ? slot->socket : -1, POLLIN};
        }
        watched[pool->size] = (struct pollfd){pool->signals, POLLIN};
        poll(watched, pool->size + 1, WATCH_MILLISECONDS);
        watch_disk(pool);

        /* Ctrl-C reaches the sessions too, and what it breaks there must not become a score. */
        for (size_t i = 0; i < pool->size && !pool_interrupted(pool); i++) {
            struct slot *slot = &pool->slots[i];
            if (!slot->job || slot->waiting ||
                (slot->worker.pid && (!watched[i].revents || serve(pool, slot))))
                continue;
            struct job *job = finish(pool, slot);
            if (job)
                return job;
        }
    }
    return NULL;
}

void pool_free(struct pool **variable)
{
    struct pool *pool = TAKE(*variable);
    if (!pool)
        return;
    for (size_t i = 0; i < pool->size; i++) {
        struct slot *slot = &pool->slots[i];
        if (slot->job && !slot->waiting)
            stop(pool, slot);
        job_free(&slot->job);
    }
    if (pool->launcher)
        launcher_stop(&pool->launcher);
    host_walls_free(&pool->walls);
    temporary_remove(&pool->root);
    close_fd(&pool->signals);
    free(pool->slots);
    free(pool);
}
