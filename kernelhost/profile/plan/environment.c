#include "kernelhost/profile/plan/environment.h"

#include <ctype.h>
#include <math.h>
#include <sched.h>

#include "base/file.h"
#include "kernelhost/egress/proxy.h"

/* Each library makes a pool of its own, and all of them must fit within --pids. */
#define POOLS_AT_ONCE 8

static const char *const POOL_SIZES[] = {
    "OMP_NUM_THREADS",     "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",    "BLIS_NUM_THREADS",
    "NUMEXPR_MAX_THREADS", "NUMBA_NUM_THREADS",    "POLARS_MAX_THREADS", "RAYON_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",  "PYTHON_CPU_COUNT",     "GOMAXPROCS",         "R_DATATABLE_NUM_THREADS",
};

/* Libraries count the machine's CPUs, which a cgroup's quota does not change. */
static void size_pools(struct quota quota, struct strings *environment)
{
    cpu_set_t allowed;
    uint64_t machine = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? (uint64_t)CPU_COUNT(&allowed)
                           : CPU_SETSIZE;
    uint64_t threads = quota.cpus > 0 ? (uint64_t)ceil(quota.cpus) : machine;
    if (quota.pids)
        threads = MIN(threads, MAX(quota.pids / POOLS_AT_ONCE, 1));
    for (size_t i = 0; threads < machine && i < COUNT_OF(POOL_SIZES); i++)
        strings_addf(environment, "%s=%ju", POOL_SIZES[i], (uintmax_t)threads);
}

static void set_path(const struct installation *installation, struct strings *environment)
{
    AUTO_BUFFER struct buffer path = {0};
    for (size_t i = 0; i < installation->prefixes.count; i++)
        if (!same(installation->prefixes.items[i], "/usr"))
            buffer_printf(&path, "%s/bin:", installation->prefixes.items[i]);
    buffer_add_text(&path, "/usr/local/bin:/usr/bin:/bin");
    variables_set(environment, "PATH", path.data);
}

/* The length of the name that `text` starts with, by the rule of Python's string.Template. */
static size_t name_length(const char *text)
{
    size_t length = 0;
    while (text[length] == '_' || (length ? isalnum : isalpha)((unsigned char)text[length]))
        length++;
    return length;
}

/*
 * A kernelspec's $NAME or ${NAME} means the jail's variable, or one passed with --env. As in
 * Jupyter, $$ is a dollar sign and an unknown name stays as it is.
 */
static void set_expanded(struct strings *environment, const struct strings *passed,
                         const char *entry)
{
    AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));
    AUTO_BUFFER struct buffer value = {0};
    for (const char *at = entry + strlen(name) + 1; *at;) {
        bool braced = starts_with(at, "${");
        const char *start = at + 1 + braced, *end = start + (*at == '$' ? name_length(start) : 0);
        AUTO_FREE char *reference = xstrndup(start, (size_t)(end - start));
        const char *known =
            variables_get(passed, reference) ?: variables_get(environment, reference);
        if (known && (!braced || *end == '}')) {
            buffer_add_text(&value, known);
            at = end + braced;
        } else {
            buffer_add_char(&value, *at);
            at += starts_with(at, "$$") ? 2 : 1;
        }
    }
    variables_set(environment, name, buffer_view(&value).data);
}

static void set_home(const struct profile *profile, bool is_users, struct strings *environment)
{
    bool is_own = is_users && profile->home_target;
    strings_addf(environment, "HOME=%s", is_own ? profile->home_target : JAIL_HOME);
    if (is_own && (profile->home || profile->my_settings)) {
        strings_addf(environment, "KERNELHOST_OWN_HOME=%s", profile->home ? "lasting" : "scratch");
        if (profile->my_settings) /* conda's git would look in its own prefix */
            strings_add(environment, "GIT_CONFIG_SYSTEM=" JAIL_GIT_CONFIG);
        return;
    }
    /* The home folder may be the workspace, which libraries must not litter. */
    strings_add(environment, "XDG_CACHE_HOME=/var/tmp/cache");
    strings_add(environment, "XDG_CONFIG_HOME=/var/tmp/config");
    strings_add(environment, "IPYTHONDIR=/var/tmp/ipython");
}

/* Some clients read only the lower-case names, and others only the upper-case ones. */
static void set_proxy(const struct strings *rules, struct strings *environment)
{
    static const char *const NAMES[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        strings_addf(environment, "%s=http://127.0.0.1:%d", NAMES[i], PROXY_PORT);
    /* Loopback means the jail's own, unless a rule names the host's. */
    for (size_t i = 0; i < rules->count; i++)
        if (starts_with(rules->items[i], "127.") || starts_with(rules->items[i], "[::1]") ||
            starts_with(rules->items[i], "localhost"))
            return;
    strings_add(environment, "no_proxy=localhost,127.0.0.1,::1");
    strings_add(environment, "NO_PROXY=localhost,127.0.0.1,::1");
}

/* guest/startup.py does the rest. */
static void set_packages(const struct profile *profile, const char *workspace,
                         struct strings *environment)
{
    strings_add(environment, "PYTHONSTARTUP=" GUEST_FOLDER "/startup.py");
    strings_add(environment, "PIP_DISABLE_PIP_VERSION_CHECK=1");
    strings_add(environment, "PIP_NO_CACHE_DIR=1");
    strings_add(environment, profile->allowed_hosts.count ? "PIP_RETRIES=1" : "PIP_NO_INDEX=1");
    if (profile->wheels)
        strings_add(environment, "PIP_FIND_LINKS=" WHEELS_FOLDER);
    if (profile->wheels || profile->allowed_hosts.count)
        strings_addf(environment, "KERNELHOST_PACKAGES=%s/" PACKAGES_FOLDER, workspace);
}

void environment_build(const struct resolved_profile *resolved, const struct session_mounts *mounts,
                       bool is_users, struct strings *environment)
{
    set_path(&resolved->installation, environment);
    set_home(resolved->profile, is_users, environment);
    strings_addf(environment, "USER=%s", resolved->profile->user_name ?: JAIL_USER);
    strings_addf(environment, "LOGNAME=%s", variables_get(environment, "USER"));
    strings_extend(environment, &resolved->profile->locale);
    if (!variables_get(environment, "LANG"))
        strings_add(environment, "LANG=C.UTF-8");
    strings_addf(environment, "SHELL=/bin/%s", file_exists(AT_FDCWD, "/bin/bash") ? "bash" : "sh");
    if (is_users) {
        strings_add(environment, "TMPDIR=" JAIL_TMPDIR);
        strings_addf(environment, "KERNELHOST_WORKSPACE=%s", mounts->target);
    }
    size_pools(mounts->quota, environment);
    if (resolved->profile->allowed_hosts.count)
        set_proxy(&resolved->profile->allowed_hosts, environment);
    set_packages(resolved->profile, mounts->target ? mounts->target : SERVER_WORKSPACE,
                 environment);
    strings_extend(environment, &resolved->installation.environment);
    for (size_t i = 0; i < resolved->environment.count; i++)
        set_expanded(environment, &resolved->profile->env, resolved->environment.items[i]);
    if (resolved->profile->seeded) {
        AUTO_FREE char *seed = xasprintf("%ju", (uintmax_t)resolved->profile->seed);
        variables_set(environment, "PYTHONHASHSEED", seed);
        if (resolved->engine == ENGINE_BRIDGE) /* the Python engine seeds itself */
            variables_set(environment, "KERNELHOST_SEED", seed);
    }
}
