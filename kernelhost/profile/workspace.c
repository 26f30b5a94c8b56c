#include "kernelhost/profile/workspace.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/file.h"
#include "kernelhost/profile/user_folders.h"
#include "sandbox/jail.h"

static const char *const PROJECT_MARKS[] = {
    ".git", ".hg", ".jj", ".svn", "pyproject.toml", "setup.py", "pixi.toml", ".here", "*.Rproj",
};

/* The path of what kernelhost keeps of one kind for `folder`: the same each time. */
char *workspace_kept_folder(const char *kind, const char *folder)
{
    AUTO_FREE char *data = place_data();
    struct digest digest = digest_of(bytes_of(folder));
    return xasprintf("%s/%s/%.64s-%.12s", data, kind,
                     same(folder, "/") ? "root" : path_name(folder), digest_hex(&digest));
}

static bool is_marked(const char *folder)
{
    AUTO_STRINGS struct strings marks = {0};
    for (size_t i = 0; !marks.count && i < COUNT_OF(PROJECT_MARKS); i++)
        paths_matching(folder, PROJECT_MARKS[i], &marks);
    return marks.count;
}

/* Anyone could have left a mark in a folder such as /tmp. */
static bool may_be_project(const char *folder)
{
    struct stat status;
    return !place_private_within(folder) && stat(folder, &status) == 0 &&
           (status.st_mode & (S_IWOTH | S_ISVTX)) != (S_IWOTH | S_ISVTX);
}

/*
 * A cell can remove its project's mark, and the next search would then go on to a wider one. So
 * each root is recorded, out of any cell's reach, and no later search passes it.
 */
static int find_project(const char *start, struct workspace_choice *choice, struct error *err)
{
    AUTO_FREE char *folder = xstrdup(start);
    while (may_be_project(folder)) {
        AUTO_FREE char *record = workspace_kept_folder("projects", folder);
        if (is_marked(folder)) {
            if (file_make_folders(AT_FDCWD, record, 0700, err) < 0)
                return error_wrap(err, "--project auto needs a place for its records");
            choice->workspace = TAKE(folder);
            break;
        }
        if (file_exists(AT_FDCWD, record)) {
            choice->notice = xasprintf("%s has lost the .git or like file that made it a project, "
                                       "so this session has only the notebook's folder. Put that "
                                       "back; or to look further up, remove %s.",
                                       folder, record);
            break;
        }
        char *parent = path_parent(folder);
        free(folder);
        folder = parent;
    }
    return 0;
}

static void stand_in(const char *folder, const char *exposed, struct workspace_choice *choice)
{
    AUTO_FREE char *path = workspace_kept_folder("workspaces", folder);
    struct error ignored;
    if (file_make_folders(AT_FDCWD, path, 0700, &ignored) == 0)
        choice->workspace = realpath(path, NULL);
    choice->notice = xasprintf("Working in %s would expose %s, so this session has a private "
                               "workspace%s%s. To work beside the notebook, move it to a folder of "
                               "its own; or name one with --workspace.",
                               folder, exposed, choice->workspace ? ", " : " that ends with it",
                               choice->workspace ?: "");
}

static int choose_workspace(struct profile *profile, const char *notebooks,
                            struct workspace_choice *choice, struct error *err)
{
    AUTO_FREE char *folder = realpath(notebooks, NULL);
    if (!folder)
        return error_system(err, "cannot use %s as the workspace", notebooks);
    if (profile->project && !same(profile->project, AUTOMATIC))
        choice->workspace = xstrdup(profile->project);
    else if (profile->project && find_project(folder, choice, err) < 0)
        return -1;

    const char *exposed;
    if (!choice->workspace && (exposed = place_private_within(folder)))
        stand_in(folder, exposed, choice);
    else if (!choice->workspace)
        choice->workspace = TAKE(folder);
    else if (!path_within(folder, choice->workspace))
        choice->notice = xasprintf("The notebook's folder is outside this kernel's --project, so "
                                   "the kernel starts in %s.",
                                   choice->workspace);
    else if (!same(folder, choice->workspace))
        profile->subfolder = xstrdup(folder + strlen(choice->workspace) + 1);
    return 0;
}

/*
 * With the user's own path for its home, a jail finds ~/project and a --mount of ~/data where a
 * notebook expects them. It shows nothing of the real home but its name.
 */
static char *home_target(const char *workspace)
{
    AUTO_FREE char *spelled = place_home();
    AUTO_FREE char *home = place_resolve(spelled);
    bool usable = !strpbrk(home, ":\n") && !place_is_jails_own(home) &&
                  !(workspace && path_within(home, workspace));
    return usable ? TAKE(home) : xstrdup(JAIL_HOME);
}

static int settle_home(struct profile *profile, const char *workspace, struct error *err)
{
    if (profile->project || profile->home || profile->my_settings || profile->mounts.count)
        profile->home_target = home_target(workspace);

    /* A database client logs in under this name unless it is given another. */
    const struct passwd *account =
        profile->home_target || profile->allowed_tcp.count ? getpwuid(geteuid()) : NULL;
    if (account)
        profile->user_name = xstrdup(account->pw_name);
    if (profile->home && same(profile->home, AUTOMATIC)) {
        free(profile->home);
        profile->home = workspace ? workspace_kept_folder("homes", workspace) : NULL;
    }
    if (profile->home && file_make_folders(AT_FDCWD, profile->home, 0700, err) < 0)
        return error_wrap(err, "--home");
    return 0;
}

int place_workspace(struct profile *profile, const char *folder, struct workspace_choice *choice,
                    struct error *err)
{
    *choice = (struct workspace_choice){0};
    if (profile->workspace)
        choice->workspace = xstrdup(profile->workspace);
    else if (choose_workspace(profile, folder, choice, err) < 0)
        return -1;
    return settle_home(profile, choice->workspace, err);
}
