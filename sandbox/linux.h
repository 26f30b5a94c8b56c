/*
 * System calls that have no wrapper in glibc 2.34, the oldest that kernelhost runs on. There
 * <sys/mount.h> cannot be included beside this.
 */
#pragma once

#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int linux_pidfd_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

/* Returns a detached copy of a mount and all beneath it. `path` may be empty. */
static inline int linux_clone_mount(int dir, const char *path)
{
    return (int)syscall(SYS_open_tree, dir, path,
                        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
}

static inline int linux_attach_mount(int mount, int dir, const char *path)
{
    return (int)syscall(SYS_move_mount, mount, "", dir, path,
                        MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

/* `flags` is 0 or AT_RECURSIVE. */
static inline int linux_change_mount(int mount, unsigned flags, struct mount_attr change)
{
    return (int)syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH | flags, &change,
                        sizeof change);
}
