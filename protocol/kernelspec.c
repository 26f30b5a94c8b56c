#include "protocol/kernelspec.h"

#include <ctype.h>
#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"

#define MAX_SPEC_SIZE MIB

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

char *kernelspec_user_data(void)
{
    if (variable("JUPYTER_DATA_DIR"))
        return xstrdup(variable("JUPYTER_DATA_DIR"));
    if (variable("XDG_DATA_HOME"))
        return xasprintf("%s/jupyter", variable("XDG_DATA_HOME"));
    const char *home = variable("HOME");
    const struct passwd *account = home ? NULL : getpwuid(geteuid());
    if (!home)
        home = account ? account->pw_dir : "/nonexistent";
    return xasprintf("%s/.local/share/jupyter", home);
}

/* Jupyter also looks under its own sys.prefix. PATH is the best sign of where that is. */
static void add_prefixes_on_path(struct strings *folders)
{
    for (struct bytes rest = bytes_of(getenv("PATH")), bin; bytes_split(&rest, ':', &bin);) {
        AUTO_FREE char *folder = bytes_dup(bin);
        AUTO_FREE char *prefix = path_parent(folder);
        if (*folder == '/' && ends_with(folder, "/bin") && !same(prefix, "/") &&
            !same(prefix, "/usr") && !same(prefix, "/usr/local"))
            strings_addf(folders, "%s/share/jupyter", prefix);
    }
}

/* In order of precedence. */
static void list_data_folders(struct strings *folders)
{
    static const char *const ACTIVE[] = {"VIRTUAL_ENV", "CONDA_PREFIX"};
    for (struct bytes rest = bytes_of(getenv("JUPYTER_PATH")), one; bytes_split(&rest, ':', &one);)
        if (one.size)
            strings_adopt(folders, bytes_dup(one));
    for (size_t i = 0; i < COUNT_OF(ACTIVE); i++)
        if (variable(ACTIVE[i]))
            strings_addf(folders, "%s/share/jupyter", variable(ACTIVE[i]));
    strings_adopt(folders, kernelspec_user_data());
    add_prefixes_on_path(folders);
    strings_add(folders, "/usr/local/share/jupyter");
    strings_add(folders, "/usr/share/jupyter");
}

static void list_spec_folders(struct strings *specs)
{
    AUTO_STRINGS struct strings folders = {0};
    list_data_folders(&folders);
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_FREE char *kernels = xasprintf("%s/kernels", folders.items[i]);
        AUTO_STRINGS struct strings names = {0};
        struct error absent;
        file_list(AT_FDCWD, kernels, &names, &absent);
        for (size_t j = 0; j < names.count; j++) {
            AUTO_FREE char *file = xasprintf("%s/%s/kernel.json", kernels, names.items[j]);
            if (file_exists(AT_FDCWD, file))
                strings_adopt(specs, path_parent(file));
        }
    }
}

/* Appends the names of the installed specs, sorted. */
static void kernelspec_list(struct strings *names)
{
    AUTO_STRINGS struct strings specs = {0};
    list_spec_folders(&specs);
    for (size_t i = 0; i < specs.count; i++)
        if (!strings_contain(names, path_name(specs.items[i])))
            strings_add(names, path_name(specs.items[i]));
    strings_sort(names);
}

static char *locate(const char *name, struct error *err)
{
    if (strchr(name, '/'))
        return ends_with(name, "/kernel.json") ? path_parent(name) : xstrdup(name);
    AUTO_STRINGS struct strings specs = {0};
    list_spec_folders(&specs);
    for (size_t i = 0; i < specs.count; i++)
        if (strcasecmp(path_name(specs.items[i]), name) == 0)
            return xstrdup(specs.items[i]);
    AUTO_STRINGS struct strings names = {0};
    kernelspec_list(&names);
    AUTO_FREE char *installed = strings_join(&names, ", ");
    error_usage(err, "no kernelspec is named \"%s\" (installed: %s); give its folder instead", name,
                names.count ? installed : "none");
    err->number = ENOENT;
    return NULL;
}

/* Jupyter's own sys.prefix is not known here. The spec's is the same wherever it makes sense. */
static char *prefix_of(const char *folder)
{
    AUTO_FREE char *user = kernelspec_user_data();
    const char *share = strstr(folder, "/share/jupyter/kernels/");
    if (share && !path_within(folder, user))
        return xstrndup(folder, (size_t)(share - folder));
    return xstrdup(variable("VIRTUAL_ENV") ?: variable("CONDA_PREFIX") ?: "/usr");
}

static char *fill(const char *word, const char *placeholder, const char *value)
{
    struct buffer filled = {0};
    for (const char *at; (at = strstr(word, placeholder)); word = at + strlen(placeholder))
        buffer_printf(&filled, "%.*s%s", (int)(at - word), word, value);
    buffer_add_text(&filled, word);
    return buffer_take(&filled);
}

static char *fill_placeholders(const char *word, const char *folder)
{
    AUTO_FREE char *prefix = prefix_of(folder);
    AUTO_FREE char *half = fill(word, "{prefix}", prefix);
    return fill(half, "{resource_dir}", folder);
}

static int read_fields(json_t *root, struct kernelspec *spec, struct error *err)
{
    size_t index;
    const char *key;
    json_t *item, *argv = json_object_get(root, "argv");
    json_array_foreach (argv, index, item)
        if (json_is_string(item))
            strings_adopt(&spec->argv, fill_placeholders(json_string_value(item), spec->folder));
    if (!spec->argv.count || spec->argv.count != json_array_size(argv))
        return error_usage(err, "\"argv\" must be a list of strings");
    json_object_foreach (json_object_get(root, "env"), key, item) {
        if (!json_is_string(item))
            return error_usage(err, "\"env\" must give %s as a string", key);
        strings_addf(&spec->environment, "%s=%s", key, json_string_value(item));
    }
    spec->display_name = xstrdup(tree_string(root, "display_name", path_name(spec->folder)));
    spec->language = xstrdup(tree_string(root, "language", ""));
    spec->interrupt_by_message = !strcasecmp(tree_string(root, "interrupt_mode", ""), "message");
    struct buffer metadata = {0};
    if (json_is_object(json_object_get(root, "metadata")))
        tree_dump(&metadata, json_object_get(root, "metadata"));
    else
        buffer_add_text(&metadata, "{}");
    spec->metadata = buffer_take(&metadata);
    return 0;
}

int kernelspec_load(const char *name, struct kernelspec *spec, struct error *err)
{
    AUTO_FREE char *folder = locate(name, err);
    if (!folder)
        return -1;
    AUTO_FREE char *file = xasprintf("%s/kernel.json", folder);
    AUTO_JSON json_t *root = tree_load(AT_FDCWD, file, MAX_SPEC_SIZE, err);
    if (!root)
        return error_as(err, ERROR_USAGE);
    spec->folder = realpath(folder, NULL);
    if (!spec->folder)
        return error_system(err, "cannot reach %s", folder);
    return read_fields(root, spec, err) < 0 ? error_wrap(err, "%s", file) : 0;
}

void kernelspec_languages(const char *prefix, struct strings *languages)
{
    AUTO_FREE char *kernels = xasprintf("%s/share/jupyter/kernels", prefix);
    AUTO_STRINGS struct strings names = {0};
    struct error ignored;
    file_list(AT_FDCWD, kernels, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *folder = xasprintf("%s/%s", kernels, names.items[i]);
        AUTO_KERNELSPEC struct kernelspec spec = {0};
        if (!kernelspec_name_valid(names.items[i]) ||
            kernelspec_load(folder, &spec, &ignored) < 0 || kernelspec_is_ours(&spec))
            continue;
        for (char *letter = spec.language; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        strings_addf(languages, "%s=%s", spec.language, names.items[i]);
    }
}

void kernelspec_free(struct kernelspec *spec)
{
    free(spec->folder);
    free(spec->display_name);
    free(spec->language);
    free(spec->metadata);
    strings_free(&spec->argv);
    strings_free(&spec->environment);
    *spec = (struct kernelspec){0};
}

bool kernelspec_is_ours(const struct kernelspec *spec)
{
    return spec->argv.count > 1 && starts_with(path_name(spec->argv.items[0]), "kernelhost") &&
           same(spec->argv.items[1], "kernel");
}

bool kernelspec_name_valid(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("._-", *at))
            return false;
    return *name && *name != '.';
}
