#include "kernelhost/receipts/rerun.h"

#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/log.h"
#include "kernelhost/privileged/single_session.h"
#include "kernelhost/profile/installation/packages.h"
#include "kernelhost/profile/option.h"
#include "kernelhost/receipts/dataset.h"
#include "kernelhost/receipts/replay.h"
#include "kernelhost/receipts/steps.h"
#include "sandbox/temporary.h"
#include "sandbox/workspace.h"

#define MAX_SCRIPT (16 * MIB)
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static int load_profile(const struct rerun *rerun, struct profile *profile, struct error *err)
{
    /*
     * The receipt already says which cells were let through. A rerun compares packages itself, and
     * writes nowhere that lasts.
     */
    static const char *const UNUSED_CONTROLS[] = {
        "policy",       "deny-import", "max-failures", "export",        "pin",
        "idle-timeout", "lifetime",    "home",         "tenant-folder", "prepare"};
    if (!json_is_object(json_object_get(rerun->receipt, "environment")))
        return error_set(err, "the receipt names no packages, so it cannot be rerun");
    options_set_defaults(profile, USE_PERSONAL);
    if (options_apply(profile, USE_PERSONAL, rerun->overrides, NULL, err) < 0)
        return -1;
    AUTO_JSON json_t *options = json_deep_copy(json_object_get(rerun->receipt, "controls"));
    for (size_t i = 0; i < COUNT_OF(UNUSED_CONTROLS); i++)
        json_object_del(options, UNUSED_CONTROLS[i]);
    const json_t *environment = json_object_get(rerun->receipt, "environment");
    if (profile->python || profile->kernel)
        json_object_del(options, "kernel");
    else if (!json_object_get(options, "kernel"))
        json_object_set(options, "python",
                        json_object_get(json_object_get(environment, "interpreter"), "path"));

    json_t *datasets = json_object(), *dataset;
    json_object_set_new(options, "dataset", datasets);
    size_t index;
    json_array_foreach (json_object_get(rerun->receipt, "datasets"), index, dataset) {
        const char *name = tree_string(dataset, "name", "");
        if (!profile_dataset(profile, name))
            json_object_set(datasets, name, json_object_get(dataset, "path"));
    }
    if (options_apply(profile, USE_PERSONAL, options, NULL, err) < 0)
        return error_as(err, ERROR_FAILED);

    const char *subfolder = tree_string(rerun->receipt, "subfolder", NULL);
    profile->subfolder = subfolder ? xstrdup(subfolder) : NULL;
    strings_free(&profile->locale);
    json_t *variable;
    json_array_foreach (json_object_get(rerun->receipt, "locale"), index, variable)
        if (json_is_string(variable))
            strings_add(&profile->locale, json_string_value(variable));
    return 0;
}

static int compare_packages(const json_t *receipt, const struct resolved_profile *resolved,
                            struct error *err)
{
    AUTO_JSON json_t *now = inventory_of(&resolved->installation, err);
    AUTO_STRINGS struct strings changes = {0};
    if (!now)
        return -1;
    inventory_compare(json_object_get(receipt, "environment"), now, &changes);
    if (changes.count > 1)
        return error_set(err, "the environment differs: %s, among %zu changes", changes.items[0],
                         changes.count);
    return changes.count ? error_set(err, "the environment differs: %s", changes.items[0]) : 0;
}

static int compare_datasets(const json_t *receipt, const struct profile *profile, struct error *err)
{
    size_t index;
    json_t *recorded;
    json_array_foreach (json_object_get(receipt, "datasets"), index, recorded) {
        const struct dataset *dataset = profile_dataset(profile, tree_string(recorded, "name", ""));
        struct dataset_state now;
        if (!tree_string(recorded, "digest", NULL))
            continue;
        if (dataset_examine(dataset->path, -1, NULL, &now, err) < 0)
            return -1;
        if (!same(now.digest.text, tree_string(recorded, "digest", "")))
            return error_set(err, "dataset \"%s\" differs: %s has changed", dataset->name,
                             dataset->path);
    }
    return 0;
}

/* Only a file that is as the receipt says is copied, so a rerun is never given anything else. */
static int copy_input(int from, int to, const char *path, const json_t *file, struct error *err)
{
    AUTO_CLOSE int source = workspace_open(from, path, O_RDONLY, err);
    struct digest digest;
    if (source < 0 || digest_of_file(source, &digest) < 0 ||
        !same(digest.text, tree_string(file, "digest", ""))) {
        log_warning(NULL, "the input file %s is missing or has changed, so it is left out", path);
        return 0;
    }
    AUTO_CLOSE int copy = workspace_open(to, path, O_WRONLY | O_CREAT | O_EXCL, err);
    if (copy < 0)
        return -1;
    ssize_t sent;
    for (off_t offset = 0; (sent = sendfile(copy, source, &offset, GIB)) > 0;)
        continue;
    return sent < 0 ? error_system(err, "cannot copy %s", path) : 0;
}

static int copy_inputs(const struct rerun *rerun, const char *workspace, struct error *err)
{
    const char *folder =
        rerun->inputs ? rerun->inputs : tree_string(rerun->receipt, "workspace", "");
    AUTO_CLOSE int to = open(workspace, OPEN_FOLDER);
    AUTO_CLOSE int from = open(folder, OPEN_FOLDER);
    if (from < 0 && rerun->inputs)
        return error_usage(err, "--inputs: %s is not a folder that can be read", folder);
    const char *path;
    json_t *file;
    json_object_foreach (json_object_get(rerun->receipt, "files"), path, file) {
        if (json_is_true(json_object_get(file, "written")))
            continue;
        if (from < 0) {
            log_warning(NULL,
                        "the session had input files, such as %s; name a folder that holds "
                        "them with --inputs",
                        path);
            break;
        }
        if (copy_input(from, to, path, file, err) < 0)
            return -1;
    }
    return 0;
}

/* The operator's script as it is now, as a cell of which only the status is compared. */
static json_t *preparing_cell(const json_t *receipt, struct error *err)
{
    const char *path = tree_string(json_object_get(receipt, "controls"), "prepare", "");
    AUTO_BUFFER struct buffer script = {0};
    if (file_read(AT_FDCWD, path, MAX_SCRIPT, &script, err) < 0 ||
        encoding_to_utf8(&script, NULL, err) < 0)
        return NULL;
    return json_pack("{ss so ss sn sb sb}", "step", "cell", "code", tree_text(buffer_view(&script)),
                     "status", "ok", "outputs", "silent", true, "prepared", true);
}

static json_t *steps_to_follow(const json_t *receipt, struct error *err)
{
    AUTO_JSON json_t *steps = json_array();
    size_t index;
    json_t *step;
    json_array_foreach (json_object_get(receipt, "steps"), index, step) {
        const char *prepared = tree_string(step, "prepared", NULL);
        if (json_is_true(json_object_get(step, "stale"))) {
            error_set(err,
                      "at step %zu the session came back from a crash with an earlier cell's "
                      "variables, which a rerun cannot follow",
                      index + 1);
            return NULL;
        }
        if (json_array_append_new(steps,
                                  prepared ? preparing_cell(receipt, err) : json_incref(step)) < 0)
            return NULL;
    }
    return TAKE(steps);
}

static int compare_cells(const json_t *receipt, const struct resolved_profile *resolved,
                         const char *workspace, const char *snapshots, struct error *err)
{
    AUTO_JSON json_t *steps = steps_to_follow(receipt, err);
    if (!steps)
        return -1;
    AUTO_CLOSE int journal = memfd_create("journal", MFD_CLOEXEC);
    if (journal < 0)
        return error_system(err, "cannot make a journal");
    const struct session_setup setup = {
        .resolved = resolved, .workspace = workspace, .journal = journal, .snapshots = snapshots};
    struct session session;
    if (session_start(&setup, &session, err) < 0)
        return -1;
    int replayed = replay_steps(session.socket, steps, err);
    close_fd(&session.socket);
    session_wait(&session);
    AUTO_JSON json_t *history =
        replayed == 0 ? steps_read((struct lineage){journal, -1}, NULL, err) : NULL;
    return history ? replay_compare(
                         steps, json_object_get(json_object_get(history, "stated"), "steps"), err)
                   : -1;
}

/* The workspace is a folder within, so that a cell cannot open it up to other users. */
static int rerun_beneath(const struct rerun *rerun, const struct resolved_profile *resolved,
                         const char *parent, struct error *err)
{
    AUTO_FREE char *workspace = xasprintf("%s/workspace", parent);
    const char *subfolder = resolved->profile->subfolder;
    AUTO_FREE char *start = xasprintf("%s/%s", workspace, subfolder ? subfolder : ".");
    AUTO_FREE char *snapshots = xasprintf("%s/snapshots", parent);
    if (file_make_folders(AT_FDCWD, start, 0700, err) < 0 ||
        file_make_folders(AT_FDCWD, snapshots, 0700, err) < 0 ||
        copy_inputs(rerun, workspace, err) < 0)
        return -1;
    return compare_cells(rerun->receipt, resolved, workspace, snapshots, err);
}

int rerun_check(const struct rerun *rerun, struct error *err)
{
    AUTO_PROFILE struct profile profile = {0};
    if (load_profile(rerun, &profile, err) < 0)
        return -1;
    AUTO(resolved_profile_free) struct resolved_profile *resolved = profile_resolve(&profile, err);
    if (!resolved || compare_packages(rerun->receipt, resolved, err) < 0 ||
        compare_datasets(rerun->receipt, &profile, err) < 0)
        return -1;

    AUTO_TEMPORARY struct temporary parent = {0};
    if (temporary_make(&parent, "rerun", "/var/tmp", err) < 0)
        return -1;
    return rerun_beneath(rerun, resolved, parent.path, err);
}
