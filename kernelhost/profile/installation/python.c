#include "kernelhost/profile/installation/python.h"

#include "base/file.h"
#include "kernelhost/profile/user_folders.h"

#define MAX_FILE (256 * KIB)

static bool read_small(const char *path, struct buffer *out)
{
    struct error ignored;
    return file_read(AT_FDCWD, path, MAX_FILE, out, &ignored) == 0;
}

static struct bytes setting(const struct buffer *config, const char *name)
{
    for (struct bytes rest = buffer_view(config), line, key; bytes_split(&rest, '\n', &line);)
        if (bytes_split(&line, '=', &key) && bytes_is(bytes_trim(key), name))
            return bytes_trim(line);
    return NO_BYTES;
}

/* A prefix may hold several versions, so the program's real name comes first. */
static char *find_version(const char *program, const char *prefix)
{
    AUTO_FREE char *real = place_resolve(program);
    if (starts_with(path_name(real), "python3."))
        return xstrdup(path_name(real) + strlen("python"));
    AUTO_STRINGS struct strings sites = {0};
    paths_matching(prefix, "lib/python3.*/site-packages", &sites);
    if (!sites.count)
        return NULL;
    /* conda has a link named python3.1 beside python3.12. */
    AUTO_FREE char *site = place_resolve(sites.items[sites.count - 1]);
    AUTO_FREE char *folder = path_parent(site);
    return starts_with(path_name(folder), "python3.")
               ? xstrdup(path_name(folder) + strlen("python"))
               : NULL;
}

static void add_source(struct installation *python, struct bytes spelling, const char *site)
{
    AUTO_FREE char *text = bytes_dup(spelling);
    AUTO_FREE char *path = place_absolute(text, site);
    AUTO_FREE char *real = realpath(path, NULL);
    if (real && !path_is_system(path) && !place_private_within(real))
        strings_adopt(&python->sources, TAKE(path));
}

/* setuptools writes `MAPPING: dict[str, str] = {'package': '/its/folder'}`. */
static void add_mapped_sources(struct installation *python, struct bytes line, const char *site)
{
    for (struct bytes piece; bytes_split(&line, '\'', &piece);) {
        if (!bytes_start_with(piece, "/"))
            continue;
        AUTO_FREE char *module = xasprintf("%.*s.py", BYTES_ARG(piece));
        add_source(python, piece, site);
        add_source(python, bytes_of(module), site);
    }
}

static void add_editable_installs(struct installation *python, const char *site)
{
    AUTO_STRINGS struct strings files = {0};
    paths_matching(site, "*.pth", &files);
    paths_matching(site, "__editable__*_finder.py", &files);
    for (size_t i = 0; i < files.count; i++) {
        AUTO_BUFFER struct buffer text = {0};
        read_small(files.items[i], &text);
        bool is_list = ends_with(files.items[i], ".pth");
        for (struct bytes rest = buffer_view(&text), line; bytes_split(&rest, '\n', &line);) {
            line = bytes_trim(line);
            if (!is_list && bytes_start_with(line, "MAPPING"))
                add_mapped_sources(python, line, site);
            if (is_list && line.size && *line.data != '#' && !bytes_start_with(line, "import "))
                add_source(python, line, site);
        }
    }
}

static void add_site(struct installation *python, const char *site)
{
    AUTO_FREE char *real = realpath(site, NULL);
    if (!real || strings_contain(&python->libraries, real) || !installation_show(python, site))
        return;
    strings_add(&python->libraries, real);
    add_editable_installs(python, site);
}

static void add_sites(struct installation *python, const char *prefix)
{
    /* Upstream's layout, Fedora's and Debian's. */
    static const struct {
        const char *folder, *name;
    } SITES[] = {
        {"local/lib", "dist-packages"}, {"local/lib64", "site-packages"},
        {"local/lib", "site-packages"}, {"lib64", "site-packages"},
        {"lib", "site-packages"},
    };
    for (size_t i = 0; i < COUNT_OF(SITES); i++) {
        AUTO_FREE char *site = xasprintf("%s/%s/python%s/%s", prefix, SITES[i].folder,
                                         python->python_version, SITES[i].name);
        add_site(python, site);
    }
    if (same(prefix, "/usr"))
        add_site(python, "/usr/lib/python3/dist-packages");
}

/* Of ~/.local only this one folder is shown. */
static void add_user_site(struct installation *python)
{
    if (getenv("PYTHONNOUSERSITE"))
        return;
    const char *chosen = getenv("PYTHONUSERBASE");
    AUTO_FREE char *base = place_absolute(chosen && *chosen ? chosen : "~/.local", NULL);
    AUTO_FREE char *site = xasprintf("%s/lib/python%s/site-packages", base, python->python_version);
    if (!file_exists(AT_FDCWD, site))
        return;
    add_site(python, site);
    variables_set(&python->environment, "PYTHONUSERBASE", base);
}

void python_add_libraries(struct installation *python)
{
    if (!python->prefixes.count)
        return;
    const char *prefix = python->prefixes.items[0];
    python->python_version = find_version(python->program, prefix);
    if (!python->python_version)
        return;
    AUTO_FREE char *config_path = xasprintf("%s/pyvenv.cfg", prefix);
    AUTO_BUFFER struct buffer config = {0};
    if (read_small(config_path, &config)) {
        /* A venv made with --copies has no link to its base. */
        AUTO_FREE char *home = bytes_dup(setting(&config, "home"));
        installation_add_prefix(python, home);
        variables_set(&python->environment, "VIRTUAL_ENV", prefix);
        add_sites(python, prefix);
        if (!bytes_is(setting(&config, "include-system-site-packages"), "true"))
            return;
    }
    add_user_site(python);
    add_sites(python, python->prefixes.items[python->prefixes.count - 1]);
}

static bool any_holds(const struct strings *folders, const char *name)
{
    for (size_t i = 0; i < folders->count; i++) {
        AUTO_FREE char *path = xasprintf("%s/%s/__init__.py", folders->items[i], name);
        if (file_exists(AT_FDCWD, path))
            return true;
    }
    return false;
}

bool python_has_package(const struct installation *python, const char *name)
{
    return any_holds(&python->libraries, name) || any_holds(&python->sources, name);
}
