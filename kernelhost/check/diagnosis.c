#include "kernelhost/check/diagnosis.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/assets.h"
#include "base/file.h"
#include "sandbox/mountinfo.h"
#include "sandbox/proc_files.h"

#define OLDEST_LINUX "5.14"
#define PLACEHOLDER "{program}"

static bool sysctl_is(const char *path, const char *value)
{
    struct setting setting;
    setting_read(AT_FDCWD, path, &setting);
    return setting_lists(setting.text, value);
}

static bool proc_is_masked(void)
{
    AUTO(mount_table_free) struct mount_table table = {0};
    mount_table_read(&table);
    for (size_t i = 0; i < table.count; i++)
        if (starts_with(table.entries[i].point, "/proc/") &&
            !ends_with(table.entries[i].point, "/binfmt_misc"))
            return true;
    return false;
}

void machine_inspect(struct machine *machine)
{
    *machine = (struct machine){
        .is_root = geteuid() == 0,
        .has_systemd = file_exists(AT_FDCWD, "/run/systemd/system"),
        .in_container = file_exists(AT_FDCWD, "/.dockerenv") ||
                        file_exists(AT_FDCWD, "/run/.containerenv") ||
                        getenv("KUBERNETES_SERVICE_HOST"),
        .under_seccomp = prctl(PR_GET_SECCOMP) > 0,
        .proc_is_masked = proc_is_masked(),
        .apparmor_restricts =
            sysctl_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"),
        .namespaces_reserved = sysctl_is("/proc/sys/kernel/unprivileged_userns_clone", "0"),
        .namespaces_disabled = sysctl_is("/proc/sys/user/max_user_namespaces", "0"),
    };
    struct utsname system;
    struct setting pattern;
    uname(&system);
    snprintf(machine->release, sizeof machine->release, "%s", system.release);
    setting_read(AT_FDCWD, "/proc/sys/kernel/core_pattern", &pattern);
    snprintf(machine->core_pattern, sizeof machine->core_pattern, "%.*s",
             (int)strcspn(pattern.text, " \n"), pattern.text);
    if (readlink("/proc/self/exe", machine->program, sizeof machine->program - 1) < 0)
        snprintf(machine->program, sizeof machine->program, "%s", program_invocation_name);
}

/* The lines under [name] in fixes.txt, or NULL for no name. */
static char *fix_text(const struct machine *machine, const char *name)
{
    if (!name)
        return NULL;
    AUTO_FREE char *heading = xasprintf("[%s]\n", name);
    const char *start = strstr(asset_get("kernelhost/check/fixes.txt").data, heading);
    start += strlen(heading);
    const char *end = strstr(start, "\n[") ?: strrchr(start, '\n');
    const char *hole = strstr(start, PLACEHOLDER);
    if (!hole || hole > end)
        return xstrndup(start, (size_t)(end - start));
    const char *after = hole + strlen(PLACEHOLDER);
    return xasprintf("%.*s%s%.*s", (int)(hole - start), start, machine->program, (int)(end - after),
                     after);
}

PRINTF(5, 6)
static void add(struct diagnosis *diagnosis, const char *topic, enum finding_status status,
                char *fix, const char *format, ...)
{
    struct buffer detail = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&detail, format, arguments);
    va_end(arguments);
    *APPEND(diagnosis->findings, diagnosis->count) =
        (struct finding){topic, status, buffer_take(&detail), fix};
}

static const char *cause_of_failure(const struct machine *machine)
{
    const struct {
        bool applies;
        const char *fix;
    } causes[] = {
        {strverscmp(machine->release, OLDEST_LINUX) < 0, "old-linux"},
        {machine->namespaces_disabled, "namespaces-disabled"},
        {machine->in_container && (machine->under_seccomp || machine->proc_is_masked), "container"},
        {machine->namespaces_reserved && !machine->is_root, "namespaces-reserved"},
        {machine->apparmor_restricts && !machine->is_root, "apparmor"},
        {machine->in_container, "container"},
        {machine->under_seccomp, "seccomp"},
        {machine->proc_is_masked, "masked-proc"},
    };
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (causes[i].applies)
            return causes[i].fix;
    return "unknown";
}

void diagnose_failure(struct diagnosis *diagnosis, const struct machine *machine,
                      const struct error *failure)
{
    size_t size = strlen(failure->text);
    if (ends_with(failure->text, SANDBOX_ADVICE))
        size -= strlen(SANDBOX_ADVICE);
    add(diagnosis, "jail", FINDING_FAILED,
        fix_text(machine, failure->kind == ERROR_MACHINE ? cause_of_failure(machine) : NULL),
        "%.*s", (int)size, failure->text);
}

static const char *way_to_cgroups(const struct machine *machine, struct sandbox_facts facts)
{
    if (facts.cgroup_version == 1 && !machine->is_root)
        return "cgroup-version-1";
    if (machine->in_container)
        return "cgroup-container";
    return machine->has_systemd && facts.cgroup_version == 2 ? "cgroup-systemd" : "cgroup-manual";
}

static void diagnose_quotas(struct diagnosis *diagnosis, const struct machine *machine,
                            struct sandbox_facts facts)
{
    static const struct {
        enum quota_kind kind;
        const char *topic;
        enum finding_status status; /* without a cgroup, and then what does the job */
        const char *instead;
    } QUOTAS[] = {
        {QUOTA_CPUS, "cpus", FINDING_LIMITED, "best effort: rounded up to whole processors"},
        {QUOTA_MEMORY, "memory", FINDING_LIMITED, "best effort: polled, so it can be overshot"},
        {QUOTA_PIDS, "pids", FINDING_OK, "enforced by RLIMIT_NPROC"},
    };
    for (size_t i = 0; i < COUNT_OF(QUOTAS); i++) {
        bool limited = QUOTAS[i].status == FINDING_LIMITED;
        if (facts.cgroups & QUOTAS[i].kind)
            add(diagnosis, QUOTAS[i].topic, FINDING_OK, NULL, "enforced by cgroup v%d",
                facts.cgroup_version);
        else
            add(diagnosis, QUOTAS[i].topic, QUOTAS[i].status,
                fix_text(machine, limited ? way_to_cgroups(machine, facts) : NULL), "%s",
                QUOTAS[i].instead);
    }
    add(diagnosis, "disk", FINDING_OK, NULL,
        "enforced for scratch space and each file; best effort for a workspace's total");
}

void diagnose_working(struct diagnosis *diagnosis, const struct machine *machine,
                      struct sandbox_facts facts)
{
    add(diagnosis, "jail", FINDING_OK, NULL, "namespaces, read-only mounts and seccomp on Linux %s",
        machine->release);
    add(diagnosis, "users", FINDING_OK, NULL, "%s",
        facts.own_users ? "each session has a host uid of its own"
                        : "sessions share this user's uid; as root, each would have its own");
    if (facts.landlock)
        add(diagnosis, "landlock", FINDING_OK, NULL, "version %d", facts.landlock);
    else
        add(diagnosis, "landlock", FINDING_LIMITED, fix_text(machine, "landlock"),
            "not available, so mounts alone guard the files");
    diagnose_quotas(diagnosis, machine, facts);
    if (*machine->core_pattern == '|' || *machine->core_pattern == '@')
        add(diagnosis, "cores", FINDING_LIMITED, fix_text(machine, "core-pattern"),
            "a crashed session's memory is handed to %s, outside the jail",
            machine->core_pattern + 1);
    else
        add(diagnosis, "cores", FINDING_OK, NULL, "a crashed session leaves no core dump");
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->count; i++) {
        free(diagnosis->findings[i].detail);
        free(diagnosis->findings[i].fix);
    }
    free(diagnosis->findings);
    *diagnosis = (struct diagnosis){0};
}
