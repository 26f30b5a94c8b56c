#include "sandbox/privilege.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sandbox/uid_range.h"

struct account privilege_account(void)
{
    struct id_range range = identity_range();
    if (!range.count)
        return (struct account){geteuid(), getegid()};
    const struct passwd *user = getpwnam("kernelhost");
    if (user && user->pw_uid != 0 && user->pw_gid != 0)
        return (struct account){user->pw_uid, user->pw_gid};
    return (struct account){range.first, range.first};
}

int privilege_become(struct account account, struct error *err)
{
    /* Without root, Linux keeps a user's groups: one of them might be what denies an access. */
    if (setgroups(0, NULL) < 0 && (errno != EPERM || geteuid() != account.uid))
        return error_system(err, "cannot leave the supplementary groups");
    if (setresgid(account.gid, account.gid, account.gid) < 0 ||
        setresuid(account.uid, account.uid, account.uid) < 0)
        return error_system(err, "cannot become user %u", account.uid);
    return 0;
}

int privilege_drop(struct account account, struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    int death_signal = 0;
    prctl(PR_GET_PDEATHSIG, &death_signal);

    /* Ends past the last capability, or at once for a process that has none to give up. */
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; capability++)
        continue;
    if (privilege_become(account, err) < 0)
        return -1;
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_system(err, "cannot give up capabilities");
    if (account.uid != 0 && setuid(0) == 0)
        return error_set(err, "root could be regained after it was given up");

    /* A change of user clears it. */
    prctl(PR_SET_PDEATHSIG, death_signal);
    return 0;
}
