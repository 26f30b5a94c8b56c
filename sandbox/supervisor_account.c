#include "sandbox/supervisor_account.h"

#include <sys/stat.h>

#include "sandbox/internal.h"
#include "sandbox/linux.h"

int supervisor_account_lease(struct account *account, int *lease, struct error *err)
{
    return identity_lease(identity_range(), account, lease, err);
}

void supervisor_account_announce(struct sandbox *sandbox, struct account account)
{
    sandbox->supervisor = account;
}

struct owner_map supervisor_account_map(const struct sandbox *sandbox, struct account owner)
{
    return (struct owner_map){owner, sandbox_is_root(sandbox)
                                         ? identity_view(sandbox->ids, owner, sandbox->supervisor)
                                         : -1};
}

void supervisor_account_view(const struct sandbox *sandbox, int *folder,
                             const struct owner_map *known)
{
    struct stat status;
    if (!sandbox_is_root(sandbox) || fstat(*folder, &status) < 0)
        return;
    struct account owner = {status.st_uid, status.st_gid};
    bool fits = known && known->users >= 0 && known->owner.uid == owner.uid &&
                known->owner.gid == owner.gid;
    AUTO_CLOSE int made = fits ? -1 : supervisor_account_map(sandbox, owner).users;
    AUTO_CLOSE int tree = linux_clone_mount(*folder, "");
    struct mount_attr change = {
        .attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC,
        .propagation = MS_PRIVATE,
        .userns_fd = (uint64_t)(fits ? known->users : made),
    };
    if (linux_change_mount(tree, 0, change) < 0)
        return;

    /* Closing `tree` takes the mount out of all namespaces; an open folder keeps it usable. */
    int view = openat(tree, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (view >= 0) {
        close(*folder);
        *folder = view;
    }
}
