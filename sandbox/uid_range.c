#include "sandbox/uid_range.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "sandbox/proc_files.h"

#define LEASE_FILE "/run/kernelhost.ids"
#define RESERVED_IDS 2
#define MAX_LEASE_TRIES 256

/* Above what login.defs and systemd give out; then one that fits a container's 65,536 ids. */
static const struct id_range RANGES[] = {{0x70000000, 1 << 20}, {40000, 20000}};

static bool map_covers(const char *map, struct id_range range)
{
    for (char *end; *map; map = end + strspn(end, "\n")) {
        uint64_t first = strtoull(map, &end, 10);
        UNUSED uint64_t outside = strtoull(end, &end, 10);
        uint64_t count = strtoull(end, &end, 10);
        if (!count)
            break;
        if (first <= range.first && range.first + range.count <= first + count)
            return true;
    }
    return false;
}

struct id_range identity_range(void)
{
    AUTO_BUFFER struct buffer map = {0};
    struct error ignored;
    if (geteuid() != 0)
        return (struct id_range){0};
    if (file_read(AT_FDCWD, "/proc/self/uid_map", 64 * KIB, &map, &ignored) < 0)
        return RANGES[0];
    for (size_t i = 0; i < COUNT_OF(RANGES); i++)
        if (map_covers(buffer_view(&map).data, RANGES[i]))
            return RANGES[i];
    return (struct id_range){0};
}

struct account identity_of_templates(struct id_range range)
{
    if (!range.count)
        return (struct account){geteuid(), getegid()};
    return (struct account){range.first + 1, range.first + 1};
}

/* A lease is a lock on one byte of an empty file, so even a crash gives it back. */
int identity_lease(struct id_range range, struct account *account, int *lease, struct error *err)
{
    if (!range.count) {
        *account = (struct account){geteuid(), getegid()};
        return 0;
    }
    AUTO_CLOSE int fd = open(LEASE_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(err, "cannot open %s, where sessions reserve user ids", LEASE_FILE);
    for (int i = 0; i < MAX_LEASE_TRIES; i++) {
        uint32_t pick;
        random_fill(&pick, sizeof pick);
        uid_t id = range.first + RESERVED_IDS + pick % (range.count - RESERVED_IDS);
        struct flock lock = {.l_type = F_WRLCK, .l_start = id, .l_len = 1};
        if (fcntl(fd, F_OFD_SETLK, &lock) == 0) {
            *account = (struct account){id, id};
            *lease = take_fd(&fd);
            return 0;
        }
    }
    return error_system(err, "cannot reserve a user id in %s", LEASE_FILE);
}

static int open_process(pid_t pid)
{
    AUTO_FREE char *path = pid ? xasprintf("/proc/%d", pid) : xstrdup("/proc/self");
    return open(path, O_PATH | O_CLOEXEC);
}

int identity_map(pid_t pid, struct account inside, struct account outside, bool privileged,
                 struct error *err)
{
    AUTO_CLOSE int process = open_process(pid);
    if (process < 0 || (!privileged && setting_write(process, "setgroups", "deny") < 0) ||
        setting_write(process, "uid_map", "%u %u 1", inside.uid, outside.uid) < 0 ||
        setting_write(process, "gid_map", "%u %u 1", inside.gid, outside.gid) < 0)
        return error_system(err, "cannot map ids in a new user namespace");
    return 0;
}

/*
 * Linux refuses every write to a file whose owner or group has no mapping, so other ids are mapped
 * to themselves. Inside a container that may not be allowed, and then the owner alone must do.
 */
static int write_view(int process, const char *name, uid_t owner, uid_t viewer, uid_t limit)
{
    AUTO_BUFFER struct buffer map = {0};
    limit = MIN(limit, viewer);
    buffer_printf(&map, "%u %u 1\n", owner, viewer);
    if (owner > 0)
        buffer_printf(&map, "0 0 %u\n", MIN(owner, limit));
    if (owner + 1 < limit)
        buffer_printf(&map, "%u %u %u\n", owner + 1, owner + 1, limit - owner - 1);
    if (setting_write(process, name, "%s", map.data) == 0)
        return 0;
    return setting_write(process, name, "%u %u 1", owner, viewer);
}

__attribute__((no_sanitize_address)) static int leave_at_once(UNUSED void *argument)
{
    return 0;
}

/* A namespace needs a process to be born with, but a zombie is enough to fill in its maps. */
int identity_view(struct id_range range, struct account owner, struct account viewer)
{
    _Alignas(16) char stack[16 * KIB];
    pid_t pid =
        clone(leave_at_once, stack + sizeof stack, CLONE_NEWUSER | CLONE_VM | CLONE_VFORK, NULL);
    if (pid < 0)
        return -1;
    AUTO_CLOSE int process = open_process(pid);
    int view = -1;
    if (write_view(process, "uid_map", owner.uid, viewer.uid, range.first) == 0 &&
        write_view(process, "gid_map", owner.gid, viewer.gid, range.first) == 0)
        view = openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
    int saved = errno;
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, __WALL));
    errno = saved;
    return view;
}
