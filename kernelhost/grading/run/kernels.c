#include "kernelhost/grading/run/kernels.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/json_view.h"
#include "sandbox/workspace.h"

/* A folder of data inside source/A is fine: its files are copied to every student anyway. */
static bool reveals(const struct assignment *assignment, const char *shown)
{
    static const char *const PRIVATE[] = {"source",     "source_with_tests", "submitted",
                                          "superseded", "autograded",        "feedback",
                                          "reports",    "gradebook.db"};
    AUTO_FREE char *path = realpath(shown, NULL);
    for (size_t i = 0; path && i < COUNT_OF(PRIVATE); i++) {
        AUTO_FREE char *spelled = xasprintf("%s/%s", assignment->course->path,
                                            course_stage(assignment->course, PRIVATE[i]));
        AUTO_FREE char *real = realpath(spelled, NULL);
        const char *private = real ? real : spelled;
        AUTO_FREE char *parent = path_parent(path);
        bool notebooks = ends_with(path, ".ipynb") || same(parent, private);
        if (path_within(private, path) || (path_within(path, private) && (i >= 2 || notebooks)))
            return true;
    }
    return false;
}

static int check_hidden(const struct assignment *assignment,
                        const struct resolved_profile *resolved, struct error *err)
{
    for (size_t i = 0; i < resolved->profile->dataset_count; i++) {
        const struct dataset *dataset = &resolved->profile->datasets[i];
        if (reveals(assignment, dataset->path))
            return error_usage(err,
                               "dataset \"%s\" would let students read solutions, grades or each "
                               "other's work; name a folder that holds only data",
                               dataset->name);
    }
    const char *shown = path_is_system(assignment->course->path) ? "a system folder" : NULL;
    const struct strings *lists[] = {&resolved->installation.folders,
                                     &resolved->installation.sources};
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        for (size_t i = 0; i < lists[list]->count; i++)
            if (reveals(assignment, lists[list]->items[i]))
                shown = lists[list]->items[i];
    if (shown)
        return error_usage(err,
                           "students' code could read the course, because the kernel needs %s; "
                           "move the course out of it",
                           shown);
    return 0;
}

static char *choose_kernel(const struct master *master, const struct profile *profile)
{
    AUTO_FREE char *language = notebook_language(master->notebook);
    if (profile->kernel)
        return xstrdup(profile->kernel);
    if (!language || same(language, "python"))
        return NULL;
    char *name = scan_dup(scan_get(notebook_get(master->notebook, "kernelspec"), "name"));
    return name ? name : TAKE(language);
}

int kernels_resolve(struct kernels *kernels, const struct assignment *assignment,
                    const struct profile *profile, struct error *err)
{
    kernels->resolved = xcalloc(assignment->count, sizeof(*kernels->resolved));
    kernels->profiles = xcalloc(assignment->count, sizeof(*kernels->profiles));
    kernels->of_master = xcalloc(assignment->count, sizeof(*kernels->of_master));
    for (size_t m = 0; m < assignment->count; m++) {
        AUTO_FREE char *kernel = choose_kernel(assignment->masters[m], profile);
        size_t at = 0;
        while (at < kernels->count &&
               !bytes_equal(bytes_of(kernel), bytes_of(kernels->profiles[at].kernel)))
            at++;
        kernels->of_master[m] = (uint32_t)at;
        if (at < kernels->count)
            continue;

        struct profile *variant = &kernels->profiles[kernels->count++];
        *variant = *profile;
        variant->python = kernel ? NULL : profile->python;
        variant->kernel = TAKE(kernel);
        kernels->resolved[at] = profile_resolve(variant, err);
        if (!kernels->resolved[at] || check_hidden(assignment, kernels->resolved[at], err) < 0)
            return -1;
    }
    return 0;
}

void kernels_free(struct kernels *kernels)
{
    for (size_t i = 0; i < kernels->count; i++) {
        resolved_profile_free(&kernels->resolved[i]);
        free(kernels->profiles[i].kernel);
    }
    free(kernels->resolved);
    free(kernels->profiles);
    free(kernels->of_master);
    *kernels = (struct kernels){0};
}

static void digest_list(struct hasher *hash, const struct strings *list)
{
    AUTO_FREE char *joined = strings_join(list, "\n");
    hasher_add_field(hash, bytes_of(joined));
}

/* Datasets can be huge, so they are known by their files' sizes and times. */
static bool digest_entry(void *hash, const char *path, const struct stat *status)
{
    hasher_addf(hash, "%s %jd %jd.%ld", path, (intmax_t)status->st_size,
                (intmax_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    return true;
}

static void digest_dataset(struct hasher *hash, const struct dataset *dataset)
{
    struct stat status;
    struct error ignored;
    AUTO_CLOSE int fd = open(dataset->path, O_PATH | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return;
    digest_entry(hash, dataset->name, &status);
    if (S_ISDIR(status.st_mode))
        workspace_walk(fd, digest_entry, hash, &ignored);
}

void kernels_digest(const struct kernels *kernels, struct hasher *hash)
{
    const struct profile *profile = &kernels->profiles[0];
    const struct quota *quota = &profile->quota;
    for (size_t i = 0; i < kernels->count; i++)
        digest_list(hash, &kernels->resolved[i]->argv);
    hasher_addf(hash, "%" PRIu64 " %g %" PRIu64 " %" PRIu64 " %g %d %" PRIu64 " %s", quota->memory,
                quota->cpus, quota->pids, quota->disk, profile->timeout, profile->seeded,
                profile->seed, profile->policy ? profile->policy : "");
    digest_list(hash, &profile->env);
    digest_list(hash, &profile->allowed_hosts);
    digest_list(hash, &profile->denied_imports);
    for (size_t i = 0; i < profile->dataset_count; i++)
        digest_dataset(hash, &profile->datasets[i]);
}
