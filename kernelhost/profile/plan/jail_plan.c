/* plan_jail: what one jail of a resolved profile sees and runs. */
#include <sys/stat.h>

#include "base/assets.h"
#include "base/file.h"
#include "kernelhost/profile/installation/pin.h"
#include "kernelhost/profile/plan/environment.h"
#include "kernelhost/profile/policy_files.h"
#include "kernelhost/profile/user_folders.h"

#define INSTALLATION "the kernel's environment"

struct planner {
    const struct resolved_profile *resolved;
    const char *workspace; /* resolved, on the host; NULL if it is scratch space */
    const char *target;
    struct jail_plan *plan;
};

static struct jail_mount *find_mount(const struct jail_plan *plan, const char *target)
{
    for (size_t i = 0; i < plan->mount_count; i++)
        if (same(plan->mounts[i].target, target))
            return &plan->mounts[i];
    return NULL;
}

static struct jail_mount *add_mount(struct jail_plan *plan, const char *label, const char *source,
                                    const char *target)
{
    struct jail_mount *mount = APPEND(plan->mounts, plan->mount_count);
    mount->label = xstrdup(label);
    mount->source = source ? xstrdup(source) : NULL;
    mount->target = xstrdup(target);
    return mount;
}

static bool in_workspace(const struct planner *planner, const char *path)
{
    return planner->workspace && path_within(path, planner->workspace);
}

/* Where a host path inside the workspace appears in the jail. */
static char *as_seen(const struct planner *planner, const char *path)
{
    return xasprintf("%s%s", planner->target, path + strlen(planner->workspace));
}

static bool is_read_only(const struct jail_plan *plan, const char *target, const char *beneath)
{
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct jail_mount *mount = &plan->mounts[i];
        if (!mount->writable && path_within(target, mount->target) &&
            path_within(mount->target, beneath))
            return true;
    }
    return false;
}

/*
 * Makes a path read-only if it is inside the workspace. Its parents become mount points too, which
 * cannot be renamed: otherwise a cell could move one aside and plant something for the next start.
 */
static void protect(const struct planner *planner, const char *label, const char *path,
                    bool is_data)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real || !in_workspace(planner, real) || same(real, planner->workspace))
        return;
    struct jail_plan *plan = planner->plan;
    AUTO_FREE char *target = as_seen(planner, real);
    if (is_read_only(plan, target, planner->target))
        return;
    for (size_t i = 0; i < plan->mount_count; i++)
        if (path_within(plan->mounts[i].target, target))
            plan->mounts[i].writable = false;
    if (!find_mount(plan, target))
        add_mount(plan, label, real, target)->is_data = is_data;
    for (char *slash; (slash = strrchr(real, '/')) > real + strlen(planner->workspace);) {
        *slash = '\0';
        AUTO_FREE char *parent = as_seen(planner, real);
        if (!find_mount(plan, parent))
            add_mount(plan, "the workspace", real, parent)->writable = true;
    }
}

static void protect_beneath(const struct planner *planner, const char *label, const char *names)
{
    for (struct bytes rest = bytes_of(names), name; bytes_split(&rest, ' ', &name);) {
        AUTO_FREE char *path = xasprintf("%s/%.*s", planner->workspace, BYTES_ARG(name));
        protect(planner, label, path, false);
    }
}

/* A link cannot be made read-only, so a cell could point it at anything for the next start. */
static int refuse_links(const struct planner *planner, const char *path, struct error *err)
{
    if (!planner->workspace || same(path, "/"))
        return 0;
    AUTO_FREE char *parent = path_parent(path);
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode)) {
        AUTO_FREE char *holder = place_resolve(parent);
        AUTO_FREE char *real = place_resolve(path);
        if (in_workspace(planner, holder))
            return error_usage(err,
                               "%s is a link inside the workspace, which a cell could "
                               "redirect; name %s instead",
                               path, real);
    }
    return refuse_links(planner, parent, err);
}

static int add_dataset(const struct planner *planner, const struct dataset *dataset, bool granted,
                       struct error *err)
{
    AUTO_FREE char *label = xasprintf("dataset \"%s\"", dataset->name);
    if (planner->workspace && same(dataset->path, planner->workspace))
        return error_usage(err,
                           "%s is the workspace itself, which is writable; move the data to "
                           "a folder of its own, or name another --workspace",
                           label);
    if (dataset->named && refuse_links(planner, dataset->named, err) < 0)
        return error_wrap(err, "cannot mount %s", label);
    AUTO_FREE char *target = xasprintf("/data/%s", dataset->name);
    if (granted)
        add_mount(planner->plan, label, dataset->path, target)->is_data = true;
    protect(planner, label, dataset->path, true);
    return 0;
}

static bool seen_as_workspace(const struct planner *planner, const char *path)
{
    return in_workspace(planner, path) && same(planner->workspace, planner->target);
}

static int add_installation(const struct planner *planner, struct error *err)
{
    const struct installation *installation = &planner->resolved->installation;
    AUTO_STRINGS struct strings paths = {0};
    strings_extend(&paths, &installation->folders);
    strings_extend(&paths, &installation->sources);
    strings_sort(&paths); /* parents first */
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        AUTO_FREE char *real = place_resolve(path);
        if (!seen_as_workspace(planner, path) && !is_read_only(planner->plan, path, "/"))
            add_mount(planner->plan, INSTALLATION, real, path);
        if (strings_contain(&installation->folders, path))
            protect(planner, INSTALLATION, path, false);
    }
    for (size_t i = 0; i < installation->prefixes.count; i++) {
        const char *prefix = installation->prefixes.items[i];
        if (refuse_links(planner, prefix, err) < 0)
            return error_wrap(err, "cannot mount " INSTALLATION);
        /* `python -m venv .` */
        if (planner->workspace && same(prefix, planner->workspace))
            protect_beneath(planner, INSTALLATION,
                            "bin lib include share etc pyvenv.cfg conda-meta");
    }
    return 0;
}

/* The policy runs outside the jail, and a script imports whatever lies beside it. */
static int protect_policy(const struct planner *planner, const char *command, struct error *err)
{
    AUTO_STRINGS struct strings files = {0};
    shell_files(command, &files);
    for (size_t i = 0; i < files.count; i++) {
        AUTO_FREE char *real = place_resolve(files.items[i]);
        AUTO_FREE char *folder = path_parent(real);
        if (same(folder, planner->workspace))
            return error_usage(err,
                               "--policy uses %s, which is in the workspace, where cells can "
                               "write; move it to a folder of its own",
                               real);
        if (refuse_links(planner, files.items[i], err) < 0)
            return -1;
        protect(planner, "the policy", folder, false);
    }
    return 0;
}

/* Things that run, or that decide what runs, outside the jail. */
static int protect_controls(const struct planner *planner, struct error *err)
{
    const struct profile *profile = planner->resolved->profile;
    AUTO_FREE char *program = place_resolve("/proc/self/exe");
    const char *const files[] = {program, profile->config, profile->pin, profile->wheels};
    protect_beneath(planner, "the workspace's settings", ".git .vscode .envrc");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (!files[i] || *files[i] != '/')
            continue;
        if (refuse_links(planner, files[i], err) < 0)
            return -1;
        protect(planner, "kernelhost's own files", files[i], false);
    }
    return profile->policy ? protect_policy(planner, profile->policy, err) : 0;
}

/* Code written for hosted sandboxes expects its files in the home folder too. */
static void share_home(const struct planner *planner)
{
    struct jail_plan *plan = planner->plan;
    for (size_t i = 0; i < plan->mount_count; i++)
        if (path_within(plan->mounts[i].target, JAIL_HOME) ||
            (i && path_within(plan->mounts[i].target, planner->target)))
            return;
    add_mount(plan, "the workspace", planner->workspace, JAIL_HOME)->writable = true;
}

static void add_guest(const struct resolved_profile *resolved, bool forked, struct jail_plan *plan)
{
    bool bridged = resolved->engine == ENGINE_BRIDGE;
    for (const struct asset *asset = ASSETS; asset->path; asset++) {
        if (!same(asset->path, "guest/init") && !same(asset->path, "guest/startup.py") &&
            !starts_with(asset->path, bridged ? "guest/bridge" : "guest/python/"))
            continue;
        *APPEND(plan->files, plan->file_count) = (struct jail_file){
            .path = xasprintf(GUEST_FOLDER "%s", strchr(asset->path, '/')),
            .content = asset_content(asset),
            .mode = strchr(asset->path, '.') ? 0444 : 0555,
        };
    }
    strings_add(&plan->argv, GUEST_FOLDER "/init");
    strings_add(&plan->argv, forked ? "forked" : bridged ? "bridge" : "python");
    if (bridged)
        strings_add(&plan->argv, resolved->interrupt_by_message ? "message" : "signal");
    if (!forked)
        strings_extend(&plan->argv, &resolved->argv);
}

int plan_jail(const struct resolved_profile *resolved, const struct session_mounts *mounts,
              struct jail_plan *plan, struct error *err)
{
    const struct profile *profile = resolved->profile;
    AUTO_FREE char *workspace = mounts->workspace ? place_resolve(mounts->workspace) : NULL;
    const char *target = mounts->target ? mounts->target : SERVER_WORKSPACE;
    struct planner planner = {resolved, workspace, target, plan};
    if (same(target, "/"))
        return error_usage(err, "the root folder cannot be a workspace");
    /* Again for each jail, since a server outlives changes to its environment. */
    if (pin_check(resolved, err) < 0)
        return -1;

    struct jail_mount *mount = add_mount(plan, "the workspace", workspace, target);
    mount->writable = true;
    mount->is_workspace = !workspace || !profile->disk_spares_workspace;
    if (add_installation(&planner, err) < 0)
        return -1;
    for (size_t i = 0; i < profile->dataset_count; i++)
        if (add_dataset(&planner, &profile->datasets[i], mounts->datasets >> i & 1, err) < 0)
            return -1;
    /* A private workspace is no project of the user's: nothing outside acts on its .git. */
    bool is_private = same(target, SERVER_WORKSPACE) && !(workspace && same(workspace, target));
    if (workspace && !is_private && protect_controls(&planner, err) < 0)
        return -1;
    if (workspace && is_private)
        share_home(&planner);
    if (profile->wheels)
        add_mount(plan, "the folder of wheels", profile->wheels, WHEELS_FOLDER)->is_data = true;

    add_guest(resolved, mounts->forked, plan);
    environment_build(resolved, mounts, &plan->environment);
    plan->directory = xstrdup(target);
    plan->quota = mounts->quota;
    return 0;
}
