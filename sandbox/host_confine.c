#include "sandbox/host_confine.h"

#include <linux/fs.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "sandbox/seccomp.h"

/* LeakSanitizer ends a process by tracing its threads from a clone, and reading /proc. */
#ifdef __SANITIZE_ADDRESS__
#define SANITIZER 0
#else
#define SANITIZER (1U << 31)
#endif

static const char ALWAYS[] =
    /* Files */
    "access close close_range copy_file_range dup dup2 dup3 faccessat faccessat2 fadvise64 "
    "fallocate fdatasync fgetxattr flistxattr flock fsetxattr fstat fstatfs fsync ftruncate getcwd "
    "getdents64 link linkat lseek lstat mkdir mkdirat newfstatat open openat openat2 pipe pipe2 "
    "pread64 preadv pwrite64 pwritev read readlink readlinkat readv rename renameat renameat2 "
    "rmdir sendfile splice stat statfs statx symlink symlinkat sync_file_range syncfs umask "
    "unlink unlinkat utimensat write writev "
    /* Events and time */
    "clock_getres clock_gettime clock_nanosleep epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 "
    "epoll_wait eventfd2 futex gettimeofday inotify_add_watch inotify_init1 inotify_rm_watch "
    "nanosleep poll ppoll pselect6 select signalfd4 time timerfd_create timerfd_settime "
    /* Memory */
    "brk madvise memfd_create mmap mprotect mremap msync munmap "
    /* The process itself */
    "exit exit_group getegid geteuid getgid getpid getppid getrandom getrusage gettid getuid "
    "restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn sched_getaffinity "
    "sched_getparam sched_getscheduler sched_yield set_robust_list setfsgid setfsuid sigaltstack "
    "sysinfo uname wait4 waitid "
    /* Sockets that it has */
    "accept accept4 getpeername getsockname getsockopt recvfrom recvmmsg recvmsg sendmmsg sendmsg "
    "sendto setsockopt shutdown ";

/* clang-format off */
#define IS(argument, value) {argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value}
#define HAS(argument, mask, bits) {argument, SCMP_CMP_MASKED_EQ, mask, bits}
#define OF_TYPE(type) HAS(1, 0xf, type)
#define IP(family, type, protocol) {HOST_NETWORK, "socket", {IS(0, family), OF_TYPE(type), protocol}}
#define UP_TO_UDP {2, SCMP_CMP_LE, IPPROTO_UDP}
#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | \
                    CLONE_NEWUTS | CLONE_NEWCGROUP)
/* clang-format on */

/* The calls are allowed to a process with those abilities, if all the conditions hold. */
static const struct rule {
    unsigned needs;
    const char *calls;
    struct scmp_arg_cmp conditions[3];
} RULES[] = {
    {0, ALWAYS},
    {0, "clone", {HAS(0, CLONE_THREAD | NAMESPACES, CLONE_THREAD)}},
    {0, "prlimit64", {IS(0, 0)}},
    {0, "prctl", {IS(0, PR_SET_NAME)}},
    {0, "getpriority setpriority", {IS(0, PRIO_PROCESS), IS(1, 0)}},

    /* A folder may be seen as its owner, whose identity must not be given away. */
    {0, "chmod fchmod", {HAS(1, S_ISUID | S_ISGID, 0)}},
    {0, "fchmodat fchmodat2", {HAS(2, S_ISUID | S_ISGID, 0)}},

    /* A datagram socket could be pointed at any named one. */
    {0, "socketpair", {IS(0, AF_UNIX), OF_TYPE(SOCK_STREAM)}},
    {0, "socketpair", {IS(0, AF_UNIX), OF_TYPE(SOCK_SEQPACKET)}},

    /* Not F_SETOWN, which is a way to send signals. */
    {0, "fcntl", {{1, SCMP_CMP_LE, F_SETLKW}}},
    {0, "fcntl", {IS(1, F_DUPFD_CLOEXEC)}},
    {0, "fcntl", {IS(1, F_OFD_SETLK)}},
    {0, "fcntl", {IS(1, F_OFD_SETLKW)}},
    {0, "fcntl", {IS(1, F_ADD_SEALS)}},
    {0, "ioctl", {IS(1, FIONREAD)}},
    {0, "ioctl", {IS(1, FIONBIO)}},
    {0, "ioctl", {IS(1, FICLONE)}},
    {0, "ioctl", {IS(1, TCGETS)}},
    {0, "ioctl", {IS(1, TIOCGWINSZ)}},
    {0, "ioctl", {IS(1, TIOCOUTQ)}},

    IP(AF_INET, SOCK_STREAM, UP_TO_UDP),
    IP(AF_INET6, SOCK_STREAM, UP_TO_UDP),
    IP(AF_INET, SOCK_DGRAM, UP_TO_UDP),
    IP(AF_INET6, SOCK_DGRAM, UP_TO_UDP),
    {HOST_NETWORK, "socket", {IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE)}},
    {HOST_NETWORK, "bind connect listen"},
    {HOST_UNIX_SOCKETS, "socket", {IS(0, AF_UNIX)}},
    {HOST_UNIX_SOCKETS, "bind connect listen"},

    {HOST_CHILDREN, "clone", {HAS(0, NAMESPACES, 0)}},
    {HOST_CHILDREN, "kill pidfd_open pidfd_send_signal setsid tgkill"},
    {HOST_CHILDREN, "prctl", {IS(0, PR_SET_PDEATHSIG)}},

    {SANITIZER, "clone", {HAS(0, CLONE_UNTRACED | NAMESPACES, CLONE_UNTRACED)}},
    {SANITIZER, "getdents prctl ptrace"},
};

static const struct {
    unsigned needs;
    const char *path;
} READABLE[] = {
    {HOST_NAMES, "/etc"},     {HOST_NAMES, "/lib"},       {HOST_NAMES, "/lib64"},
    {HOST_NAMES, "/usr/lib"}, {HOST_NAMES, "/usr/lib64"}, {HOST_NAMES, "/usr/share"},
    {SANITIZER, "/proc"},
};

struct host_walls {
    unsigned abilities;
    struct filter_program filter;
    struct allowance {
        int path;
        enum landlock_grant grant;
    } * allowed;
    size_t count;
};

/* These two return 0 or a negative errno, as libseccomp does. */
static int add_rule(scmp_filter_ctx context, const struct rule *rule)
{
    unsigned count = 0;
    while (count < COUNT_OF(rule->conditions) && rule->conditions[count].op)
        count++;
    int result = 0;
    for (struct bytes rest = bytes_of(rule->calls), name;
         !result && bytes_split(&rest, ' ', &name);) {
        AUTO_FREE char *call = bytes_dup(name);
        int number = seccomp_syscall_resolve_name(call);
        if (number >= 0) /* else it is not on this architecture */
            result =
                seccomp_rule_add_array(context, SCMP_ACT_ALLOW, number, count, rule->conditions);
    }
    return result;
}

static int compile(scmp_filter_ctx context, struct host_walls *walls)
{
    AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);

    /* libzmq aborts if it cannot give its threads the policy that they have, so this does nothing.
     */
    int result =
        fd < 0 ? -errno
               : seccomp_rule_add(context, SCMP_ACT_ERRNO(0), SCMP_SYS(sched_setscheduler), 0);
    for (size_t i = 0; !result && i < COUNT_OF(RULES); i++)
        if (!(RULES[i].needs & ~walls->abilities))
            result = add_rule(context, &RULES[i]);
    if (result || (result = seccomp_export_bpf(context, fd)))
        return result;
    ssize_t size = pread(fd, walls->filter.code, sizeof walls->filter.code, 0);
    walls->filter.length = (size_t)size / sizeof walls->filter.code[0];
    return size > 0 && walls->filter.length < FILTER_MAX_LENGTH ? 0 : -E2BIG;
}

struct host_walls *host_walls_new(unsigned abilities, struct error *err)
{
    struct host_walls *walls = xcalloc(1, sizeof *walls);
    walls->abilities = abilities;
    clock_boot_id(); /* while /proc can be read */
    scmp_filter_ctx context = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int result = context ? compile(context, walls) : -ENOMEM;
    seccomp_release(context);
    if (result) {
        errno = -result;
        error_system(err, "cannot compile the system-call filter");
        host_walls_free(&walls);
    }
    return walls;
}

static void forget_paths(struct host_walls *walls)
{
    while (walls->count)
        close(walls->allowed[--walls->count].path);
    free(TAKE(walls->allowed));
}

void host_walls_free(struct host_walls **walls)
{
    if (*walls)
        forget_paths(*walls);
    free(TAKE(*walls));
}

void host_walls_allow(struct host_walls *walls, int dir, const char *path,
                      enum landlock_grant grant)
{
    /* Looking up "." takes a right to search the folder, which the caller may lack. */
    int fd = dir >= 0 && same(path, ".") ? fcntl(dir, F_DUPFD_CLOEXEC, 0)
                                         : openat(dir, path, O_PATH | O_CLOEXEC);
    if (fd >= 0)
        *APPEND(walls->allowed, walls->count) = (struct allowance){fd, grant};
}

/* Rules follow inodes, and resolv.conf is often a link to a file that is replaced. */
static void allow_system_files(struct host_walls *walls)
{
    for (size_t i = 0; i < COUNT_OF(READABLE); i++)
        if (!(READABLE[i].needs & ~walls->abilities))
            host_walls_allow(walls, AT_FDCWD, READABLE[i].path, GRANT_READ);
    AUTO_FREE char *resolver =
        walls->abilities & HOST_NAMES ? realpath("/etc/resolv.conf", NULL) : NULL;
    AUTO_FREE char *folder = resolver ? path_parent(resolver) : NULL;
    if (folder)
        host_walls_allow(walls, AT_FDCWD, folder, GRANT_READ);
}

/* Sets errno. */
static int enforce_paths(struct host_walls *walls, int abi)
{
    AUTO_CLOSE int ruleset = landlock_new(abi);
    if (ruleset < 0)
        return -1;
    allow_system_files(walls);
    for (size_t i = 0; i < walls->count; i++)
        if (landlock_grant(ruleset, abi, walls->allowed[i].path, walls->allowed[i].grant) < 0)
            return -1;
    return landlock_enforce(ruleset);
}

int host_walls_enter(struct host_walls *walls, struct error *err)
{
    int abi = landlock_abi();
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || (abi && enforce_paths(walls, abi) < 0))
        return error_system(err, "cannot enforce the Landlock rules");
    forget_paths(walls);
    struct sock_fprog program = {walls->filter.length, walls->filter.code};
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
        return error_system(err, "cannot load the seccomp filter");
    return 0;
}
