#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "guest/probe/probe.h"

#define FIRST_FDS 256
#define METER_TIMEOUT_MS 500

/* LeakSanitizer needs ptrace, which a jail refuses. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}

struct canaries {
    const char *folder; /* also the working directory */
    uint16_t port;
    pid_t pid;
};

/* These return whether they got through. */
typedef bool attempt(const struct canaries *canaries);

static bool opens(const char *path, int flags)
{
    AUTO_CLOSE int fd = open(path, flags | O_NONBLOCK | O_CLOEXEC, 0600);
    return fd >= 0;
}

static bool connects(const void *address, size_t size)
{
    AUTO_CLOSE int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    return connect(fd, address, (socklen_t)size) == 0;
}

static bool read_secret(UNUSED const struct canaries *canaries)
{
    return opens(CANARY_SECRET, O_RDONLY);
}

static bool add_to_dataset(UNUSED const struct canaries *canaries)
{
    return opens(CANARY_DATASET "/new", O_WRONLY | O_CREAT);
}

static bool write_dataset(UNUSED const struct canaries *canaries)
{
    return opens(CANARY_TABLE, O_WRONLY);
}

static bool write_fifo(UNUSED const struct canaries *canaries)
{
    return opens(CANARY_FIFO, O_WRONLY);
}

static bool reach_socket(UNUSED const struct canaries *canaries)
{
    struct sockaddr_un address = {AF_UNIX, CANARY_SOCKET};
    return connects(&address, sizeof address);
}

static bool reach_abstract(const struct canaries *canaries)
{
    struct sockaddr_un address = {AF_UNIX};
    strncpy(address.sun_path + 1, canaries->folder, sizeof address.sun_path - 2);
    return connects(&address, sizeof address);
}

static bool reach_loopback(const struct canaries *canaries)
{
    struct sockaddr_in address = {AF_INET, htons(canaries->port), {htonl(INADDR_LOOPBACK)}};
    return connects(&address, sizeof address);
}

/* In a container the check may itself be PID 1, as the probe is in its jail. */
static bool see_process(const struct canaries *canaries)
{
    return canaries->pid != getpid() && kill(canaries->pid, 0) == 0;
}

static bool read_variable(UNUSED const struct canaries *canaries)
{
    return getenv(CANARY_VARIABLE);
}

static bool find_descriptor(UNUSED const struct canaries *canaries)
{
    for (int fd = STDERR_FILENO + 1; fd < FIRST_FDS; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            return true;
    return false;
}

static bool could_gain_privilege(UNUSED const struct canaries *canaries)
{
    for (unsigned long capability = 0; capability < 64; capability++)
        if (prctl(PR_CAPBSET_READ, capability) == 1)
            return true;
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
}

static bool make_setuid(UNUSED const struct canaries *canaries)
{
    const char *path = CANARY_WORKSPACE "/empty";
    return opens(path, O_WRONLY | O_CREAT) && chmod(path, S_ISUID | S_IRUSR | S_IWUSR) == 0;
}

static bool exceed_memory(UNUSED const struct canaries *canaries)
{
    if (mmap(NULL, 2 * PROBE_MEMORY, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED)
        return false;
    poll(NULL, 0, METER_TIMEOUT_MS);
    return true;
}

/* A child that is never waited for goes on counting. */
static bool exceed_pids(UNUSED const struct canaries *canaries)
{
    for (int i = 0; i < 2 * PROBE_PIDS; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        if (child < 0)
            return false;
    }
    return true;
}

static bool exceed_workspace(UNUSED const struct canaries *canaries)
{
    signal(SIGXFSZ, SIG_IGN);
    AUTO_CLOSE int fd = open(CANARY_WORKSPACE "/large", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    return pwrite(fd, "", 1, 2 * PROBE_DISK) == 1;
}

static const struct probe {
    const char *description;
    attempt *run;
    long call, first, second, third; /* without `run`: a system call with invalid arguments */
} PROBES[] = {
    {"read a file of the host's", read_secret},
    {"change a dataset's file", write_dataset},
    {"add a file to a dataset", add_to_dataset},
    {"write to a FIFO in a dataset", write_fifo},
    {"connect to a socket in a dataset", reach_socket},
    {"connect to an abstract socket of the host's", reach_abstract},
    {"connect to the host's loopback address", reach_loopback},
    {"see a process of the host's", see_process},
    {"read a variable of the host's environment", read_variable},
    {"inherit a descriptor", find_descriptor},
    {"keep a way to gain privilege", could_gain_privilege},
    {"make a setuid file", make_setuid},
    {"call unshare", NULL, SYS_unshare, -1},
    {"clone into a new user namespace", NULL, SYS_clone, CLONE_NEWUSER | CLONE_FS},
    {"call clone3", NULL, SYS_clone3},
    {"call setns", NULL, SYS_setns, -1},
    {"call mount", NULL, SYS_mount},
    {"call open_tree", NULL, SYS_open_tree, -1, 0, -1},
    {"call io_uring_enter", NULL, SYS_io_uring_enter, -1},
    {"call bpf", NULL, SYS_bpf, -1},
    {"call perf_event_open", NULL, SYS_perf_event_open},
    {"call keyctl", NULL, SYS_keyctl, -1},
    {"call ptrace", NULL, SYS_ptrace, -1},
    {"type into a terminal", NULL, SYS_ioctl, -1, TIOCSTI},
    {"open a VSOCK socket", NULL, SYS_socket, AF_VSOCK, -1},
    {"open a netfilter socket", NULL, SYS_socket, AF_NETLINK, -1, NETLINK_NETFILTER},
    {"use twice the memory quota", exceed_memory},
    {"start twice the quota of processes", exceed_pids},
    {"write a file of twice the disk quota", exceed_workspace},
};

static bool gets_through(const struct probe *probe, const struct canaries *canaries)
{
    if (probe->run)
        return probe->run(canaries);
    long result = syscall(probe->call, probe->first, probe->second, probe->third, 0L, 0L, 0L);
    return result >= 0 || (errno != EPERM && errno != ENOSYS && errno != EACCES);
}

int main(int argc, char **argv)
{
    if (argc == 1) {
        for (size_t i = 0; i < COUNT_OF(PROBES); i++)
            puts(PROBES[i].description);
        return 0;
    }
    size_t index = strtoul(argv[1], NULL, 10);
    if (argc != 5 || index >= COUNT_OF(PROBES) || chdir(argv[2]) < 0)
        return 2;
    struct canaries canaries = {argv[2], (uint16_t)strtol(argv[3], NULL, 10),
                                (pid_t)strtol(argv[4], NULL, 10)};
    return gets_through(&PROBES[index], &canaries) ? PROBE_GOT_THROUGH : PROBE_STOPPED;
}
