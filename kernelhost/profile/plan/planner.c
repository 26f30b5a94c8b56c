#include "kernelhost/profile/plan/planner.h"

#include <sys/stat.h>

#include "base/file.h"
#include "kernelhost/profile/user_folders.h"

struct jail_mount *plan_mount(struct jail_plan *plan, const char *label, const char *source,
                              const char *target)
{
    struct jail_mount *mount = APPEND(plan->mounts, plan->mount_count);
    mount->label = xstrdup(label);
    mount->source = source ? xstrdup(source) : NULL;
    mount->target = xstrdup(target);
    return mount;
}

void plan_text_file(struct jail_plan *plan, const char *path, char *text)
{
    *APPEND(plan->files, plan->file_count) =
        (struct jail_file){xstrdup(path), .mode = 0444, .text = text};
}

bool plan_is_read_only(const struct jail_plan *plan, const char *target, const char *beneath)
{
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct jail_mount *mount = &plan->mounts[i];
        if (!mount->writable && path_within(target, mount->target) &&
            path_within(mount->target, beneath))
            return true;
    }
    return false;
}

bool planner_in_workspace(const struct planner *planner, const char *path)
{
    return planner->workspace && path_within(path, planner->workspace);
}

void planner_pin(const struct planner *planner, const char *folder)
{
    if (!planner_in_workspace(planner, folder) || same(folder, planner->workspace))
        return;
    AUTO_FREE char *parent = path_parent(folder);
    planner_pin(planner, parent);
    struct strings *pinned = &planner->plan->mounts[0].pinned;
    const char *relative = folder + strlen(planner->workspace) + 1;
    if (!strings_contain(pinned, relative))
        strings_add(pinned, relative);
}

void planner_protect(const struct planner *planner, const char *label, const char *path,
                     bool is_data)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real || !planner_in_workspace(planner, real) || same(real, planner->workspace))
        return;
    AUTO_FREE char *target = xasprintf("%s%s", planner->target, real + strlen(planner->workspace));
    if (plan_is_read_only(planner->plan, target, planner->target))
        return;
    AUTO_FREE char *parent = path_parent(real);
    plan_mount(planner->plan, label, real, target)->is_data = is_data;
    planner_pin(planner, parent);
}

void planner_protect_in(const struct planner *planner, const char *label, const char *folder,
                        const char *names)
{
    for (struct bytes rest = bytes_of(names), name; bytes_split(&rest, ' ', &name);) {
        AUTO_FREE char *path = xasprintf("%s/%.*s", folder, BYTES_ARG(name));
        planner_protect(planner, label, path, false);
    }
}

int planner_refuse_links(const struct planner *planner, const char *path, struct error *err)
{
    if (!planner->workspace || same(path, "/"))
        return 0;
    AUTO_FREE char *parent = path_parent(path);
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode)) {
        AUTO_FREE char *holder = place_resolve(parent);
        AUTO_FREE char *real = place_resolve(path);
        if (planner_in_workspace(planner, holder))
            return error_usage(err,
                               "%s is a link inside the workspace, which a cell could "
                               "redirect; name %s instead",
                               path, real);
    }
    return planner_refuse_links(planner, parent, err);
}
