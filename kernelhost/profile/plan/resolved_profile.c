#include "kernelhost/profile/plan/resolved_profile.h"

#include "base/file.h"
#include "base/log.h"
#include "kernelhost/profile/installation/pin.h"
#include "kernelhost/profile/installation/python.h"
#include "kernelhost/profile/plan/ask_python.h"
#include "kernelhost/profile/user_folders.h"
#include "protocol/kernelspec.h"

#define FALLBACK_PYTHON "/usr/bin/python3"

static int try_python(struct resolved_profile *resolved, const char *program, bool may_probe,
                      struct error *err)
{
    struct installation *python = &resolved->installation;
    installation_free(python);
    if (installation_find(program, python, err) < 0)
        return -1;
    if (python_has_package(python, "ipykernel"))
        return 0;
    if (python->python_version && !may_probe)
        return error_usage(err, "%s has no ipykernel", python->program);
    static const char *const PROBE[] = {"-c", "import ipykernel", NULL};
    if (ask_python(resolved, PROBE, NO_BYTES, NULL, err) == 0)
        return 0;
    if (err->kind != ERROR_USAGE)
        return -1;
    struct error cause = *err;
    return error_usage(err,
                       "%s cannot import ipykernel in a jail (%s); install it there, or "
                       "choose another Python with --python",
                       python->program, cause.text);
}

static int choose_python(struct resolved_profile *resolved, struct error *err)
{
    const char *chosen = resolved->profile->python;
    if (chosen) {
        /* People name an environment as often as the program in it. */
        AUTO_FREE char *inside = xasprintf("%s/bin/python3", chosen);
        bool is_prefix = *chosen == '/' && file_exists(AT_FDCWD, inside);
        return try_python(resolved, is_prefix ? inside : chosen, true, err);
    }
    AUTO_STRINGS struct strings candidates = {0};
    place_all_on_path("python3", &candidates);
    for (size_t i = 0; i < candidates.count; i++)
        if (try_python(resolved, candidates.items[i], false, err) == 0)
            return 0;
    return try_python(resolved, FALLBACK_PYTHON, true, err);
}

static int resolve_python(struct resolved_profile *resolved, struct error *err)
{
    if (choose_python(resolved, err) < 0)
        return -1;
    resolved->language = xstrdup("python");
    resolved->display_name = xstrdup("Python 3");
    resolved->spec_metadata = xstrdup("{}");
    strings_add(&resolved->argv, resolved->installation.program);
    resolved->engine = ENGINE_PYTHON;
    const struct strings *prefixes = &resolved->installation.prefixes;
    if (prefixes->count)
        kernelspec_languages(prefixes->items[0], &resolved->other_kernels);
    kernelspec_languages("/usr/local", &resolved->other_kernels);
    kernelspec_languages("/usr", &resolved->other_kernels);
    return 0;
}

/* A spec under PREFIX/share/jupyter/kernels that says "R" or "python" means the one in PREFIX. */
static char *program_of(const struct kernelspec *spec)
{
    const char *name = spec->argv.items[0];
    if (strchr(name, '/'))
        return place_absolute(name, spec->folder);
    if (same(name, "python"))
        name = "python3";
    const char *share = strstr(spec->folder, "/share/jupyter/kernels/");
    AUTO_FREE char *sibling =
        share ? xasprintf("%.*s/bin/%s", (int)(share - spec->folder), spec->folder, name) : NULL;
    return sibling && file_exists(AT_FDCWD, sibling) ? TAKE(sibling) : xstrdup(name);
}

/* Shows what a word such as `--project=/a` or `/a.jar:/b.jar` refers to. */
static void show_paths_in(struct installation *installation, const char *word)
{
    static const char *const NEVER[] = {"/dev", "/proc", "/sys", "/run"};
    AUTO_FREE char *copy = xstrdup(word);
    char *rest;
    for (char *path = strtok_r(copy, "=:", &rest); path; path = strtok_r(NULL, "=:", &rest)) {
        bool wanted = *path == '/' && strchr(path + 1, '/');
        for (size_t i = 0; i < COUNT_OF(NEVER); i++)
            wanted &= !path_within(path, NEVER[i]);
        if (wanted)
            installation_show(installation, path);
    }
}

static int resolve_kernelspec(struct resolved_profile *resolved, struct error *err)
{
    AUTO_KERNELSPEC struct kernelspec spec = {0};
    if (kernelspec_load(resolved->profile->kernel, &spec, err) < 0)
        return -1;
    if (kernelspec_is_ours(&spec))
        return error_usage(err,
                           "kernelspec \"%s\" is itself a jail; name the kernel to run in one, "
                           "such as python3",
                           path_name(spec.folder));
    struct installation *installation = &resolved->installation;
    AUTO_FREE char *program = program_of(&spec);
    if (installation_find(program, installation, err) < 0)
        return error_wrap(err, "kernelspec \"%s\"", path_name(spec.folder));
    installation_show(installation, spec.folder);
    strings_add(&resolved->argv, installation->program);
    for (size_t i = 1; i < spec.argv.count; i++) {
        strings_add(&resolved->argv, spec.argv.items[i]);
        show_paths_in(installation, spec.argv.items[i]);
    }
    for (size_t i = 0; i < spec.environment.count; i++)
        show_paths_in(installation, spec.environment.items[i]);
    strings_extend(&resolved->environment, &spec.environment);
    resolved->engine = ENGINE_BRIDGE;
    resolved->language = TAKE(spec.language);
    resolved->display_name = TAKE(spec.display_name);
    resolved->spec_metadata = TAKE(spec.metadata);
    resolved->spec_folder = TAKE(spec.folder);
    resolved->interrupt_by_message = spec.interrupt_by_message;
    return 0;
}

struct resolved_profile *profile_resolve(const struct profile *profile, struct error *err)
{
    AUTO(resolved_profile_free) struct resolved_profile *resolved = xcalloc(1, sizeof *resolved);
    resolved->profile = profile;
    if (profile->kernel && profile->rescue) {
        error_usage(err, "--rescue needs the Python engine, so it cannot go with --kernel");
        return NULL;
    }
    if ((profile->kernel ? resolve_kernelspec(resolved, err) : resolve_python(resolved, err)) < 0)
        return NULL;
    if (!starts_with(resolved->language, "python") &&
        (profile->seeded || profile->denied_imports.count))
        log_warning(NULL, "--seed and --deny-import act only on Python, and this kernel is %s",
                    resolved->display_name);
    return pin_enforce(profile->pin, &resolved->installation, err) < 0 ? NULL : TAKE(resolved);
}

void resolved_profile_free(struct resolved_profile **resolved)
{
    if (!*resolved)
        return;
    free((*resolved)->language);
    free((*resolved)->display_name);
    free((*resolved)->spec_metadata);
    free((*resolved)->spec_folder);
    strings_free(&(*resolved)->argv);
    strings_free(&(*resolved)->environment);
    strings_free(&(*resolved)->other_kernels);
    installation_free(&(*resolved)->installation);
    free_pointer(resolved);
}
