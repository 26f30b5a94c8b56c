#include "kernelhost/profile/plan/home.h"

#include <strings.h>
#include <sys/stat.h>

#include "base/encoding.h"
#include "base/file.h"
#include "kernelhost/profile/policy_files.h"
#include "kernelhost/profile/user_folders.h"

#define SETTINGS "your settings"
#define MAX_GIT_CONFIG MIB
#define MAX_HOPS 16

/* Files alone, since the folders that hold them also hold history, keys and tokens. */
static const struct setting_files {
    const char *variable; /* names the folder on the host, if it is set */
    const char *folder;   /* beneath home, here and in the jail */
    const char *patterns[5];
} SETTING_FILES[] = {
    {"IPYTHONDIR",
     ".ipython",
     {"profile_default/ipython_config.py", "profile_default/ipython_kernel_config.py",
      "profile_default/startup/*.py", "profile_default/startup/*.ipy"}},
    {"MPLCONFIGDIR", ".config/matplotlib", {"matplotlibrc", "stylelib/*.mplstyle"}},
};

static const char *home_of(const struct planner *planner)
{
    return planner->plan->home ?: JAIL_HOME;
}

/*
 * The real path of a regular file, or NULL. People link their settings into a repository, and where
 * that is the workspace, a cell could have put a link of its own in the file's place.
 */
static char *find_setting(const struct planner *planner, const char *start)
{
    AUTO_FREE char *path = xstrdup(start);
    for (int hops = 0; hops < MAX_HOPS; hops++) {
        AUTO_FREE char *parent = path_parent(path);
        AUTO_FREE char *holder = place_resolve(parent);
        char *next = place_link_target(path);
        struct stat status;
        if (!next)
            return stat(path, &status) == 0 && S_ISREG(status.st_mode)
                       ? place_absolute(path_name(path), holder)
                       : NULL;
        free(path);
        path = next;
        if (planner_in_workspace(planner, holder))
            break;
    }
    return NULL;
}

static char *on_host(const char *beneath_home)
{
    const char *config = getenv("XDG_CONFIG_HOME");
    if (config && *config == '/' && starts_with(beneath_home, ".config/"))
        return place_absolute(beneath_home + strlen(".config/"), config);
    AUTO_FREE char *home = place_home();
    return place_absolute(beneath_home, home);
}

static void add_settings(const struct planner *planner, const struct setting_files *files)
{
    const char *chosen = getenv(files->variable);
    AUTO_FREE char *folder =
        chosen && *chosen ? place_absolute(chosen, "/") : on_host(files->folder);
    AUTO_STRINGS struct strings paths = {0};
    for (const char *const *pattern = files->patterns; *pattern; pattern++)
        paths_matching(folder, *pattern, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        AUTO_FREE char *real = find_setting(planner, paths.items[i]);
        if (!real)
            continue;
        AUTO_FREE char *target =
            xasprintf("%s/%s%s", home_of(planner), files->folder, paths.items[i] + strlen(folder));
        planner_protect(planner, SETTINGS, real, false);
        plan_mount(planner->plan, SETTINGS, real, target);
    }
}

static bool is_word(struct bytes text, const char *word)
{
    text = bytes_trim(text);
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

/* The name and the address alone: the rest of git's configuration may hold credentials. */
static void add_git_identity(const struct planner *planner)
{
    static const char *const FILES[] = {".config/git/config", ".gitconfig"};
    struct buffer identity = {0};
    buffer_add_text(&identity, "[user]\n");
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        AUTO_FREE char *path = on_host(FILES[i]);
        AUTO_FREE char *real = find_setting(planner, path);
        AUTO_BUFFER struct buffer text = {0};
        struct error ignored;
        if (!real || file_read(AT_FDCWD, real, MAX_GIT_CONFIG, &text, &ignored) < 0 ||
            encoding_to_utf8(&text, NULL, &ignored) < 0)
            continue;
        bool in_user = false;
        for (struct bytes rest = buffer_view(&text), line, part; bytes_split(&rest, '\n', &line);) {
            line = bytes_trim(line);
            if (bytes_start_with(line, "[") && bytes_split(&line, ']', &part))
                in_user = is_word(part, "[user");
            if (in_user && bytes_split(&line, '=', &part) &&
                (is_word(part, "name") || is_word(part, "email")))
                buffer_printf(&identity, "%.*s=%.*s\n", BYTES_ARG(part), BYTES_ARG(line));
        }
    }
    plan_text_file(planner->plan, JAIL_GIT_CONFIG, buffer_take(&identity));
}

/* Through a home that held them, a cell could write what the rest of the plan keeps read-only. */
static int refuse_overlap(const struct planner *planner, const char *home, struct error *err)
{
    const struct profile *profile = planner->resolved->profile;
    AUTO_STRINGS struct strings paths = {0};
    strings_extend(&paths, &profile->mounts);
    for (size_t i = 0; i < planner->plan->mount_count; i++)
        if (planner->plan->mounts[i].source)
            strings_add(&paths, planner->plan->mounts[i].source);
    profile_control_files(profile, &paths);
    if (profile->policy)
        shell_files(profile->policy, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        AUTO_FREE char *real = place_resolve(paths.items[i]);
        if (path_within(real, home) || path_within(paths.items[i], profile->home))
            return error_usage(err, "--home %s holds %s; give the kernel a home of its own",
                               profile->home, paths.items[i]);
    }
    return 0;
}

static int add_lasting_home(const struct planner *planner, const char *named, struct error *err)
{
    AUTO_FREE char *home = place_resolve(named);
    if (planner_refuse_links(planner, named, err) < 0 || refuse_overlap(planner, home, err) < 0)
        return -1;
    planner_pin(planner, home);
    struct jail_mount *mount = plan_mount(planner->plan, "the home folder", home, home_of(planner));
    mount->writable = mount->is_home = true;
    return 0;
}

static void watch(const struct planner *planner, const char *folder)
{
    struct jail_plan *plan = planner->plan;
    const char *lasting = planner->resolved->profile->home, *home = home_of(planner);
    if (path_within(folder, planner->target) || plan_is_read_only(plan, folder, "/"))
        return;
    bool above = path_within(planner->target, folder) && !same(folder, home);
    const char *remedy = above                       ? ", or show the whole project with --project"
                         : path_within(folder, home) ? ", or keep a home folder with --home"
                                                     : "";
    char *note =
        lasting && path_within(folder, home)
            ? xasprintf("in this kernel's own home folder, which outside the jail is %s.", lasting)
            : xasprintf("outside the workspace, where files are erased when the kernel "
                        "ends. Save in %s%s.",
                        planner->target, remedy);
    *APPEND(plan->watches, plan->watch_count) = (struct jail_watch){xstrdup(folder), note};
}

/* Where a user's save succeeds and is not where they think: home, /tmp, and the workspace's "..".
 */
static void watch_saves(const struct planner *planner)
{
    const char *home = home_of(planner);
    watch(planner, home);
    watch(planner, "/tmp");
    AUTO_FREE char *folder = xstrdup(planner->target);
    for (char *slash; (slash = strrchr(folder, '/')) > folder;) {
        *slash = '\0';
        bool is_scratch = starts_with(folder, "/tmp/") || starts_with(folder, JAIL_TMPDIR "/");
        if (!same(folder, home) && (is_scratch || path_within(folder, home)))
            watch(planner, folder);
    }
}

int plan_home(const struct planner *planner, struct error *err)
{
    const struct profile *profile = planner->resolved->profile;
    if (profile->my_settings) {
        for (size_t i = 0; i < COUNT_OF(SETTING_FILES); i++)
            add_settings(planner, &SETTING_FILES[i]);
        add_git_identity(planner);
    }
    if (profile->home && add_lasting_home(planner, profile->home, err) < 0)
        return -1;
    watch_saves(planner);
    return 0;
}
