#include "kernelhost/state/directory.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "kernelhost/profile/user_folders.h"
#include "sandbox/privilege.h"
#include "sandbox/workspace.h"

#define VERSION_FILE "version"
#define TEMPORARY_MARK "temporary"
#define TOKENS_FOLDER "tokens"
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* The account can write here and the caller may be root, so no link is followed. */
static int open_part(const struct state *state, const char *name, int flags)
{
    return openat(state->root, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
}

static int hand_over(int fd)
{
    struct account account = privilege_account();
    return geteuid() == account.uid ? 0 : fchown(fd, account.uid, account.gid);
}

/* A volume's setgid bit would pass down to workspaces, where no cell may copy it. */
static int make_folder(const struct state *state, const char *name)
{
    if (mkdirat(state->root, name, 0700) < 0)
        return -1;
    AUTO_CLOSE int fd = open_part(state, name, OPEN_FOLDER);
    return fd < 0 || fchmod(fd, 0700) < 0 ? -1 : hand_over(fd);
}

static int set_up(const struct state *state, bool is_default, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    if (file_list(state->root, ".", &names, err) < 0)
        return -1;
    /* Root gives the folder away, which must not happen to one that was named by mistake. */
    if (geteuid() == 0 && !is_default &&
        names.count > (size_t)strings_contain(&names, "lost+found"))
        return error_usage(err, "it holds other files; give --state a new or empty folder");
    AUTO_CLOSE int version = open_part(state, VERSION_FILE, O_WRONLY | O_CREAT | O_EXCL);
    if (version < 0 || make_folder(state, TOKENS_FOLDER) < 0 ||
        make_folder(state, STATE_SESSIONS) < 0 ||
        file_write_fd(version, BYTES(STATE_VERSION)) < 0 || fsync(version) < 0 ||
        hand_over(version) < 0 || hand_over(state->root) < 0)
        return error_system(err, "cannot set it up");
    return 0;
}

static int open_parts(struct state *state, struct error *err)
{
    struct stat status;
    if (fstat(state->root, &status) == 0 && status.st_uid != privilege_account().uid)
        return error_usage(err,
                           "it belongs to a server that another user started (uid %u); "
                           "run this as that user, or give --state another folder",
                           status.st_uid);
    AUTO_BUFFER struct buffer version = {0};
    state->version = open_part(state, VERSION_FILE, O_RDWR);
    if (state->version < 0 || file_read_fd(state->version, KIB, &version) < 0)
        return error_system(err, "cannot read its version");
    if (!bytes_is(buffer_view(&version), STATE_VERSION))
        return error_usage(err, "another version of kernelhost wrote it; "
                                "run that version, or give --state another folder");
    state->tokens = open_part(state, TOKENS_FOLDER, OPEN_FOLDER);
    state->sessions = open_part(state, STATE_SESSIONS, OPEN_FOLDER);
    if (state->tokens < 0 || state->sessions < 0)
        return error_system(err, "cannot open its folders");
    return 0;
}

static int open_root(struct state *state, const char *path, bool create, struct error *err)
{
    if (create && file_make_folders(AT_FDCWD, path, 0700, err) < 0)
        return -1;
    state->root = open(path, OPEN_FOLDER);
    if (state->root < 0 && errno != ENOENT)
        return error_system(err, "cannot open it");
    /* A server and `token create` may both be the first to come. */
    flock(state->root, LOCK_EX);
    if (!file_exists(state->root, VERSION_FILE)) {
        if (!create)
            return error_usage(err, "no server has used it; give --state the server's own folder");
        AUTO_FREE char *usual = place_state();
        if (set_up(state, same(path, usual), err) < 0)
            return -1;
    }
    flock(state->root, LOCK_UN);
    state->path = realpath(path, NULL);
    return state->path ? open_parts(state, err) : error_system(err, "cannot resolve it");
}

struct state *state_open(const char *path, bool create, struct error *err)
{
    AUTO_FREE char *chosen = path ? xstrdup(path) : place_state();
    struct state *state = xmalloc(sizeof *state);
    *state = (struct state){NULL, -1, -1, -1, -1};
    if (open_root(state, chosen, create, err) < 0) {
        error_wrap(err, "cannot use the state directory %s", chosen);
        error_as(err, ERROR_USAGE);
        state_close(&state);
    }
    return state;
}

struct state *state_open_temporary(struct error *err)
{
    const char *scratch = getenv("TMPDIR");
    AUTO_FREE char *path =
        xasprintf("%s/" STATE_TEMPORARY_PREFIX "XXXXXX", scratch && *scratch ? scratch : "/tmp");
    if (!mkdtemp(path)) {
        error_system(err, "cannot create %s", path);
        return NULL;
    }
    return state_open(path, true, err);
}

struct state *state_enter(const char *path, bool create, struct error *err)
{
    struct state *state = state_open(path, create, err);
    if (state && privilege_drop(privilege_account(), err) < 0)
        state_close(&state);
    return state;
}

void state_close(struct state **variable)
{
    AUTO_FREE struct state *state = TAKE(*variable);
    if (!state)
        return;
    close_fd(&state->root);
    close_fd(&state->tokens);
    close_fd(&state->sessions);
    close_fd(&state->version);
    free(state->path);
}

int state_lock(struct state *state, struct error *err)
{
    struct flock lock = {.l_type = F_WRLCK};
    if (fcntl(state->version, F_SETLK, &lock) == 0)
        return 0;
    if ((errno != EAGAIN && errno != EACCES) || fcntl(state->version, F_GETLK, &lock) < 0)
        return error_system(err, "cannot lock the state directory %s", state->path);
    return error_usage(err,
                       "another server (process %d) is using the state directory %s; "
                       "stop it, or give --state another folder",
                       lock.l_pid, state->path);
}

void state_remove(const struct state *state)
{
    AUTO_STRINGS struct strings names = {0};
    struct error err;
    file_list(state->root, ".", &names, &err);
    for (size_t i = 0; i < names.count; i++)
        workspace_remove(state->root, names.items[i], &err);
    if (rmdir(state->path) < 0)
        log_warning(NULL, "cannot remove %s: %s", state->path, strerror(errno));
}

static void remove_if_abandoned(const char *parent, const char *name)
{
    AUTO_STATE struct state *state = xmalloc(sizeof *state);
    *state = (struct state){xasprintf("%s/%s", parent, name), -1, -1, -1, -1};
    state->root = open(state->path, OPEN_FOLDER | O_NOFOLLOW);
    struct error spared;
    if (state->root >= 0 && file_exists(state->root, TEMPORARY_MARK) &&
        open_parts(state, &spared) == 0 && state_lock(state, &spared) == 0)
        state_remove(state);
}

void state_mark_and_sweep(const struct state *state)
{
    AUTO_FREE char *parent = path_parent(state->path);
    AUTO_STRINGS struct strings names = {0};
    struct error ignored;
    mknodat(state->root, TEMPORARY_MARK, S_IFREG | 0600, 0);
    file_list(AT_FDCWD, parent, &names, &ignored);

    /* A process's own lock would not stop it. */
    for (size_t i = 0; i < names.count; i++)
        if (starts_with(names.items[i], STATE_TEMPORARY_PREFIX) &&
            !same(names.items[i], path_name(state->path)))
            remove_if_abandoned(parent, names.items[i]);
}
