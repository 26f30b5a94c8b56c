/* The readers of option_values.h whose values are paths on the host. */
#include <sys/stat.h>

#include "kernelhost/profile/option_values.h"
#include "kernelhost/profile/user_folders.h"

static char *resolve(const char *path, struct stat *status, struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (real && stat(real, status) == 0)
        return TAKE(real);
    if (errno == ENOENT)
        error_usage(err, "%s does not exist", path);
    else
        error_record(err, ERROR_USAGE, errno, "cannot reach %s", path);
    return NULL;
}

static int read_path(const struct option_value *value, mode_t type, struct error *err)
{
    struct stat status;
    AUTO_FREE char *real = resolve(value->text, &status, err);
    if (!real)
        return -1;
    if ((status.st_mode & S_IFMT) != type)
        return error_usage(err, "%s is not a %s", value->text, type == S_IFDIR ? "folder" : "file");
    free_pointer(value->field);
    *(char **)value->field = TAKE(real);
    return 0;
}

int value_folder(const struct option_value *value, struct error *err)
{
    return read_path(value, S_IFDIR, err);
}

int value_file(const struct option_value *value, struct error *err)
{
    return read_path(value, S_IFREG, err);
}

int value_tenant_folder(const struct option_value *value, struct error *err)
{
    for (const char *at = value->text; (at = strchr(at, '{')); at++)
        if (!starts_with(at, "{tenant}") && !starts_with(at, "{profile}"))
            return error_usage(err, "only {tenant} and {profile} are replaced in %s", value->text);
    if (!strstr(value->text, "{tenant}"))
        return error_usage(err, "every tenant would share %s; put {tenant} in the path",
                           value->text);
    return value_text(value, err);
}

static struct dataset *dataset_named(struct profile *profile, const char *name)
{
    struct dataset *known = profile_dataset(profile, name);
    if (known || profile->dataset_count == PROFILE_MAX_DATASETS)
        return known;
    struct dataset *added = APPEND(profile->datasets, profile->dataset_count);
    added->name = xstrdup(name);
    return added;
}

int value_dataset(const struct option_value *value, struct error *err)
{
    const char *equals = strchr(value->text, '=');
    if (!equals || !equals[1])
        return error_usage(err, "\"%s\" is not NAME=PATH; write it like sales=/srv/sales",
                           value->text);
    AUTO_FREE char *name = xstrndup(value->text, (size_t)(equals - value->text));
    if (!name_valid(name))
        return error_usage(err, "\"%s\" cannot name a dataset; " NAME_RULE, name);
    struct stat status;
    AUTO_FREE char *path = resolve(equals + 1, &status, err);
    if (!path)
        return error_wrap(err, "cannot mount dataset \"%s\"", name);
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return error_usage(err, "cannot mount dataset \"%s\": %s is neither a file nor a folder",
                           name, path);
    struct dataset *dataset = dataset_named(value->profile, name);
    if (!dataset)
        return error_usage(err, "there can be at most %d datasets; mount a folder that holds them",
                           PROFILE_MAX_DATASETS);
    free(dataset->path);
    free(dataset->named);
    dataset->path = TAKE(path);
    dataset->named = xstrdup(equals + 1);
    return 0;
}

static int refuse_exposure(const char *path, struct error *err)
{
    AUTO_FREE char *real = place_resolve(path);
    const char *exposed = place_private_within(real);
    if (exposed)
        return error_usage(err, "%s would expose %s; name a narrower folder", path, exposed);
    if (place_is_jails_own(path) || place_is_jails_own(real))
        return error_usage(err, "a jail has a %s of its own; name another folder", path);
    return 0;
}

int value_mount(const struct option_value *value, struct error *err)
{
    struct stat status;
    AUTO_FREE char *real = resolve(value->text, &status, err);
    return !real || refuse_exposure(value->text, err) < 0 ? -1 : value_item(value, err);
}

/* Returns whether the text is one of the two words that stand for no path. */
static bool read_word(const struct option_value *value, struct error *err)
{
    if (*value->text == '/')
        return false;
    free_pointer(value->field);
    if (same(value->text, AUTOMATIC))
        value_text(value, err);
    return true;
}

int value_project(const struct option_value *value, struct error *err)
{
    if (read_word(value, err))
        return 0;
    return refuse_exposure(value->text, err) < 0 ? -1 : value_folder(value, err);
}

int value_home(const struct option_value *value, struct error *err)
{
    struct stat status;
    if (read_word(value, err))
        return 0;
    if (stat(value->text, &status) == 0 && !S_ISDIR(status.st_mode))
        return error_usage(err, "%s is not a folder", value->text);
    return refuse_exposure(value->text, err) < 0 ? -1 : value_text(value, err);
}
