#include "kernelhost/profile/plan/resolved_profile.h"

#include "base/file.h"
#include "base/log.h"
#include "kernelhost/profile/installation/ask_python.h"
#include "kernelhost/profile/installation/pin.h"
#include "kernelhost/profile/installation/python.h"
#include "kernelhost/profile/user_folders.h"
#include "protocol/kernelspec.h"

#define FALLBACK_PYTHON "/usr/bin/python3"

static int try_python(struct recipe *recipe, const char *program, bool may_probe, struct error *err)
{
    struct installation *python = &recipe->installation;
    installation_free(python);
    if (installation_find(program, python, err) < 0)
        return -1;
    if (python_has_package(python, "ipykernel"))
        return 0;
    if (python->python_version && !may_probe)
        return error_usage(err, "%s has no ipykernel", python->program);
    if (probe_ipykernel(recipe, err) == 0)
        return 0;
    if (err->kind != ERROR_USAGE)
        return -1;
    struct error cause = *err;
    return error_usage(err,
                       "%s cannot import ipykernel in a jail (%s); install it there, or "
                       "choose another Python with --python",
                       python->program, cause.text);
}

static int choose_python(struct recipe *recipe, struct error *err)
{
    const char *chosen = recipe->profile->python;
    if (chosen) {
        /* People name an environment as often as the program in it. */
        AUTO_FREE char *inside = xasprintf("%s/bin/python3", chosen);
        bool is_prefix = *chosen == '/' && file_exists(AT_FDCWD, inside);
        return try_python(recipe, is_prefix ? inside : chosen, true, err);
    }
    AUTO_STRINGS struct strings candidates = {0};
    place_all_on_path("python3", &candidates);
    for (size_t i = 0; i < candidates.count; i++)
        if (try_python(recipe, candidates.items[i], false, err) == 0)
            return 0;
    return try_python(recipe, FALLBACK_PYTHON, true, err);
}

static int resolve_python(struct recipe *recipe, struct error *err)
{
    if (choose_python(recipe, err) < 0)
        return -1;
    recipe->language = xstrdup("python");
    recipe->display_name = xstrdup("Python 3");
    recipe->spec_metadata = xstrdup("{}");
    strings_add(&recipe->argv, recipe->installation.program);
    recipe->engine = ENGINE_PYTHON;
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

static int resolve_kernelspec(struct recipe *recipe, struct error *err)
{
    AUTO_KERNELSPEC struct kernelspec spec = {0};
    if (kernelspec_load(recipe->profile->kernel, &spec, err) < 0)
        return -1;
    if (kernelspec_is_ours(&spec))
        return error_usage(err,
                           "kernelspec \"%s\" is itself a jail; name the kernel to run in one, "
                           "such as python3",
                           path_name(spec.folder));
    struct installation *installation = &recipe->installation;
    AUTO_FREE char *program = program_of(&spec);
    if (installation_find(program, installation, err) < 0)
        return error_wrap(err, "kernelspec \"%s\"", path_name(spec.folder));
    installation_show(installation, spec.folder);
    strings_add(&recipe->argv, installation->program);
    for (size_t i = 1; i < spec.argv.count; i++) {
        strings_add(&recipe->argv, spec.argv.items[i]);
        show_paths_in(installation, spec.argv.items[i]);
    }
    for (size_t i = 0; i < spec.environment.count; i++)
        show_paths_in(installation, spec.environment.items[i]);
    strings_extend(&recipe->environment, &spec.environment);
    recipe->engine = ENGINE_BRIDGE;
    recipe->language = TAKE(spec.language);
    recipe->display_name = TAKE(spec.display_name);
    recipe->spec_metadata = TAKE(spec.metadata);
    recipe->spec_folder = TAKE(spec.folder);
    recipe->interrupt_by_message = spec.interrupt_by_message;
    return 0;
}

struct recipe *recipe_new(const struct profile *profile, struct error *err)
{
    AUTO(recipe_free) struct recipe *recipe = xcalloc(1, sizeof *recipe);
    recipe->profile = profile;
    if (profile->kernel && profile->rescue) {
        error_usage(err, "--rescue needs the Python engine, so it cannot go with --kernel");
        return NULL;
    }
    if ((profile->kernel ? resolve_kernelspec(recipe, err) : resolve_python(recipe, err)) < 0)
        return NULL;
    if (!starts_with(recipe->language, "python") &&
        (profile->seeded || profile->denied_imports.count))
        log_warning(NULL, "--seed and --deny-import act only on Python, and this kernel is %s",
                    recipe->display_name);
    return pin_check(recipe, err) < 0 ? NULL : TAKE(recipe);
}

void recipe_free(struct recipe **recipe)
{
    if (!*recipe)
        return;
    free((*recipe)->language);
    free((*recipe)->display_name);
    free((*recipe)->spec_metadata);
    free((*recipe)->spec_folder);
    strings_free(&(*recipe)->argv);
    strings_free(&(*recipe)->environment);
    installation_free(&(*recipe)->installation);
    free_pointer(recipe);
}
