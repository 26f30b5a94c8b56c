#include "kernelhost/profile/user_folders.h"

#include <glob.h>
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "protocol/kernelspec.h"

static const char *absolute_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value == '/' ? value : NULL;
}

static char *account_home(void)
{
    const struct passwd *account = getpwuid(geteuid());
    return xstrdup(account && *account->pw_dir == '/' ? account->pw_dir : "/nonexistent");
}

char *place_home(void)
{
    const char *home = absolute_variable("HOME");
    return home ? xstrdup(home) : account_home();
}

static char *xdg_folder(const char *variable, const char *fallback)
{
    if (absolute_variable(variable))
        return xasprintf("%s/kernelhost", absolute_variable(variable));
    AUTO_FREE char *home = place_home();
    return xasprintf("%s/%s/kernelhost", home, fallback);
}

char *place_config(void)
{
    return xdg_folder("XDG_CONFIG_HOME", ".config");
}

char *place_state(void)
{
    return xdg_folder("XDG_STATE_HOME", ".local/state");
}

char *place_cache(void)
{
    return xdg_folder("XDG_CACHE_HOME", ".cache");
}

char *place_data(void)
{
    return xdg_folder("XDG_DATA_HOME", ".local/share");
}

char *place_absolute(const char *path, const char *base)
{
    AUTO_FREE char *start = NULL;
    if (same(path, "~") || starts_with(path, "~/")) {
        start = place_home();
        path++;
    } else if (*path != '/') {
        start = base ? xstrdup(base) : getcwd(NULL, 0);
    }
    AUTO_FREE char *whole = xasprintf("%s/%s", start ? start : "", path);
    struct buffer clean = {0};
    for (struct bytes rest = bytes_of(whole), part; bytes_split(&rest, '/', &part);) {
        if (!part.size || bytes_is(part, "."))
            continue;
        /* Where ".." leads depends on the links before it, so ask the filesystem. */
        buffer_printf(&clean, "/%.*s", BYTES_ARG(part));
        AUTO_FREE char *real = bytes_is(part, "..") ? realpath(clean.data, NULL) : NULL;
        if (real) {
            buffer_truncate(&clean, 0);
            buffer_add_text(&clean, same(real, "/") ? "" : real);
        }
    }
    if (!clean.size)
        buffer_add_char(&clean, '/');
    return buffer_take(&clean);
}

void place_all_on_path(const char *name, struct strings *programs)
{
    struct bytes rest = bytes_of(getenv("PATH") ? getenv("PATH") : "/usr/local/bin:/usr/bin:/bin");
    for (struct bytes folder; bytes_split(&rest, ':', &folder);) {
        AUTO_FREE char *path = xasprintf("%.*s/%s", BYTES_ARG(folder), name);
        struct stat status;
        /* A relative entry would let the current folder, which a jail may write, choose. */
        if (bytes_start_with(folder, "/") && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
            access(path, X_OK) == 0)
            strings_adopt(programs, place_absolute(path, NULL));
    }
}

char *place_on_path(const char *name)
{
    AUTO_STRINGS struct strings programs = {0};
    place_all_on_path(name, &programs);
    return programs.count ? xstrdup(programs.items[0]) : NULL;
}

char *place_resolve(const char *path)
{
    char *real = realpath(path, NULL);
    if (real || !strchr(path, '/'))
        return real ? real : xstrdup(path);
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *start = place_resolve(parent);
    return place_absolute(path_name(path), start);
}

static char *jupyter_runtime(void)
{
    if (absolute_variable("JUPYTER_RUNTIME_DIR"))
        return xstrdup(absolute_variable("JUPYTER_RUNTIME_DIR"));
    AUTO_FREE char *data = kernelspec_user_data();
    return xasprintf("%s/runtime", data);
}

static char *system_config(void)
{
    return xstrdup("/etc/kernelhost");
}

const char *place_private_within(const char *folder)
{
    static const struct {
        const char *name;
        char *(*locate)(void);
    } PRIVATE[] = {
        {"your home folder", place_home},
        {"your home folder", account_home},
        {"kernelhost's state", place_state},
        {"kernelhost's configuration", place_config},
        {"kernelhost's configuration", system_config},
        {"kernelhost's state", place_data},
        {"kernelhost's cache", place_cache},
        {"Jupyter's connection files", jupyter_runtime},
    };
    for (size_t i = 0; i < COUNT_OF(PRIVATE); i++) {
        AUTO_FREE char *path = PRIVATE[i].locate();
        AUTO_FREE char *real = place_resolve(path);
        if (path_within(real, folder))
            return PRIVATE[i].name;
    }
    return NULL;
}

bool place_is_jails_own(const char *path)
{
    static const char *const WHOLLY[] = {"/dev", "/proc", "/sys", "/run/kernelhost"};
    static const char *const AT_THE_TOP[] = {"/etc", "/tmp", "/var/tmp", "/usr", "/bin"};
    for (size_t i = 0; i < COUNT_OF(WHOLLY); i++)
        if (path_within(path, WHOLLY[i]) || path_within(WHOLLY[i], path))
            return true;
    for (size_t i = 0; i < COUNT_OF(AT_THE_TOP); i++)
        if (path_within(AT_THE_TOP[i], path))
            return true;
    return false;
}

char *place_link_target(const char *path)
{
    char target[PATH_MAX];
    ssize_t size = readlink(path, target, sizeof target - 1);
    if (size < 0)
        return NULL;
    target[size] = '\0';
    AUTO_FREE char *folder = path_parent(path);
    return place_absolute(target, folder);
}

void paths_matching(const char *folder, const char *pattern, struct strings *paths)
{
    AUTO_BUFFER struct buffer whole = {0};
    for (const char *at = folder; *at; at++)
        buffer_printf(&whole, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    buffer_printf(&whole, "/%s", pattern);
    glob_t matches = {0};
    if (glob(whole.data, 0, NULL, &matches) == 0)
        for (size_t i = 0; i < matches.gl_pathc; i++)
            strings_add(paths, matches.gl_pathv[i]);
    globfree(&matches);
}
