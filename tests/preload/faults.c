/* Counts the calls that change stored state, in all processes together, and fails the Nth. */
#include "tests/preload/preload.h"

#include <errno.h>
#include <linux/openat2.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

enum fault {
    FAULT_NONE,
    FAULT_FULL, /* ENOSPC, from then on, for all that takes space */
    FAULT_EIO,  /* once */
    FAULT_KILL, /* the process ends there, half way through if it is a write */
};

static struct plan {
    _Atomic uint64_t count;
    uint64_t fault, at, device;
    char victim[64]; /* the call that was hit */
} * plan;

__attribute__((constructor)) static void set_up(void)
{
    plan = map_plan();
}

/* A file or folder of the state directory's filesystem, other than the log. */
static bool is_stored(int fd)
{
    struct stat status;
    return plan && fd > STDERR_FILENO && fstat(fd, &status) == 0 && status.st_dev == plan->device &&
           (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
}

static enum fault fault_for(int fd, const char *call, bool takes_space)
{
    if (!is_stored(fd))
        return FAULT_NONE;
    uint64_t number = ++plan->count;
    if (number == plan->at)
        snprintf(plan->victim, sizeof plan->victim, "%s in %s", call,
                 program_invocation_short_name);
    errno = plan->fault == FAULT_FULL ? ENOSPC : EIO;
    bool hit = plan->fault == FAULT_FULL ? number >= plan->at && takes_space : number == plan->at;
    return hit ? (enum fault)plan->fault : FAULT_NONE;
}

/* Confined processes cannot send signals, and for their files this is the same. */
static int suffer(enum fault fault)
{
    if (fault == FAULT_KILL)
        REAL(syscall)(SYS_exit_group, 137);
    return -1;
}

#define FALLIBLE(type, name, takes_space, parameters, ...)                                         \
    type name parameters                                                                           \
    {                                                                                              \
        enum fault fault = fault_for(fd, #name, takes_space);                                      \
        return fault ? suffer(fault) : REAL(name)(__VA_ARGS__);                                    \
    }

/* clang-format off */
FALLIBLE(int, fsync, false, (int fd), fd)
FALLIBLE(int, fdatasync, false, (int fd), fd)
FALLIBLE(int, syncfs, false, (int fd), fd)
FALLIBLE(int, ftruncate, false, (int fd, off_t size), fd, size)
FALLIBLE(int, fallocate, !mode, (int fd, int mode, off_t at, off_t size), fd, mode, at, size)
FALLIBLE(int, mkdirat, true, (int fd, const char *path, mode_t mode), fd, path, mode)
FALLIBLE(int, unlinkat, false, (int fd, const char *path, int flags), fd, path, flags)
FALLIBLE(int, symlinkat, true, (const char *to, int fd, const char *path), to, fd, path)
FALLIBLE(int, renameat, true, (int from, const char *old, int fd, const char *path),
         from, old, fd, path)
FALLIBLE(int, renameat2, true, (int from, const char *old, int fd, const char *path, unsigned how),
         from, old, fd, path, how)
FALLIBLE(int, linkat, true, (int from, const char *old, int fd, const char *path, int flags),
         from, old, fd, path, flags)
FALLIBLE(ssize_t, sendfile, true, (int fd, int from, off_t *at, size_t size), fd, from, at, size)
FALLIBLE(ssize_t, copy_file_range, true,
         (int from, off64_t *start, int fd, off64_t *at, size_t size, unsigned flags),
         from, start, fd, at, size, flags)
/* clang-format on */

ssize_t write(int fd, const void *data, size_t size)
{
    enum fault fault = fault_for(fd, "write", true);
    if (fault == FAULT_KILL)
        (void)!REAL(write)(fd, data, size / 2);
    return fault ? suffer(fault) : REAL(write)(fd, data, size);
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t at)
{
    enum fault fault = fault_for(fd, "pwrite", true);
    if (fault == FAULT_KILL)
        (void)!REAL(pwrite)(fd, data, size / 2, at);
    return fault ? suffer(fault) : REAL(pwrite)(fd, data, size, at);
}

/* SQLite's name for it. */
ssize_t pwrite64(int fd, const void *data, size_t size, off64_t at)
{
    return pwrite(fd, data, size, at);
}

static bool creates(uint64_t flags)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
}

int openat(int fd, const char *path, int flags, ...)
{
    va_list list;
    va_start(list, flags);
    mode_t mode = creates((unsigned)flags) ? va_arg(list, mode_t) : 0;
    va_end(list);
    enum fault fault = creates((unsigned)flags) ? fault_for(fd, "openat", true) : FAULT_NONE;
    return fault ? suffer(fault) : REAL(openat)(fd, path, flags, mode);
}

long syscall(long number, ...)
{
    va_list list;
    va_start(list, number);
    struct arguments with = arguments_of(list);
    va_end(list);
    const struct open_how *how = number == SYS_openat2 ? (void *)with.at[2] : NULL;
    enum fault fault =
        how && creates(how->flags) ? fault_for((int)with.at[0], "openat2", true) : FAULT_NONE;
    return fault ? suffer(fault) : real_syscall(number, with);
}
