#include "sandbox/quota_views.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/file.h"

#define CGROUP "/sys/fs/cgroup/"
#define CPU_PERIOD 100000
#define INTERPRETER_MEMORY (192 * MIB)
#define MAX_CPUINFO (8 * MIB)

char *quota_view_meminfo(uint64_t total, uint64_t used)
{
    used = MIN(used, total);
    const struct {
        const char *name;
        uint64_t size;
    } rows[] = {
        {"MemTotal:", total},
        {"MemFree:", total - used},
        {"MemAvailable:", total - used},
        {"Buffers:"},
        {"Cached:"},
        {"SwapCached:"},
        {"Active:", used},
        {"Inactive:"},
        {"SwapTotal:"},
        {"SwapFree:"},
        {"Shmem:"},
        {"Slab:"},
        {"SReclaimable:"},
    };
    struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        buffer_printf(&text, "%-14s%12" PRIu64 " kB\n", rows[i].name, rows[i].size / KIB);
    return buffer_take(&text);
}

/* Each processor has a paragraph. */
static char *first_processors(unsigned count)
{
    struct buffer text = {0};
    struct error ignored;
    file_read(AT_FDCWD, "/proc/cpuinfo", MAX_CPUINFO, &text, &ignored);
    const char *end = text.data;
    while (end && count-- && (end = strstr(end, "\n\n")))
        end += 2;
    if (end)
        buffer_truncate(&text, (size_t)(end - text.data));
    return buffer_take(&text);
}

/*
 * A library that reads its cgroup's limit plans to fill most of it. But the interpreter lives
 * there too, and a cell is interrupted some way short of the limit.
 */
static uint64_t library_budget(uint64_t memory)
{
    return memory - MIN(memory / 2, INTERPRETER_MEMORY + memory / 8);
}

/* /proc/self/cgroup says which version's files a library looks for, so both are there. */
void quota_views_list(struct quota quota, view_adder *add, void *context)
{
    uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    if (quota.memory && quota.memory < installed) {
        add(context, MEMINFO_PATH, quota_view_meminfo(quota.memory, 0), true);
        uint64_t budget = library_budget(quota.memory);
        add(context, CGROUP "memory.max", xasprintf("%" PRIu64 "\n", budget), false);
        add(context, CGROUP "memory/memory.limit_in_bytes", xasprintf("%" PRIu64 "\n", budget),
            false);
    }
    unsigned cpus = (unsigned)ceil(quota.cpus);
    if (cpus && cpus < sysconf(_SC_NPROCESSORS_ONLN)) {
        add(context, "/proc/cpuinfo", first_processors(cpus), true);
        add(context, "/sys/devices/system/cpu/online", xasprintf("0-%u\n", cpus - 1), true);
        add(context, CGROUP "cpu.max", xasprintf("%u %u\n", cpus * CPU_PERIOD, CPU_PERIOD), false);
        add(context, CGROUP "cpu/cpu.cfs_quota_us", xasprintf("%u\n", cpus * CPU_PERIOD), false);
        add(context, CGROUP "cpu/cpu.cfs_period_us", xasprintf("%u\n", CPU_PERIOD), false);
    }
}
