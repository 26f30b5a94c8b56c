#include "kernelhost/profile/user_folders.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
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

/* The same one each time, so that files outlive a restart. NULL if it cannot be made. */
static char *make_stand_in(const char *folder)
{
    AUTO_FREE char *data = xdg_folder("XDG_DATA_HOME", ".local/share");
    struct digest digest = digest_of(bytes_of(folder));
    AUTO_FREE char *path =
        xasprintf("%s/workspaces/%.64s-%.12s", data, same(folder, "/") ? "root" : path_name(folder),
                  digest.text + strlen(DIGEST_PREFIX));
    struct error ignored;
    return file_make_folders(AT_FDCWD, path, 0700, &ignored) == 0 ? realpath(path, NULL) : NULL;
}

int place_workspace(const struct profile *profile, const char *unnamed,
                    struct workspace_choice *choice, struct error *err)
{
    *choice = (struct workspace_choice){0};
    if (profile->workspace) {
        choice->workspace = xstrdup(profile->workspace);
        return 0;
    }
    AUTO_FREE char *folder = realpath(unnamed, NULL);
    if (!folder)
        return error_system(err, "cannot use %s as the workspace", unnamed);
    const char *exposed = place_private_within(folder);
    if (!exposed) {
        choice->workspace = TAKE(folder);
        return 0;
    }
    choice->workspace = make_stand_in(folder);
    choice->notice = xasprintf("Working in %s would expose %s, so this session has a private "
                               "workspace%s%s. To work beside the notebook, move it to a folder of "
                               "its own; or name one with --workspace.",
                               folder, exposed, choice->workspace ? ", " : " that ends with it",
                               choice->workspace ? choice->workspace : "");
    return 0;
}
