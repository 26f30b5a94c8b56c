#include "kernelhost/profile/installation/pyenv.h"

#include <unistd.h>

#include "base/file.h"
#include "kernelhost/profile/installation/installation.h"
#include "kernelhost/profile/user_folders.h"

#define MAX_VERSION_FILE (4 * KIB)

bool pyenv_is_shim(const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *versions = xasprintf("%s/../versions", folder);
    return same(path_name(folder), "shims") && file_exists(AT_FDCWD, versions);
}

/* A jail may have written the file, so it could be a FIFO. */
static bool read_versions(const char *folder, const char *name, struct buffer *out)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd >= 0 && file_read_fd(fd, MAX_VERSION_FILE, out) == 0;
}

static void read_selection(const char *root, struct buffer *out)
{
    const char *chosen = getenv("PYENV_VERSION");
    if (chosen && *chosen) {
        buffer_add_text(out, chosen);
        return;
    }
    AUTO_FREE char *folder = getcwd(NULL, 0);
    while (folder && !same(folder, "/")) {
        if (read_versions(folder, ".python-version", out))
            return;
        char *parent = path_parent(folder);
        free(folder);
        folder = parent;
    }
    read_versions(root, "version", out);
}

/* "3.12" stands for the newest 3.12.x. */
static char *find_in_version(const char *root, const char *version, const char *name)
{
    AUTO_FREE char *exact = xasprintf("%s/versions/%s/bin/%s", root, version, name);
    if (access(exact, X_OK) == 0)
        return TAKE(exact);
    AUTO_FREE char *pattern = xasprintf("versions/%s.*/bin/%s", version, name);
    AUTO_STRINGS struct strings matches = {0};
    paths_matching(root, pattern, &matches);
    const char *newest = NULL;
    for (size_t i = 0; i < matches.count; i++)
        if (!newest || strverscmp(matches.items[i], newest) > 0)
            newest = matches.items[i];
    return newest ? xstrdup(newest) : NULL;
}

static char *find_in_system(const char *name)
{
    AUTO_STRINGS struct strings programs = {0};
    place_all_on_path(name, &programs);
    for (size_t i = 0; i < programs.count; i++)
        if (!pyenv_is_shim(programs.items[i]))
            return xstrdup(programs.items[i]);
    return NULL;
}

char *pyenv_resolve(const char *shim, struct error *err)
{
    static const char SEPARATORS[] = ": \t\r\n";
    AUTO_FREE char *shims = path_parent(shim);
    AUTO_FREE char *root = path_parent(shims);
    AUTO_BUFFER struct buffer selection = {0};
    read_selection(root, &selection);
    if (!bytes_trim(buffer_view(&selection)).size)
        buffer_add_text(&selection, "system");
    char *rest;
    for (char *version = strtok_r(selection.data, SEPARATORS, &rest); version;
         version = strtok_r(NULL, SEPARATORS, &rest)) {
        if (strchr(version, '/') || *version == '.')
            continue;
        char *program = same(version, "system") ? find_in_system(path_name(shim))
                                                : find_in_version(root, version, path_name(shim));
        if (program)
            return program;
    }
    error_usage(err,
                "the pyenv version selected here has no %s; give the path that "
                "`pyenv which %s` prints",
                path_name(shim), path_name(shim));
    return NULL;
}
