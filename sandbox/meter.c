/*
 * The meter samples, since neither cgroup version can give notice of memory without counting page
 * cache or throttling the cell. While a cell runs, the next sample is taken before memory could
 * reach the warning line at the fastest that a process can fill it. An idle jail is looked at ever
 * less often, and not at all if Linux enforces every quota it has.
 */
#include "sandbox/meter.h"

#include <fcntl.h>
#include <math.h>
#include <sys/timerfd.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "sandbox/internal.h"
#include "sandbox/proc_files.h"

#define FILL_RATE (4.0 * GIB) /* bytes a second */
#define RECOUNT_RATE (2.0 * GIB)
#define WAIT_PER_PROCESS 200e-6 /* some ten times what it costs to count one */
#define SHORTEST_WAIT 0.004
#define LONGEST_BUSY_WAIT 0.1
#define LONGEST_IDLE_WAIT 16.0
#define WAIT_PER_COUNT 20 /* of deleted files, for each second that the last one took */
#define COUNTS_PER_QUOTA 16
#define FRESH 100e-6 /* a sample this recent is not taken again */

/* An interrupt acts between allocations, so there must be room to finish a large one. */
#define LARGE_ALLOCATION (40 * MIB)
#define SMALL_GROWTH (4 * MIB)
#define WIDEST_MARGIN (512 * MIB)

/* Below this share of a processor, an idle jail is taken to be asleep. */
#define STIRRING 0.005

enum source {
    SOURCE_PROC = READING_COUNT,
    SOURCE_SCRATCH,
    SOURCE_WORKSPACE,
    SOURCE_COUNT,
};

struct meter {
    struct meter_ticket ticket;
    int sources[SOURCE_COUNT];
    int timer;
    bool busy;
    struct usage usage;
    unsigned events; /* not yet collected */

    /* METER_MEMORY_NEAR takes `step` more than the least in use since the cell or the warning. */
    uint64_t least, step;
    uint64_t cgroup_peak, kills, refusals;

    /* Without cgroups. */
    process_counter *count;
    void *count_context;
    uint64_t processes, shared;
    double recount_due;

    struct file_index *files;
    uint64_t deleted, most_room;       /* in the filesystem, since they were counted */
    double deleted_asked, deleted_due; /* never due while an answer is awaited */
    uint64_t baseline, scratch, disk_reported;
    bool baseline_known, scratch_full;

    double stirred;  /* when the jail was last seen to do anything */
    double sampled;  /* and when the last look at it ended */
    double deadline; /* of the timer, or 0 */
};

int jail_export_meter(const struct jail *jail, struct meter_ticket *ticket, struct descriptors *fds,
                      struct error *err)
{
    const int shared[SOURCE_COUNT] = {
        [SOURCE_PROC] = jail->proc,
        [SOURCE_SCRATCH] = jail->scratch,
        [SOURCE_WORKSPACE] = jail->workspace,
    };
    *ticket = (struct meter_ticket){
        .quota = jail->quota,
        .best_effort = sandbox_best_effort(jail->sandbox) | (jail->workspace < 0 ? 0 : QUOTA_DISK),
        .cgroup_version = jail->sandbox->hierarchy.version,
        .counts_whole_workspace = jail->workspace_is_private,
    };
    for (int each = 0; each < SOURCE_COUNT; each++) {
        errno = 0;
        int fd = each < READING_COUNT ? cgroup_open_reading(jail->cgroup, each)
                                      : fcntl(shared[each], F_DUPFD_CLOEXEC, 0);
        if (fd < 0 && errno && errno != ENOENT && errno != EBADF)
            return error_system(err, "cannot open the jail's meters");
        if (fd < 0)
            continue;
        ticket->sources |= 1U << each;
        descriptors_add(fds, fd);
    }
    return 0;
}

/* Leaves `*value` as it was if the file is gone. */
static void read_number(const struct meter *meter, int source, const char *key, uint64_t *value)
{
    struct setting file;
    if (setting_reread(meter->sources[source], &file))
        *value = setting_number(&file, key);
}

static bool has_risen(const struct meter *meter, int source, const char *key, uint64_t *value)
{
    uint64_t before = *value;
    read_number(meter, source, key, value);
    return *value > before;
}

static uint64_t warning_line(const struct meter *meter)
{
    uint64_t limit = meter->ticket.quota.memory;
    return limit - MIN(MIN(MAX(limit / 10, 2 * LARGE_ALLOCATION), WIDEST_MARGIN), limit / 3);
}

static void sample_cgroup_memory(struct meter *meter)
{
    struct usage *usage = &meter->usage;
    struct setting kinds;
    if (!setting_reread(meter->sources[READING_MEMORY_KINDS], &kinds))
        return;
    usage->memory = setting_number(&kinds, meter->ticket.cgroup_version == 1 ? "rss " : "anon ") +
                    setting_number(&kinds, "shmem ");

    /* Linux sees the peaks that fall between samples, but counts cache in them. */
    if (has_risen(meter, READING_MEMORY_PEAK, "", &meter->cgroup_peak)) {
        uint64_t all = 0;
        read_number(meter, READING_MEMORY, "", &all);
        uint64_t cache = all - MIN(usage->memory, all);
        if (meter->cgroup_peak > cache)
            usage->peak_memory = MAX(usage->peak_memory, meter->cgroup_peak - cache);
    }
    if (has_risen(meter, READING_MEMORY_EVENTS, "oom_kill ", &meter->kills))
        meter->events |= METER_MEMORY_KILLED;
}

static void sample_cgroups(struct meter *meter)
{
    bool first_version = meter->ticket.cgroup_version == 1;
    uint64_t cpu = 0;
    read_number(meter, READING_CPU, first_version ? "" : "usage_usec ", &cpu);
    meter->usage.cpu_seconds =
        MAX(meter->usage.cpu_seconds, (double)cpu / (first_version ? 1e9 : 1e6));
    read_number(meter, READING_PIDS, "", &meter->usage.pids);
    if (has_risen(meter, READING_PIDS_EVENTS, "max ", &meter->refusals))
        meter->events |= METER_PIDS_REFUSED;
    sample_cgroup_memory(meter);
}

struct process_list jail_count_processes(const struct jail *jail, bool careful)
{
    return jail ? process_list_read(jail->proc, careful) : (struct process_list){0};
}

static struct process_list count_processes(const struct meter *meter, bool careful)
{
    return meter->count ? meter->count(meter->count_context, careful)
                        : process_list_read(meter->sources[SOURCE_PROC], careful);
}

/* The careful count is dear, so it is taken only near the limit and its result is reused. */
static uint64_t without_double_counting(struct meter *meter, struct process_list quick)
{
    uint64_t limit = meter->ticket.quota.memory, most = quick.memory + meter->scratch;
    if (!limit || most < warning_line(meter))
        return quick.memory;
    double now = clock_now();
    if (now >= meter->recount_due || most > limit + meter->shared) {
        uint64_t careful = count_processes(meter, true).memory;
        meter->shared = quick.memory - MIN(careful, quick.memory);
        meter->recount_due = now + (double)quick.memory / RECOUNT_RATE;
    }
    return quick.memory - MIN(meter->shared, quick.memory);
}

static void sample_processes(struct meter *meter)
{
    const struct quota *quota = &meter->ticket.quota;
    struct usage *usage = &meter->usage;
    bool memory = meter->sources[READING_MEMORY_KINDS] < 0;
    bool cpu = meter->sources[READING_CPU] < 0, pids = meter->sources[READING_PIDS] < 0;
    if (!memory && !cpu && !pids)
        return;
    struct process_list processes = count_processes(meter, false);
    if (processes.processes != meter->processes)
        meter->recount_due = 0;
    meter->processes = processes.processes;
    if (cpu)
        usage->cpu_seconds = MAX(usage->cpu_seconds, processes.cpu_seconds);
    if (pids && quota->pids && processes.tasks >= quota->pids && usage->pids < quota->pids)
        meter->events |= METER_PIDS_REFUSED;
    if (pids)
        usage->pids = processes.tasks;
    if (!memory)
        return;
    usage->memory = without_double_counting(meter, processes) + meter->scratch;
    if (quota->memory && usage->memory > quota->memory)
        meter->events |= METER_MEMORY_OVER;
}

static void sample_scratch(struct meter *meter)
{
    struct statfs scratch;
    if (fstatfs(meter->sources[SOURCE_SCRATCH], &scratch) < 0)
        return;
    bool full = !scratch.f_bavail || !scratch.f_ffree;
    if (full && !meter->scratch_full)
        meter->events |= METER_DISK_FULL;
    meter->scratch_full = full;
    meter->scratch = (scratch.f_blocks - scratch.f_bfree) * (uint64_t)scratch.f_bsize;
}

/* An old count of deleted files is shown, but stops no cell: they may have been closed since. */
static void judge_disk(struct meter *meter, bool just_counted)
{
    uint64_t limit = meter->ticket.quota.disk;
    struct tree_size tree = meter->files ? file_index_size(meter->files) : (struct tree_size){0};
    uint64_t size = tree.bytes + (tree.too_deep ? limit : 0);
    if (tree.known && !meter->baseline_known) {
        /* What was there before is either the user's own, or something already reported. */
        *(meter->ticket.counts_whole_workspace ? &meter->disk_reported : &meter->baseline) = size;
        meter->baseline_known = true;
    }
    size += meter->deleted;
    uint64_t used = meter->usage.disk = size - MIN(meter->baseline, size) + meter->scratch;
    uint64_t certain = just_counted ? used : used - MIN(meter->deleted, used);
    if (limit && certain > MAX(limit, meter->disk_reported))
        meter->events |= METER_DISK_OVER;
    if (meter->baseline_known)
        meter->disk_reported = MAX(certain, MIN(meter->disk_reported, used));
}

static void judge_memory(struct meter *meter)
{
    uint64_t used = meter->usage.memory;
    meter->usage.peak_memory = MAX(meter->usage.peak_memory, used);
    meter->least = MIN(meter->least, used);
    if (!meter->busy || !meter->ticket.quota.memory ||
        used < MAX(warning_line(meter), meter->least + meter->step))
        return;
    meter->events |= METER_MEMORY_NEAR;
    meter->least = used;
    meter->step = LARGE_ALLOCATION;
}

/* When the workspace should next be looked at, or 0 if the jail has been still since. */
static double files_due(const struct meter *meter)
{
    return meter->files ? file_index_due(meter->files, meter->stirred) : 0;
}

/* A count costs milliseconds, so it waits until the filesystem has lost room, to whomever. */
static void consider_deleted(struct meter *meter, double now)
{
    struct statfs filesystem;
    if (now < meter->deleted_due || fstatfs(meter->sources[SOURCE_WORKSPACE], &filesystem) < 0)
        return;
    uint64_t room = filesystem.f_bfree * (uint64_t)filesystem.f_bsize;
    meter->most_room = MAX(meter->most_room, room);
    meter->deleted_due = now + LONGEST_BUSY_WAIT;
    if (!meter->deleted && meter->most_room - room <= meter->ticket.quota.disk / COUNTS_PER_QUOTA)
        return;
    meter->events |= METER_COUNT_DELETED;
    meter->most_room = room;
    meter->deleted_asked = now;
    meter->deleted_due = INFINITY;
}

static void sample(struct meter *meter)
{
    double now = clock_now(), cpu_before = meter->usage.cpu_seconds;
    sample_scratch(meter);
    sample_cgroups(meter);
    sample_processes(meter);
    if (meter->busy || meter->usage.cpu_seconds - cpu_before > STIRRING * (now - meter->sampled))
        meter->stirred = now;
    if (files_due(meter))
        file_index_advance(meter->files, !meter->deadline || now < meter->deadline);
    if (meter->files && meter->ticket.quota.disk)
        consider_deleted(meter, now);
    judge_disk(meter, false);
    judge_memory(meter);
    meter->sampled = clock_now();
}

/* Seconds until the next sample, or 0 for never. */
static double next_wait(const struct meter *meter, double now)
{
    const struct quota *quota = &meter->ticket.quota;
    bool polls_memory = quota->memory && meter->ticket.best_effort & QUOTA_MEMORY;
    if (meter->files && file_index_is_walking(meter->files))
        return SHORTEST_WAIT / 4;
    if (meter->busy) {
        uint64_t line = warning_line(meter);
        double room = (double)(line - MIN(meter->usage.memory, line)) / FILL_RATE;
        double shortest = SHORTEST_WAIT + (double)meter->processes * WAIT_PER_PROCESS;
        return MAX(quota->memory ? MIN(room, LONGEST_BUSY_WAIT) : LONGEST_BUSY_WAIT, shortest);
    }
    if (!polls_memory && !meter->files)
        return 0;
    double wait = MIN(MAX(now - meter->stirred, LONGEST_BUSY_WAIT), LONGEST_IDLE_WAIT);
    double due = files_due(meter);
    return due ? MIN(wait, MAX(due - now, SHORTEST_WAIT)) : wait;
}

/* A timer that will ring soon enough is left alone, which saves a quick cell the system call. */
static void schedule(struct meter *meter)
{
    double now = clock_now(), wait = next_wait(meter, now);
    if (meter->deadline > now ? wait == 0 || meter->deadline <= now + wait
                              : wait == 0 && meter->deadline == 0)
        return;
    struct itimerspec timer = {0};
    struct timeval delay = timeval_of(wait);
    TIMEVAL_TO_TIMESPEC(&delay, &timer.it_value);
    timerfd_settime(meter->timer, 0, &timer, NULL);
    meter->deadline = wait > 0 ? now + (double)delay.tv_sec + (double)delay.tv_usec / 1e6 : 0;
}

struct meter *meter_open(const struct meter_ticket *ticket, struct descriptors *fds,
                         struct error *err)
{
    AUTO(meter_close) struct meter *meter = xcalloc(1, sizeof *meter);
    size_t taken = 0;
    meter->ticket = *ticket;
    for (int each = 0; each < SOURCE_COUNT; each++) {
        bool sent = ticket->sources & 1U << each && taken < fds->count;
        meter->sources[each] = sent ? take_fd(&fds->fds[taken++]) : -1;
    }
    descriptors_close(fds);
    if (meter->sources[SOURCE_WORKSPACE] >= 0)
        meter->files = file_index_new(fcntl(meter->sources[SOURCE_WORKSPACE], F_DUPFD_CLOEXEC, 0));
    meter->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (meter->timer < 0) {
        error_system(err, "cannot create the meter's timer");
        return NULL;
    }
    meter->stirred = clock_now();
    sample(meter);
    schedule(meter);
    return TAKE(meter);
}

void meter_close(struct meter **meter)
{
    AUTO_FREE struct meter *self = TAKE(*meter);
    if (!self)
        return;
    for (int each = 0; each < SOURCE_COUNT; each++)
        close_fd(&self->sources[each]);
    close_fd(&self->timer);
    file_index_release(&self->files);
}

void meter_count_with(struct meter *meter, process_counter *count, void *context)
{
    meter->count = count;
    meter->count_context = context;
}

int meter_fd(const struct meter *meter)
{
    return meter->timer;
}

void meter_set_busy(struct meter *meter, bool busy)
{
    if (busy && !meter->busy) {
        uint64_t limit = meter->ticket.quota.memory, used = meter->usage.memory;
        meter->usage.peak_memory = meter->least = used;
        meter->step = MAX((limit - MIN(used, limit)) / 4, SMALL_GROWTH);
    }
    meter->busy = busy;
    meter->stirred = clock_now();
    schedule(meter);
}

void meter_set_deleted(struct meter *meter, uint64_t bytes)
{
    double now = clock_now(), took = now - meter->deleted_asked;
    meter->deleted_due = now + MIN(MAX(took * WAIT_PER_COUNT, LONGEST_BUSY_WAIT), 1);
    meter->deleted = bytes;
    judge_disk(meter, true);
}

struct file_index *meter_files(struct meter *meter)
{
    return meter->files;
}

unsigned meter_check(struct meter *meter)
{
    sample(meter);
    schedule(meter);
    unsigned events = meter->events;
    meter->events = 0;
    return events;
}

void meter_read(struct meter *meter, struct usage *usage)
{
    if (clock_now() - meter->sampled > FRESH)
        sample(meter);
    *usage = meter->usage;
}
