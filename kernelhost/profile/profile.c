#include "kernelhost/profile/profile.h"

void profile_free(struct profile *profile)
{
    for (size_t i = 0; i < profile->dataset_count; i++) {
        free(profile->datasets[i].name);
        free(profile->datasets[i].path);
        free(profile->datasets[i].named);
    }
    free(profile->datasets);
    free(profile->name);
    free(profile->python);
    free(profile->kernel);
    free(profile->workspace);
    free(profile->project);
    free(profile->subfolder);
    free(profile->home);
    free(profile->home_target);
    free(profile->user_name);
    free(profile->expect);
    free(profile->tenant_folder);
    free(profile->prepare);
    free(profile->cgroup);
    free(profile->policy);
    free(profile->wheels);
    free(profile->pin);
    free(profile->config);
    strings_free(&profile->mounts);
    strings_free(&profile->locale);
    strings_free(&profile->allowed_tcp);
    strings_free(&profile->env);
    strings_free(&profile->secrets);
    strings_free(&profile->allowed_hosts);
    strings_free(&profile->preload);
    strings_free(&profile->denied_imports);
    strings_free(&profile->exports);
    *profile = (struct profile){0};
}

struct dataset *profile_dataset(const struct profile *profile, const char *name)
{
    for (size_t i = 0; i < profile->dataset_count; i++)
        if (same(profile->datasets[i].name, name))
            return &profile->datasets[i];
    return NULL;
}

void profile_control_files(const struct profile *profile, struct strings *files)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    const char *const paths[] = {program, profile->config, profile->pin, profile->wheels};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (paths[i] && *paths[i] == '/')
            strings_add(files, paths[i]);
}

static char **find_variable(const struct strings *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (starts_with(list->items[i], name) && list->items[i][strlen(name)] == '=')
            return &list->items[i];
    return NULL;
}

void variables_set(struct strings *list, const char *name, const char *value)
{
    char *entry = xasprintf("%s=%s", name, value);
    char **old = find_variable(list, name);
    if (!old) {
        strings_adopt(list, entry);
        return;
    }
    free(*old);
    *old = entry;
}

const char *variables_get(const struct strings *list, const char *name)
{
    char **entry = find_variable(list, name);
    return entry ? *entry + strlen(name) + 1 : NULL;
}
