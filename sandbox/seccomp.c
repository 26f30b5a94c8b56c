#include "sandbox/seccomp.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"

/* Elsewhere the guards below would look at the wrong arguments: s390x swaps those of clone. */
#if !(defined(__x86_64__) && !defined(__ILP32__)) && !defined(__aarch64__)
#error "kernelhost's system-call filter is written for x86-64 and aarch64 only"
#endif

/*
 * A call that is in no list gets ENOSYS, as on an older Linux, so that libraries fall back.
 * That is how clone3 and openat2 are kept out: their arguments are in memory, where seccomp cannot
 * look.
 */
static const char ALLOWED[] =
    /* Files */
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat "
    "faccessat2 fadvise64 fchdir fchmod fchmodat fchown fchownat fcntl fdatasync flock "
    "fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 ioctl lchown link linkat "
    "lseek lstat mkdir mkdirat mknod mknodat newfstatat open openat pipe pipe2 pread64 preadv "
    "preadv2 pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv rename renameat "
    "renameat2 rmdir sendfile splice stat statfs statx symlink symlinkat sync sync_file_range "
    "syncfs tee truncate umask unlink unlinkat utime utimensat utimes write writev "
    /* Extended attributes */
    "fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr "
    "lremovexattr lsetxattr removexattr setxattr "
    /* Waiting for events */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "futex futex_waitv inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel "
    "io_destroy io_getevents io_setup io_submit poll ppoll pselect6 select "
    /* Memory */
    "brk get_mempolicy madvise mbind membarrier memfd_create mincore mlock mlock2 mlockall mmap "
    "mprotect mremap msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
    "set_mempolicy "
    /* Processes and threads */
    "arch_prctl clone execve execveat exit exit_group fork getpgid getpgrp getpid getppid getsid "
    "gettid personality pidfd_open prctl restart_syscall rseq set_robust_list "
    "set_tid_address setpgid setsid vfork wait4 waitid "
    /* Scheduling and limits */
    "getcpu getpriority getrlimit getrusage ioprio_get ioprio_set prlimit64 "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam "
    "sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam "
    "sched_setscheduler sched_yield setpriority setrlimit "
    /* Identity, of which a jail has only one */
    "capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid "
    "setgid setgroups setregid setresgid setresuid setreuid setuid "
    /* Signals */
    "kill pause pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo "
    "rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd signalfd4 "
    "tgkill tkill "
    /* Time */
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep setitimer "
    "time timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create "
    "timerfd_gettime timerfd_settime times "
    /* Sockets */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown socket socketpair "
    /* System V IPC */
    "msgctl msgget msgrcv msgsnd semctl semget semop semtimedop shmat shmctl shmdt shmget "
    /* The machine, and further self-restraint */
    "getrandom landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp sysinfo "
    "uname ";

/* These get EPERM, which tells a person more than ENOSYS would. */
static const char REFUSED[] =
    "acct add_key adjtimex bpf chroot clock_adjtime clock_settime delete_module fanotify_init "
    "finit_module fsconfig fsmount fsopen fspick init_module io_uring_enter io_uring_register "
    "io_uring_setup ioperm iopl kcmp kexec_file_load kexec_load keyctl mount mount_setattr "
    "move_mount name_to_handle_at open_by_handle_at open_tree perf_event_open pidfd_getfd "
    "pivot_root process_vm_readv process_vm_writev ptrace quotactl reboot request_key "
    "setdomainname sethostname setns settimeofday swapoff swapon syslog umount2 unshare "
    "userfaultfd ";

/*
 * EOPNOTSUPP, on which libc writes the blocks instead. The call itself takes gigabytes between two
 * looks of the meter, and with FALLOC_FL_KEEP_SIZE it is not held to RLIMIT_FSIZE.
 */
static const char UNSUPPORTED[] = "fallocate";

/* In no header that Linux installs. */
#define IOCTL_RESERVE _IOW('X', 40, char[48])
#define IOCTL_RESERVE_64 _IOW('X', 42, char[48])
#define IOCTL_ZERO_RANGE _IOW('X', 57, char[48])

/* A call gets EPERM if all its conditions hold. */
struct guard {
    const char *call;
    struct scmp_arg_cmp conditions[2];
};

/* clang-format off */
#define HAS(argument, bits) {argument, SCMP_CMP_MASKED_EQ, bits, bits}
#define ABOVE(argument, value) {argument, SCMP_CMP_GT, value}
#define IS_NOT(argument, value) {argument, SCMP_CMP_NE, value}

/* Linux ignores the upper half of an int, so a comparison must too. */
#define IS(argument, value) {argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value}

#define SETS_ID(call, mode) {call, {HAS(mode, S_ISUID)}}, {call, {HAS(mode, S_ISGID)}}
#define OPENS_WITH_ID(call, flags, flag)                                                           \
    {call, {HAS(flags, flag), HAS((flags) + 1, S_ISUID)}},                                         \
    {call, {HAS(flags, flag), HAS((flags) + 1, S_ISGID)}}

/* A protocol of 0 stands for the type's own, such as SCTP. Flags sit above the type's four bits. */
#define OF_TYPE(family, type) {"socket", {IS(0, family), {1, SCMP_CMP_MASKED_EQ, 0xf, type}}}
#define NOT_TCP_OR_UDP(family)                                                                     \
    {"socket", {IS(0, family), ABOVE(2, IPPROTO_UDP)}},                                            \
    {"socket", {IS(0, family), IS(2, IPPROTO_ICMP)}},                                              \
    OF_TYPE(family, SOCK_RAW), OF_TYPE(family, SOCK_RDM), OF_TYPE(family, SOCK_SEQPACKET),         \
    OF_TYPE(family, SOCK_DCCP), OF_TYPE(family, SOCK_PACKET)
/* clang-format on */

static const struct guard GUARDS[] = {
    /* Typing into a terminal. */
    {"ioctl", {IS(1, TIOCSTI)}},
    {"ioctl", {IS(1, TIOCLINUX)}},

    {"clone", {HAS(0, CLONE_NEWUSER)}},
    {"clone", {HAS(0, CLONE_NEWNS)}},
    {"clone", {HAS(0, CLONE_NEWPID)}},
    {"clone", {HAS(0, CLONE_NEWNET)}},
    {"clone", {HAS(0, CLONE_NEWIPC)}},
    {"clone", {HAS(0, CLONE_NEWUTS)}},
    {"clone", {HAS(0, CLONE_NEWCGROUP)}},

    /* Reserving disk space, as fallocate does. */
    {"ioctl", {IS(1, IOCTL_RESERVE)}},
    {"ioctl", {IS(1, IOCTL_RESERVE_64)}},
    {"ioctl", {IS(1, IOCTL_ZERO_RANGE)}},

    /* A workspace's files belong to its owner on the host, who may be root. */
    SETS_ID("chmod", 1),
    SETS_ID("fchmod", 1),
    SETS_ID("fchmodat", 2),
    SETS_ID("creat", 1),
    SETS_ID("mknod", 1),
    SETS_ID("mknodat", 2),
    OPENS_WITH_ID("open", 1, O_CREAT),
    OPENS_WITH_ID("open", 1, O_TMPFILE),
    OPENS_WITH_ID("openat", 2, O_CREAT),
    OPENS_WITH_ID("openat", 2, O_TMPFILE),

    /* The families below AF_NETLINK are dealt with in add_guards. */
    {"socket", {ABOVE(0, AF_NETLINK)}},
    {"socket", {IS(0, AF_NETLINK), IS_NOT(2, NETLINK_ROUTE)}},
    NOT_TCP_OR_UDP(AF_INET),
    NOT_TCP_OR_UDP(AF_INET6),
    {"socketpair", {IS_NOT(0, AF_UNIX)}},
};

/* These return 0 or a negative errno, as libseccomp does. */
static int add_rule(scmp_filter_ctx context, uint32_t action, const struct guard *rule)
{
    int number = seccomp_syscall_resolve_name(rule->call);
    if (number < 0) /* not on this architecture */
        return 0;
    unsigned count = !!rule->conditions[0].op + !!rule->conditions[1].op;
    return seccomp_rule_add_array(context, action, number, count, rule->conditions);
}

static int add_calls(scmp_filter_ctx context, uint32_t action, const char *names)
{
    int result = 0;
    for (struct bytes rest = bytes_of(names), name; !result && bytes_split(&rest, ' ', &name);) {
        AUTO_FREE char *call = bytes_dup(name);
        result = add_rule(context, action, &(struct guard){call});
    }
    return result;
}

static int add_guards(scmp_filter_ctx context)
{
    int result = 0;
    for (size_t i = 0; !result && i < COUNT_OF(GUARDS); i++)
        result = add_rule(context, SCMP_ACT_ERRNO(EPERM), &GUARDS[i]);
    for (unsigned family = 0; !result && family < AF_NETLINK; family++)
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
            result = add_rule(context, SCMP_ACT_ERRNO(EPERM),
                              &(struct guard){"socket", {IS(0, family)}});
    return result;
}

static int export_program(scmp_filter_ctx context, struct filter_program *program)
{
    AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    int result = seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS))
                     ?: seccomp_export_bpf(context, fd);
    if (result)
        return result;
    ssize_t size = pread(fd, program->code, sizeof program->code, 0);
    if (size <= 0 || size == sizeof program->code)
        return -E2BIG;
    program->length = (size_t)size / sizeof program->code[0];
    return 0;
}

static void release(scmp_filter_ctx *context)
{
    seccomp_release(*context);
}

int filter_compile(struct filter *filter, bool pin_cpus, struct error *err)
{
    AUTO(release) scmp_filter_ctx calls = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    AUTO(release) scmp_filter_ctx guards = seccomp_init(SCMP_ACT_ALLOW);
    if (!calls || !guards)
        return error_set(err, "cannot start compiling the system-call filter");

    /* Thread pools give up when they cannot pin a thread, so the call is made to do nothing. */
    int result = add_calls(guards, SCMP_ACT_ERRNO(0), pin_cpus ? "sched_setaffinity" : "");
    result = result ?: add_guards(guards);
    result = result ?: add_calls(calls, SCMP_ACT_ALLOW, ALLOWED);
    result = result ?: add_calls(calls, SCMP_ACT_ERRNO(EPERM), REFUSED);
    result = result ?: add_calls(calls, SCMP_ACT_ERRNO(EOPNOTSUPP), UNSUPPORTED);
    result = result ?: export_program(guards, &filter->programs[0]);
    result = result ?: export_program(calls, &filter->programs[1]);
    errno = -result;
    return result ? error_system(err, "cannot compile the system-call filter") : 0;
}
