#include "sandbox/process_list.h"

#include <ctype.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "sandbox/proc_files.h"

#define MAX_FREEZE_ROUNDS 1000

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_FIRST_TIME = 14,
    STAT_LAST_TIME = 17,
    STAT_THREADS = 20
};

typedef void process_visitor(void *context, int process);

static void each_process(int proc, process_visitor *visit, void *context)
{
    AUTO_STRINGS struct strings names = {0};
    struct error ignored;
    file_list(proc, ".", &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        if (!isdigit((unsigned char)*names.items[i]))
            continue;
        AUTO_CLOSE int process = openat(proc, names.items[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (process >= 0)
            visit(context, process);
    }
}

/* The second field is a name that the process chose, so count from the bracket that ends it. */
static const char *stat_field(const struct setting *stat, int number)
{
    const char *at = strrchr(stat->text, ')');
    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

struct count {
    struct process_list processes;
    bool careful;
};

static uint64_t anonymous_memory(int process, bool careful)
{
    struct setting file;
    if (careful && setting_read(process, "smaps_rollup", &file))
        return setting_number(&file, "Pss_Anon:") * KIB;
    setting_read(process, "statm", &file);
    char *at = file.text + strcspn(file.text, " ");
    uint64_t resident = strtoull(at, &at, 10), shared = strtoull(at, NULL, 10);
    return (resident - MIN(shared, resident)) * (uint64_t)getpagesize();
}

static void count_process(void *context, int process)
{
    struct count *count = context;
    struct setting stat;
    setting_read(process, "stat", &stat);
    for (int field = STAT_FIRST_TIME; field <= STAT_LAST_TIME; field++)
        count->processes.cpu_seconds +=
            (double)strtoull(stat_field(&stat, field), NULL, 10) / (double)sysconf(_SC_CLK_TCK);
    count->processes.processes++;
    count->processes.tasks += strtoull(stat_field(&stat, STAT_THREADS), NULL, 10);
    count->processes.memory += anonymous_memory(process, count->careful);
}

struct process_list process_list_read(int proc, bool careful)
{
    struct count count = {.careful = careful};
    each_process(proc, count_process, &count);
    return count.processes;
}

static void stop_process(void *running, int process)
{
    struct setting stat;
    setting_read(process, "stat", &stat);
    syscall(SYS_pidfd_send_signal, process, SIGSTOP, NULL, 0);

    /* One that waits in the kernel, as the parent of a vfork does, stops as it comes out. */
    *(bool *)running |= !strchr("TZXD", *stat_field(&stat, STAT_STATE));
}

static void continue_process(UNUSED void *context, int process)
{
    syscall(SYS_pidfd_send_signal, process, SIGCONT, NULL, 0);
}

int process_list_freeze(int proc, bool frozen, struct error *err)
{
    for (int round = 0; frozen && round < MAX_FREEZE_ROUNDS; round++, usleep(1000)) {
        bool running = false;
        each_process(proc, stop_process, &running);
        if (!running)
            return 0;
    }
    each_process(proc, continue_process, NULL);
    return frozen ? error_set(err, "the jail's processes would not stay stopped") : 0;
}
