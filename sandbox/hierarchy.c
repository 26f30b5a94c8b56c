#include "sandbox/hierarchy.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "sandbox/delegation.h"
#include "sandbox/mountinfo.h"
#include "sandbox/proc_files.h"

const char *const CONTROLLER_NAMES[CONTROLLER_COUNT] = {"memory", "cpu", "cpuacct", "pids"};

/* In these, a NULL controller stands for the one hierarchy of version 2. */
static bool holds(const struct mount_entry *mount, const char *controller)
{
    if (!controller)
        return same(mount->type, "cgroup2");
    return same(mount->type, "cgroup") && setting_lists(mount->options, controller);
}

static char *folder_of(const struct mount_table *mounts, const char *controller, const char *cgroup)
{
    for (size_t i = mounts->count; i--;) {
        const struct mount_entry *mount = &mounts->entries[i];
        if (!holds(mount, controller) || !path_within(cgroup, mount->root))
            continue;
        const char *rest = same(mount->root, "/") ? cgroup : cgroup + strlen(mount->root);
        return xasprintf("%s%s", mount->point, same(rest, "/") ? "" : rest);
    }
    return NULL;
}

static char *own_folder(const struct mount_table *mounts, const char *controller)
{
    struct setting memberships;
    setting_read(AT_FDCWD, "/proc/self/cgroup", &memberships);
    for (char *rest = memberships.text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (controller ? setting_lists(controllers, controller) : !*controllers))
            return folder_of(mounts, controller, line);
    }
    return NULL;
}

/* Version 1 has a tree for each controller. A folder in one names its namesakes in the others. */
static char *namesake(const struct mount_table *mounts, const char *controller, const char *folder)
{
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount_entry *mount = &mounts->entries[i];
        if (!same(mount->type, "cgroup") || !path_within(folder, mount->point))
            continue;
        AUTO_FREE char *cgroup = xasprintf("%s%s", same(mount->root, "/") ? "" : mount->root,
                                           folder + strlen(mount->point));
        return folder_of(mounts, controller, cgroup);
    }
    return NULL;
}

static void find_version_1(struct hierarchy *hierarchy, const struct mount_table *mounts,
                           const char *delegated)
{
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++) {
        const char *name = CONTROLLER_NAMES[each];
        AUTO_FREE char *given = delegated ? namesake(mounts, name, delegated) : NULL;
        AUTO_FREE char *own = own_folder(mounts, name);
        if (own)
            hierarchy->version = 1;
        if (given && access(given, W_OK) == 0)
            hierarchy->parents[each] = TAKE(given);
        else if (own && access(own, W_OK) == 0)
            hierarchy->parents[each] = TAKE(own);
    }
}

static bool adopt(struct hierarchy *hierarchy, const char *folder)
{
    struct setting enabled;
    AUTO_FREE char *parent = folder ? delegation_prepare(folder, &enabled) : NULL;
    for (enum controller each = 0; parent && each < CONTROLLER_COUNT; each++)
        if (each == CONTROLLER_CPUACCT || setting_lists(enabled.text, CONTROLLER_NAMES[each]))
            hierarchy->parents[each] = xstrdup(parent);
    return parent;
}

static void find_version_2(struct hierarchy *hierarchy, const struct mount_table *mounts)
{
    AUTO_FREE char *own = own_folder(mounts, NULL);
    if (!own)
        return;
    hierarchy->version = 2;
    if (adopt(hierarchy, own) || !delegation_request_scope())
        return;
    AUTO_FREE char *scope = own_folder(mounts, NULL);
    adopt(hierarchy, scope);
}

static int find_delegated(struct hierarchy *hierarchy, const struct mount_table *mounts,
                          const char *delegated, struct error *err)
{
    struct statfs filesystem;
    AUTO_FREE char *folder = realpath(delegated, NULL);
    if (!folder || statfs(folder, &filesystem) < 0 || access(folder, W_OK) < 0)
        return error_system(err, "it must be a cgroup that this user can write");
    if (filesystem.f_type == CGROUP_SUPER_MAGIC) {
        find_version_1(hierarchy, mounts, folder);
        return 0;
    }
    if (filesystem.f_type != CGROUP2_SUPER_MAGIC)
        return error_set(err, "it is not a cgroup; those are usually under /sys/fs/cgroup");
    hierarchy->version = 2;
    if (!adopt(hierarchy, folder))
        return error_set(err, "it must offer the memory controller and hold no other program");
    return 0;
}

int hierarchy_find(struct hierarchy *hierarchy, const char *delegated, struct error *err)
{
    AUTO(mount_table_free) struct mount_table mounts = {0};
    mount_table_read(&mounts);
    if (delegated) {
        if (find_delegated(hierarchy, &mounts, delegated, err) == 0)
            return 0;
        error_wrap(err, "cannot use --cgroup %s", delegated);
        return error_as(err, ERROR_USAGE);
    }
    find_version_1(hierarchy, &mounts, NULL);
    if (!hierarchy->version)
        find_version_2(hierarchy, &mounts);
    return 0;
}

void hierarchy_free(struct hierarchy *hierarchy)
{
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
        free_pointer(&hierarchy->parents[each]);
}

enum controller hierarchy_leader(const struct hierarchy *hierarchy, enum controller controller)
{
    for (enum controller each = 0; each < controller; each++)
        if (hierarchy->parents[each] &&
            same(hierarchy->parents[each], hierarchy->parents[controller]))
            return each;
    return controller;
}
