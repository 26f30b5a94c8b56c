#include "sandbox/cgroup.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "sandbox/proc_files.h"

#define PREFIX "kernelhost-jail-"
#define CPU_PERIOD_US 100000
#define CPU_LEAST_US 1000
#define PIDS_MOST (4 * MIB)
#define SOCKET_SHARE 4
#define MAX_MAKE_TRIES 8
#define REMOVE_WAIT 2.0
#define SWEEP_WAIT 1.0
#define FREEZE_WAIT 1.0

struct cgroup {
    const struct hierarchy *hierarchy;
    char *paths[CONTROLLER_COUNT]; /* both set only for the leader of each tree */
    int folders[CONTROLLER_COUNT];
};

static const struct {
    enum controller controller;
    const char *names[2]; /* by version */
} READINGS[READING_COUNT] = {
    [READING_MEMORY] = {CONTROLLER_MEMORY, {"memory.usage_in_bytes", "memory.current"}},
    [READING_MEMORY_PEAK] = {CONTROLLER_MEMORY, {"memory.max_usage_in_bytes", "memory.peak"}},
    [READING_MEMORY_KINDS] = {CONTROLLER_MEMORY, {"memory.stat", "memory.stat"}},
    [READING_MEMORY_EVENTS] = {CONTROLLER_MEMORY, {"memory.oom_control", "memory.events"}},
    [READING_CPU] = {CONTROLLER_CPUACCT, {"cpuacct.usage", "cpu.stat"}},
    [READING_PIDS] = {CONTROLLER_PIDS, {"pids.current", "pids.current"}},
    [READING_PIDS_EVENTS] = {CONTROLLER_PIDS, {"pids.events", "pids.events"}},
};

static bool leads(const struct hierarchy *hierarchy, enum controller controller)
{
    return hierarchy->parents[controller] && hierarchy_leader(hierarchy, controller) == controller;
}

static int folder_for(const struct cgroup *cgroup, enum controller controller)
{
    if (!cgroup->hierarchy->parents[controller])
        return -1;
    return cgroup->folders[hierarchy_leader(cgroup->hierarchy, controller)];
}

static int open_locked(const char *path, int how)
{
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || TEMP_FAILURE_RETRY(flock(folder, LOCK_EX | how)) < 0)
        return -1;
    return take_fd(&folder);
}

/* Another process's sweep can take the folder before it is locked, and then it is made again. */
static int make_folder(const char *path)
{
    for (int i = 0; i < MAX_MAKE_TRIES && mkdir(path, 0711) == 0; i++) {
        AUTO_CLOSE int folder = open_locked(path, 0);
        if (folder >= 0 && file_exists(AT_FDCWD, path))
            return take_fd(&folder);
        if (errno != ENOENT && errno != ENODEV)
            break;
    }
    return -1;
}

static int limit_memory(int folder, int version, uint64_t bytes)
{
    const char *name = version == 1 ? "memory.limit_in_bytes" : "memory.max";
    if (setting_write(folder, name, "%" PRIu64, bytes) < 0)
        return -1;

    /* The swap files are missing where Linux does not account for swap. */
    if (version == 2)
        return setting_write(folder, "memory.swap.max", "0") < 0 && errno != ENOENT ? -1 : 0;
    if (setting_write(folder, "memory.memsw.limit_in_bytes", "%" PRIu64, bytes) < 0 &&
        errno != ENOENT)
        return -1;

    /* Socket buffers have a counter of their own here, which runs only once it has a limit. */
    if (setting_write(folder, "memory.kmem.tcp.limit_in_bytes", "%" PRIu64, bytes / SOCKET_SHARE) <
            0 &&
        errno != ENOENT)
        return -1;

    /* Both are inherited. With its OOM killer off, a full jail would hang instead. */
    setting_write(folder, "memory.oom_control", "0");
    return setting_write(folder, "memory.swappiness", "0");
}

static int limit_cpu(int folder, int version, double cpus)
{
    uint64_t share = MAX((uint64_t)(cpus * CPU_PERIOD_US), CPU_LEAST_US);
    if (version == 2)
        return setting_write(folder, "cpu.max", "%" PRIu64 " %d", share, CPU_PERIOD_US);

    /* Version 1 refuses a share above the parent's, which then is the limit anyway. */
    int result = setting_write(folder, "cpu.cfs_quota_us", "%" PRIu64, share);
    return result < 0 && errno == EINVAL ? 0 : result;
}

static int set_limits(const struct cgroup *cgroup, const struct quota *quota, struct error *err)
{
    int version = cgroup->hierarchy->version;
    int memory = folder_for(cgroup, CONTROLLER_MEMORY);
    int cpu = folder_for(cgroup, CONTROLLER_CPU);
    int pids = folder_for(cgroup, CONTROLLER_PIDS);
    if (quota->memory && memory >= 0 && limit_memory(memory, version, quota->memory) < 0)
        return error_system(err, "cannot set the memory limit");
    if (quota->cpus > 0 && cpu >= 0 && limit_cpu(cpu, version, quota->cpus) < 0)
        return error_system(err, "cannot set the CPU limit");
    if (quota->pids && pids >= 0 &&
        setting_write(pids, "pids.max", "%" PRIu64, MIN(quota->pids, PIDS_MOST)) < 0)
        return error_system(err, "cannot set the process limit");
    return 0;
}

struct cgroup *cgroup_new(const struct hierarchy *hierarchy, const struct quota *quota,
                          struct error *err)
{
    AUTO(cgroup_free) struct cgroup *cgroup = xcalloc(1, sizeof *cgroup);
    struct uuid id = uuid_new();
    cgroup->hierarchy = hierarchy;
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++) {
        if (!leads(hierarchy, each))
            continue;
        cgroup->paths[each] =
            xasprintf("%s/" PREFIX "%d-%.8s", hierarchy->parents[each], getpid(), id.text);
        if ((cgroup->folders[each] = make_folder(cgroup->paths[each])) < 0) {
            error_system(err, "cannot create the cgroup %s", cgroup->paths[each]);
            return NULL;
        }
    }
    return set_limits(cgroup, quota, err) < 0 ? NULL : TAKE(cgroup);
}

/* Its last processes may still be on their way out, such as a template's fork. */
static void remove_folder(const char *path, double deadline)
{
    while (rmdir(path) < 0 && errno != ENOENT) {
        if (errno != EBUSY || clock_now() > deadline) {
            log_warning(NULL, "cannot remove the cgroup %s: %s", path, strerror(errno));
            return;
        }
        usleep(1000);
    }
}

void cgroup_free(struct cgroup **cgroup)
{
    AUTO_FREE struct cgroup *self = TAKE(*cgroup);
    for (enum controller each = 0; self && each < CONTROLLER_COUNT; each++) {
        if (!self->paths[each])
            continue;
        if (self->folders[each] >= 0)
            remove_folder(self->paths[each], clock_now() + REMOVE_WAIT);
        close_fd(&self->folders[each]);
        free(self->paths[each]);
    }
}

int cgroup_unified(const struct cgroup *cgroup)
{
    return cgroup->hierarchy->version == 2 ? folder_for(cgroup, CONTROLLER_MEMORY) : -1;
}

/* The write only begins it. A process that outlasts the wait stops as it leaves its system call. */
int cgroup_freeze(const struct cgroup *cgroup, bool frozen, struct error *err)
{
    int folder = cgroup_unified(cgroup);
    if (setting_write(folder, "cgroup.freeze", "%d", frozen) < 0)
        return error_system(err, "cannot %s the jail", frozen ? "freeze" : "thaw");
    struct setting events;
    double deadline = clock_now() + FREEZE_WAIT;
    while (frozen && setting_read(folder, "cgroup.events", &events) &&
           !setting_number(&events, "frozen ") && clock_now() < deadline)
        usleep(1000);
    return 0;
}

/* Moving one thread through `tasks` skips a machine-wide lock that takes milliseconds to get. */
int cgroup_open_members(const struct cgroup *cgroup, struct descriptors *fds, struct error *err)
{
    const char *name = cgroup->hierarchy->version == 1 ? "tasks" : "cgroup.procs";
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++) {
        if (!cgroup->paths[each])
            continue;
        int fd = openat(cgroup->folders[each], name, O_WRONLY | O_CLOEXEC);
        if (fd < 0)
            return error_system(err, "cannot open %s/%s", cgroup->paths[each], name);
        descriptors_add(fds, fd);
    }
    return 0;
}

int cgroup_open_reading(const struct cgroup *cgroup, enum cgroup_reading reading)
{
    int folder = folder_for(cgroup, READINGS[reading].controller);
    if (folder < 0)
        return -1;
    return openat(folder, READINGS[reading].names[cgroup->hierarchy->version - 1],
                  O_RDONLY | O_CLOEXEC);
}

/* A PID 1 that is killed before its exec holds a copy of its maker's lock until it is gone. */
static int open_abandoned(const char *path, double deadline)
{
    pid_t maker = (pid_t)strtol(path_name(path) + strlen(PREFIX), NULL, 10);
    for (;; usleep(1000)) {
        int folder = open_locked(path, LOCK_NB);
        if (folder >= 0 || errno != EWOULDBLOCK || kill(maker, 0) == 0 || errno != ESRCH ||
            clock_now() > deadline)
            return folder;
    }
}

void cgroup_sweep(const struct hierarchy *hierarchy)
{
    double deadline = clock_now() + SWEEP_WAIT;
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++) {
        AUTO_STRINGS struct strings names = {0};
        struct error ignored;
        if (leads(hierarchy, each))
            file_list(AT_FDCWD, hierarchy->parents[each], &names, &ignored);
        for (size_t i = 0; i < names.count; i++) {
            if (!starts_with(names.items[i], PREFIX))
                continue;
            AUTO_FREE char *path = xasprintf("%s/%s", hierarchy->parents[each], names.items[i]);
            AUTO_CLOSE int folder = open_abandoned(path, deadline);
            if (folder >= 0)
                remove_folder(path, deadline);
        }
    }
}
