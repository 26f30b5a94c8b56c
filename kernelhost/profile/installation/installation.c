#include "kernelhost/profile/installation/installation.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "kernelhost/profile/installation/pyenv.h"
#include "kernelhost/profile/installation/python.h"
#include "kernelhost/profile/user_folders.h"

#define MAX_HOPS 16 /* symbolic links and #! lines on the way to a real program */

bool path_is_system(const char *path)
{
    static const char *const SYSTEM[] = {"/usr", "/bin", "/sbin", "/lib", "/lib64"};
    for (size_t i = 0; i < COUNT_OF(SYSTEM); i++)
        if (path_within(path, SYSTEM[i]))
            return true;
    return starts_with(path, "/etc/alternatives/");
}

static bool holds(const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    return file_exists(AT_FDCWD, path);
}

static void add_once(struct strings *list, const char *text)
{
    if (!strings_contain(list, text))
        strings_add(list, text);
}

bool installation_show(struct installation *installation, const char *path)
{
    AUTO_FREE char *real = *path == '/' ? realpath(path, NULL) : NULL;
    if (!real || (!path_is_system(real) && place_private_within(real)))
        return false;
    /* An installation refers to itself by either spelling. */
    if (!path_is_system(path))
        add_once(&installation->folders, path);
    if (!path_is_system(real))
        add_once(&installation->folders, real);
    return true;
}

bool installation_add_prefix(struct installation *installation, const char *bin)
{
    AUTO_FREE char *prefix = same(bin, "/bin") ? xstrdup("/usr") : path_parent(bin);
    bool laid_out = same(path_name(bin), "bin") && holds(prefix, "lib");
    if (!laid_out || !installation_show(installation, prefix))
        return false;
    add_once(&installation->prefixes, prefix);
    return true;
}

static char *script_interpreter(const char *path)
{
    char head[256] = {0};
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || read(fd, head, sizeof head - 1) < 3 || !starts_with(head, "#!"))
        return NULL;
    head[strcspn(head, "\n")] = '\0';
    char *rest, *first = strtok_r(head + 2, " \t", &rest), *second = strtok_r(NULL, " \t", &rest);
    if (first && second && same(path_name(first), "env"))
        return place_on_path(second);
    return first && *first == '/' ? xstrdup(first) : NULL;
}

/* A venv's python is a link into another installation, and both are needed. */
static void follow(struct installation *found, const char *start)
{
    AUTO_FREE char *path = xstrdup(start);
    for (int hops = 0; path && hops < MAX_HOPS; hops++) {
        AUTO_FREE char *bin = path_parent(path);
        char *next = place_link_target(path);
        bool installed = installation_add_prefix(found, bin);
        /* A link that is only a shortcut, as in ~/.local/bin, is not worth showing. */
        if (installed || !next || found->program) {
            if (!installed)
                installation_show(found, path);
            if (!found->program)
                found->program = xstrdup(path);
        }
        if (!next)
            next = script_interpreter(path);
        free(path);
        path = next;
    }
}

/* The part of `conda activate` that libraries depend on. Its scripts cannot be run out here. */
static void add_conda(struct installation *found, const char *prefix)
{
    static const struct {
        const char *variable, *folder;
    } DATA[] = {
        {"PROJ_DATA", "share/proj"},
        {"GDAL_DATA", "share/gdal"},
        {"JAVA_HOME", "lib/jvm"},
    };
    strings_addf(&found->environment, "CONDA_PREFIX=%s", prefix);
    for (size_t i = 0; i < COUNT_OF(DATA); i++)
        if (holds(prefix, DATA[i].folder))
            strings_addf(&found->environment, "%s=%s/%s", DATA[i].variable, prefix, DATA[i].folder);
}

static void add_r(struct installation *found)
{
    static const char *const VARIABLES[] = {"R_LIBS", "R_LIBS_USER", "R_LIBS_SITE"};
    AUTO_STRINGS struct strings libraries = {0};
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++) {
        const char *value = getenv(VARIABLES[i]);
        if (value)
            variables_set(&found->environment, VARIABLES[i], value);
        for (struct bytes rest = bytes_of(value), one; bytes_split(&rest, ':', &one);)
            strings_adopt(&libraries, bytes_dup(one));
    }
    if (!getenv("R_LIBS_USER")) {
        /* R's default, which it would otherwise look for under the jail's home. */
        AUTO_FREE char *home = place_home();
        paths_matching(home, "R/*-library/*", &libraries);
        strings_addf(&found->environment, "R_LIBS_USER=%s/R/%%p-library/%%v", home);
    }
    for (size_t i = 0; i < found->prefixes.count; i++) {
        if (same(found->prefixes.items[i], "/usr") && !path_is_system(found->program))
            continue;
        paths_matching(found->prefixes.items[i], "local/lib/R/*library", &libraries);
        paths_matching(found->prefixes.items[i], "lib*/R/*library", &libraries);
    }
    for (size_t i = 0; i < libraries.count; i++)
        if (installation_show(found, libraries.items[i]))
            add_once(&found->libraries, libraries.items[i]);
}

static char *locate(const char *program, struct error *err)
{
    AUTO_FREE char *path = strchr(program, '/') ? xstrdup(program) : place_on_path(program);
    struct stat status;
    if (!path)
        error_usage(err, "%s is not on PATH; give its full path", program);
    else if (stat(path, &status) < 0)
        error_record(err, ERROR_USAGE, errno, "cannot run %s", path);
    else if (!S_ISREG(status.st_mode) || access(path, X_OK) < 0)
        error_usage(err, "%s is not a program", path);
    else
        return pyenv_is_shim(path) ? pyenv_resolve(path, err) : TAKE(path);
    return NULL;
}

int installation_find(const char *program, struct installation *found, struct error *err)
{
    AUTO_FREE char *path = locate(program, err);
    if (!path)
        return -1;
    follow(found, path);
    if (!found->program)
        return error_usage(err, "%s is behind more than %d links", path, MAX_HOPS);
    if (found->prefixes.count && holds(found->prefixes.items[0], "conda-meta"))
        add_conda(found, found->prefixes.items[0]);
    const char *name = path_name(found->program);
    if (same(name, "R") || same(name, "Rscript"))
        add_r(found);
    else if (strstr(name, "python"))
        python_add_libraries(found);
    return 0;
}

void installation_free(struct installation *installation)
{
    free(installation->program);
    free(installation->python_version);
    strings_free(&installation->prefixes);
    strings_free(&installation->folders);
    strings_free(&installation->sources);
    strings_free(&installation->libraries);
    strings_free(&installation->environment);
    *installation = (struct installation){0};
}
