/* plan_jail: what one jail of a resolved profile sees and runs. */
#include <arpa/inet.h>
#include <sys/stat.h>

#include "base/assets.h"
#include "base/file.h"
#include "kernelhost/egress/forward.h"
#include "kernelhost/egress/proxy.h"
#include "kernelhost/profile/installation/pin.h"
#include "kernelhost/profile/plan/environment.h"
#include "kernelhost/profile/plan/home.h"
#include "kernelhost/profile/policy_files.h"
#include "kernelhost/profile/user_folders.h"

#define INSTALLATION "the kernel's environment"

/* Tools outside the jail run what these hold. */
#define TOOL_SETTINGS ".git .hg .jj .svn .vscode .envrc"

static int add_dataset(const struct planner *planner, const struct dataset *dataset, bool granted,
                       struct error *err)
{
    AUTO_FREE char *label = xasprintf("dataset \"%s\"", dataset->name);
    if (planner->workspace && same(dataset->path, planner->workspace))
        return error_usage(err,
                           "%s is the workspace itself, which is writable; move the data to "
                           "a folder of its own, or name another --workspace",
                           label);
    if (dataset->named && planner_refuse_links(planner, dataset->named, err) < 0)
        return error_wrap(err, "cannot mount %s", label);
    AUTO_FREE char *target = xasprintf("/data/%s", dataset->name);
    if (granted)
        plan_mount(planner->plan, label, dataset->path, target)->is_data = true;
    planner_protect(planner, label, dataset->path, true);
    return 0;
}

/* Under both of its names, since links elsewhere may lead to either. */
static int add_named_mount(const struct planner *planner, const char *named, struct error *err)
{
    AUTO_FREE char *label = xasprintf("--mount %s", named);
    AUTO_FREE char *real = place_resolve(named);
    if (planner_refuse_links(planner, named, err) < 0)
        return error_wrap(err, "--mount");
    planner_protect(planner, label, real, true);
    const char *const names[] = {named, real};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!path_within(names[i], planner->target) &&
            !plan_is_read_only(planner->plan, names[i], "/"))
            plan_mount(planner->plan, label, real, names[i])->is_data = true;
    return 0;
}

static bool seen_as_workspace(const struct planner *planner, const char *path)
{
    return planner_in_workspace(planner, path) && same(planner->workspace, planner->target);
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
        if (!seen_as_workspace(planner, path) && !plan_is_read_only(planner->plan, path, "/"))
            plan_mount(planner->plan, INSTALLATION, real, path);
        if (strings_contain(&installation->folders, path))
            planner_protect(planner, INSTALLATION, path, false);
    }
    for (size_t i = 0; i < installation->prefixes.count; i++) {
        const char *prefix = installation->prefixes.items[i];
        if (planner_refuse_links(planner, prefix, err) < 0)
            return error_wrap(err, "cannot mount " INSTALLATION);
        /* `python -m venv .` */
        if (planner->workspace && same(prefix, planner->workspace))
            planner_protect_in(planner, INSTALLATION, prefix,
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
        if (planner_refuse_links(planner, files.items[i], err) < 0)
            return -1;
        planner_protect(planner, "the policy", folder, false);
    }
    return 0;
}

/* Things that run, or that decide what runs, outside the jail. */
static int protect_controls(const struct planner *planner, struct error *err)
{
    const struct profile *profile = planner->resolved->profile;
    AUTO_STRINGS struct strings files = {0};
    profile_control_files(profile, &files);
    for (size_t i = 0; i < files.count; i++) {
        if (planner_refuse_links(planner, files.items[i], err) < 0)
            return -1;
        planner_protect(planner, "kernelhost's own files", files.items[i], false);
    }

    /* Jupyter restarts a kernel in the notebook's folder, or in whatever a link there leads to. */
    AUTO_FREE char *folder = place_absolute(profile->subfolder ?: ".", planner->workspace);
    planner_pin(planner, folder);
    for (; planner_in_workspace(planner, folder); *strrchr(folder, '/') = '\0')
        planner_protect_in(planner, "the workspace's settings", folder, TOOL_SETTINGS);
    return profile->policy ? protect_policy(planner, profile->policy, err) : 0;
}

/* Code written for hosted sandboxes expects its files in other places too. */
static void add_other_names(const struct planner *planner)
{
    static const char *const NAMES[] = {JAIL_HOME, "/workspace"};
    struct jail_plan *plan = planner->plan;
    for (size_t name = 0; name < COUNT_OF(NAMES); name++) {
        bool is_free = true;
        for (size_t i = 1; i < plan->mount_count; i++)
            is_free &= !path_within(plan->mounts[i].target, NAMES[name]) &&
                       !path_within(plan->mounts[i].target, planner->target);
        if (!is_free)
            continue;
        struct jail_mount *other =
            plan_mount(plan, "the workspace", planner->workspace, NAMES[name]);
        other->writable = true;
        other->remove_only = plan->mounts[0].remove_only;
    }
}

/* In the order in which proxy_open takes their listeners. */
static void add_ports(const struct profile *profile, struct jail_plan *plan)
{
    if (profile->allowed_hosts.count)
        *APPEND(plan->ports, plan->port_count) = (struct jail_port){
            address_of_ipv4((struct in_addr){htonl(INADDR_LOOPBACK)}), PROXY_PORT};
    struct forwards forwards;
    forwards_list(&profile->allowed_tcp, &forwards);
    for (size_t i = 0; i < forwards.count; i++) {
        const struct forward *forward = &forwards.items[i];
        *APPEND(plan->ports, plan->port_count) =
            (struct jail_port){forward->address, (uint16_t)forward->target.port};
        if (forward->needs_name)
            strings_addf(&plan->hosts, "%s %s %s.",
                         inet_ntoa((struct in_addr){forward->address.s6_addr32[3]}),
                         forward->target.host, forward->target.host);
    }
}

static void add_asset(struct jail_plan *plan, const struct asset *asset)
{
    *APPEND(plan->files, plan->file_count) = (struct jail_file){
        .path = xasprintf(GUEST_FOLDER "%s", strchr(asset->path, '/')),
        .content = asset_content(asset),
        .mode = strchr(asset->path, '.') ? 0444 : 0555,
    };
}

static bool is_setgid(const char *folder)
{
    struct stat status;
    return folder && stat(folder, &status) == 0 && status.st_mode & S_ISGID;
}

/* A template must agree with its sessions, though it has neither their workspace nor their data. */
static bool shows_team_folder(const struct planner *planner)
{
    const struct profile *profile = planner->resolved->profile;
    bool found = profile->tenant_folder;
    for (size_t i = 0; i < profile->dataset_count; i++)
        found = found || is_setgid(profile->datasets[i].path);
    for (size_t i = 0; i < planner->plan->mount_count; i++)
        found = found || is_setgid(planner->plan->mounts[i].source);
    return found;
}

static void add_guest(const struct planner *planner, bool forked)
{
    const struct resolved_profile *resolved = planner->resolved;
    struct jail_plan *plan = planner->plan;
    bool bridged = resolved->engine == ENGINE_BRIDGE, team = shows_team_folder(planner);
    for (const struct asset *asset = ASSETS; asset->path; asset++)
        if (same(asset->path, "guest/init") || same(asset->path, "guest/startup.py") ||
            same(asset->path, "guest/hints.py") || (team && same(asset->path, "guest/setgid.so")) ||
            starts_with(asset->path, bridged ? "guest/bridge" : "guest/python/"))
            add_asset(plan, asset);
    if (team) {
        plan_text_file(plan, "/etc/ld.so.preload", xstrdup(GUEST_FOLDER "/setgid.so\n"));
#ifdef __SANITIZE_ADDRESS__
        strings_add(&plan->environment, "ASAN_OPTIONS=verify_asan_link_order=0");
#endif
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
    if (pin_enforce(profile->pin, &resolved->installation, err) < 0)
        return -1;

    struct jail_mount *mount = plan_mount(plan, "the workspace", workspace, target);
    mount->writable = true;
    mount->remove_only = mounts->full;
    mount->is_workspace = !workspace || !profile->disk_spares_workspace;
    if (add_installation(&planner, err) < 0)
        return -1;
    for (size_t i = 0; i < profile->dataset_count; i++)
        if (add_dataset(&planner, &profile->datasets[i], mounts->datasets >> i & 1, err) < 0)
            return -1;
    for (size_t i = 0; i < profile->mounts.count; i++)
        if (add_named_mount(&planner, profile->mounts.items[i], err) < 0)
            return -1;
    if (mounts->snapshots && resolved->engine == ENGINE_PYTHON)
        plan_mount(plan, "the snapshots", mounts->snapshots, SNAPSHOTS_FOLDER);
    if (mounts->prepared)
        plan_mount(plan, "the prepared variables", mounts->prepared, PREPARED_FOLDER);
    if (profile->wheels)
        plan_mount(plan, "the folder of wheels", profile->wheels, WHEELS_FOLDER)->is_data = true;

    /* A private workspace is no project of the user's: nothing outside acts on its .git. */
    bool is_users = workspace && (!same(target, SERVER_WORKSPACE) || same(workspace, target));
    if (profile->user_name)
        plan->user = xstrdup(profile->user_name);
    if (is_users && profile->home_target)
        plan->home = xstrdup(profile->home_target);
    if (is_users && (protect_controls(&planner, err) < 0 || plan_home(&planner, err) < 0))
        return -1;
    if (workspace && !is_users)
        add_other_names(&planner);

    add_ports(profile, plan);
    add_guest(&planner, mounts->forked);
    environment_build(resolved, mounts, is_users, &plan->environment);
    plan->directory = place_absolute(profile->subfolder ?: ".", target);
    plan->quota = mounts->quota;
    return 0;
}
