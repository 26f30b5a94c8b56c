#include "kernelhost/receipts/receipt.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/version.h"
#include "kernelhost/receipts/dataset.h"
#include "kernelhost/receipts/steps.h"
#include "sandbox/workspace.h"

#define MAX_FILES 10000
#define MAX_FILE_BYTES (8 * GIB) /* in all; a file past this is listed without a digest */

json_t *receipt_datasets(const struct signing_key *signing_key, const struct profile *profile,
                         uint64_t datasets, struct error *err)
{
    AUTO_JSON json_t *list = json_array();
    for (size_t i = 0; i < profile->dataset_count; i++) {
        const struct dataset *dataset = &profile->datasets[i];
        struct digest digest;
        if (!(datasets >> i & 1))
            continue;
        if (dataset_digest(dataset->path, signing_key_cache(signing_key), &digest, err) < 0) {
            error_prefix(err, "cannot take the digest of dataset \"%s\"", dataset->name);
            return NULL;
        }
        json_array_append_new(list,
                              json_pack("{ss so ss}", "name", dataset->name, "path",
                                        tree_text(bytes_of(dataset->path)), "digest", digest.text));
    }
    return TAKE(list);
}

static void set_text(json_t *controls, const char *key, const char *text)
{
    if (text)
        json_object_set_new(controls, key, tree_text(bytes_of(text)));
}

static void set_limit(json_t *controls, const char *key, double limit)
{
    AUTO_FREE char *text = xasprintf("%.15g", limit);
    set_text(controls, key, limit > 0 ? text : "none");
}

/* Each item is cut at the first of `ends`. */
static void set_list(json_t *controls, const char *key, const struct strings *list,
                     const char *ends)
{
    json_t *items = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(
            items, tree_text((struct bytes){list->items[i], strcspn(list->items[i], ends)}));
    json_object_set_new(controls, key, items);
}

/* Spelled as a profile in the configuration file is, which is how a rerun reads them. */
static json_t *describe_controls(const struct profile *profile)
{
    json_t *controls = json_pack("{sb}", "rescue", profile->rescue);
    set_text(controls, "kernel", profile->kernel);
    set_limit(controls, "memory", (double)profile->quota.memory);
    set_limit(controls, "cpus", profile->quota.cpus);
    set_limit(controls, "pids", (double)profile->quota.pids);
    set_limit(controls, "disk", (double)profile->quota.disk);
    set_limit(controls, "max-output", (double)profile->max_output);
    set_limit(controls, "timeout", profile->timeout);
    set_limit(controls, "idle-timeout", profile->idle_timeout);
    set_limit(controls, "lifetime", profile->lifetime);
    set_limit(controls, "max-failures", (double)profile->max_failures);
    set_list(controls, "env", &profile->env, "");
    set_list(controls, "secret", &profile->secrets, "=");
    set_list(controls, "allow-host", &profile->allowed_hosts, "");
    set_list(controls, "deny-import", &profile->denied_imports, "");
    set_list(controls, "export", &profile->exports, "");
    set_text(controls, "wheels", profile->wheels);
    set_text(controls, "policy", profile->policy);
    set_text(controls, "pin", profile->pin);
    if (profile->seeded)
        json_object_set_new(controls, "seed", json_integer((json_int_t)profile->seed));
    return controls;
}

struct listing {
    const struct receipt_subject *subject;
    const json_t *written;
    json_t *files;
    uint64_t bytes_left;
    json_int_t cut;
};

/* Hidden folders are tools' own, and datasets and the environment have digests of their own. */
static bool is_left_out(const struct receipt_subject *subject, const char *path)
{
    if (*path == '.' || strstr(path, "/.") || strstr(path, "__pycache__/") ||
        strstr(path, "/site-packages/"))
        return true;
    if (!subject->workspace_path)
        return false;
    AUTO_FREE char *whole = xasprintf("%s/%s", subject->workspace_path, path);
    for (size_t i = 0; i < subject->profile->dataset_count; i++)
        if (path_within(whole, subject->profile->datasets[i].path) &&
            path_within(subject->profile->datasets[i].path, subject->workspace_path))
            return true;
    return false;
}

static bool list_file(void *context, const char *path, const struct stat *status)
{
    struct listing *listing = context;
    const struct receipt_subject *subject = listing->subject;
    if (!S_ISREG(status->st_mode) || is_left_out(subject, path))
        return true;
    if (json_object_size(listing->files) == MAX_FILES) {
        listing->cut++;
        return true;
    }
    struct error unreadable;
    struct digest digest;
    bool fits = (uint64_t)status->st_size <= listing->bytes_left;
    AUTO_CLOSE int fd = fits ? workspace_open(subject->workspace, path, O_RDONLY, &unreadable) : -1;
    bool known = fd >= 0 && digest_of_file(fd, &digest) == 0;
    listing->bytes_left -= fits ? (uint64_t)status->st_size : 0;
    double changed = (double)status->st_ctim.tv_sec + (double)status->st_ctim.tv_nsec / 1e9;
    bool written = json_object_get(listing->written, path) ||
                   (subject->started > 0 && changed >= subject->started);
    AUTO_JSON json_t *name = tree_text(bytes_of(path));
    json_object_set_new(listing->files, json_string_value(name),
                        json_pack("{sI ss? sb}", "size", (json_int_t)status->st_size, "digest",
                                  known ? digest.text : NULL, "written", written));
    return true;
}

int receipt_write(const struct signing_key *signing_key, const struct receipt_subject *subject,
                  struct buffer *out, struct error *err)
{
    AUTO_JSON json_t *receipt = json_pack("{ss ss}", "kernelhost", KERNELHOST_VERSION, "issued",
                                          timestamp_of(clock_wall()).text);
    set_text(receipt, "tenant", subject->tenant);
    set_text(receipt, "session", subject->session);
    set_text(receipt, "profile", subject->profile->name);
    set_text(receipt, "workspace", subject->workspace_path);
    json_object_set_new(receipt, "controls", describe_controls(subject->profile));
    json_object_set_new(receipt, "datasets", json_deep_copy(subject->datasets));

    AUTO_JSON json_t *history = history_read(subject->journal, err);
    if (!history)
        return -1;
    json_object_update_missing(receipt, history);
    json_object_del(receipt, "written");
    struct listing listing = {subject, json_object_get(history, "written"), json_object(),
                              MAX_FILE_BYTES};
    json_object_set_new(receipt, "files", listing.files);
    if (subject->workspace >= 0 && workspace_walk(subject->workspace, list_file, &listing, err) < 0)
        return -1;
    json_object_set_new(receipt, "files_cut", json_integer(listing.cut));
    json_object_set_new(receipt, "environment", json_deep_copy(subject->inventory));
    return receipt_sign(signing_key, receipt, out, err);
}
