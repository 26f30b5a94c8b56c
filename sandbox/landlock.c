#include "sandbox/landlock.h"

#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/base.h"

/* Newer than the headers of the systems that kernelhost builds on. */
#define RIGHT_REFER (1 << 13)
#define RIGHT_TRUNCATE (1 << 14)
#define RIGHT_IOCTL_DEV (1 << 15)
#define RIGHT_RESOLVE_UNIX (1 << 16)
#define SCOPE_ABSTRACT_SOCKETS (1 << 0)
#define ABI_REFER 2
#define ABI_SCOPES 6

struct ruleset_attributes {
    uint64_t files, network, scopes;
};

#define READ_RIGHTS                                                                                \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define WRITE_RIGHTS (LANDLOCK_ACCESS_FS_WRITE_FILE | RIGHT_TRUNCATE | RIGHT_IOCTL_DEV)

static uint64_t known_rights(int abi)
{
    return (RIGHT_REFER - 1) | RIGHT_REFER | (abi >= 3 ? RIGHT_TRUNCATE : 0) |
           (abi >= 5 ? RIGHT_IOCTL_DEV : 0) |
           (abi >= LANDLOCK_ABI_SOCKETS ? RIGHT_RESOLVE_UNIX : 0);
}

int landlock_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    /* The first version forbids moving any file to another folder, which ordinary code needs. */
    return abi < ABI_REFER ? 0 : (int)abi;
}

/* Signals are left to the PID namespace: init and a forked engine are in separate domains. */
int landlock_new(int abi)
{
    struct ruleset_attributes handled = {
        .files = known_rights(abi),
        .scopes = abi >= ABI_SCOPES ? SCOPE_ABSTRACT_SOCKETS : 0,
    };
    return (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
}

int landlock_grant(int ruleset, int abi, int path, enum landlock_grant grant)
{
    static const uint64_t RIGHTS[] = {
        [GRANT_READ] = READ_RIGHTS,
        [GRANT_WRITE_EXISTING] = WRITE_RIGHTS,
        [GRANT_REMOVE] = LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR,
        [GRANT_ALL] = UINT64_MAX,
    };
    struct stat status;
    if (fstat(path, &status) < 0)
        return -1;
    struct landlock_path_beneath_attr rule = {RIGHTS[grant] & known_rights(abi), path};
    if (!S_ISDIR(status.st_mode))
        rule.allowed_access &= WRITE_RIGHTS | LANDLOCK_ACCESS_FS_READ_FILE;
    return (int)syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

int landlock_enforce(int ruleset)
{
    return (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
}
