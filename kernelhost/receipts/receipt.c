#include "kernelhost/receipts/receipt.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/version.h"
#include "kernelhost/profile/installation/packages.h"
#include "kernelhost/receipts/controls.h"
#include "kernelhost/receipts/dataset.h"
#include "kernelhost/receipts/file_time.h"
#include "kernelhost/receipts/steps.h"
#include "sandbox/workspace.h"

#define MAX_CHANGES_NAMED 10
#define MAX_FILES 10000
#define MAX_FILE_BYTES (8 * GIB) /* in all; a file past this is listed without a digest */

static void set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, tree_text(bytes_of(text)));
}

static bool is_abandoned(const struct receipt_subject *subject)
{
    return subject->abandoned && *subject->abandoned;
}

/* A digest is taken now, so it stands for what the cells read only if nothing has changed since. */
static int add_datasets(json_t *receipt, const struct receipt_subject *subject, int cache,
                        double began, struct error *err)
{
    json_t *list = json_array();
    json_object_set_new(receipt, "datasets", list);
    for (size_t i = 0; i < subject->profile->dataset_count; i++) {
        const struct dataset *dataset = &subject->profile->datasets[i];
        struct dataset_state state;
        if (!(subject->datasets >> i & 1))
            continue;
        if (dataset_examine(dataset->path, cache, subject->abandoned, &state, err) < 0)
            return error_wrap(err, "cannot take the digest of dataset \"%s\"", dataset->name);
        bool known = state.changed <= began;
        if (!known)
            steps_add_gap(receipt, "dataset \"%s\" has changed since the first cell began",
                          dataset->name);
        json_array_append_new(list, json_pack("{ss so ss?}", "name", dataset->name, "path",
                                              tree_text(bytes_of(dataset->path)), "digest",
                                              known ? state.digest.text : NULL));
    }
    return 0;
}

static void setting_free(struct setting *setting)
{
    json_decref(setting->inventory);
    json_decref(setting->controls);
}

static void note_changes(json_t *receipt, const struct setting *first, const struct setting *last)
{
    AUTO_STRINGS struct strings changes = {0};
    if (json_is_object(first->inventory) && json_is_object(last->inventory))
        inventory_compare(first->inventory, last->inventory, &changes);
    if (first->controls && !json_equal(first->controls, last->controls))
        strings_add(&changes, "the profile's options were others");
    for (size_t i = 0; i < MIN(changes.count, MAX_CHANGES_NAMED); i++)
        steps_add_gap(receipt, "the environment changed while the cells ran: %s", changes.items[i]);
    if (!changes.count)
        steps_add_gap(receipt, "the environment may have changed while the cells ran");
}

/* As it was at the last cell. */
static int add_setting(json_t *receipt, const struct receipt_subject *subject, double began,
                       double ended, struct error *err)
{
    AUTO(setting_free) struct setting first = {0}, last = {0};
    if (subject->read_setting(subject->context, subject->profile, ended, &last, err) < 0)
        return -1;
    if (!json_is_object(last.inventory)) {
        steps_add_gap(receipt, "the packages that the cells ran with are not on record");
    } else if (last.since > began) {
        if (subject->read_setting(subject->context, subject->profile, began, &first, err) < 0)
            return -1;
        note_changes(receipt, &first, &last);
    }
    json_t *controls =
        last.controls ? json_deep_copy(last.controls) : controls_describe(subject->profile);
    controls_add_limits(controls, &subject->limits);
    json_object_set_new(receipt, "controls", controls);
    json_object_set(receipt, "environment", last.inventory ? last.inventory : json_null());
    return 0;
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
    AUTO_JSON json_t *name = tree_text(bytes_of(path)); /* two that are not UTF-8 can look alike */
    if (json_object_size(listing->files) == MAX_FILES ||
        json_object_get(listing->files, json_string_value(name))) {
        listing->cut++;
        return !is_abandoned(subject);
    }
    struct error unreadable;
    struct digest digest;
    bool fits = (uint64_t)status->st_size <= listing->bytes_left;
    AUTO_CLOSE int fd = fits ? workspace_open(subject->workspace, path, O_RDONLY, &unreadable) : -1;
    bool known = fd >= 0 && digest_of_file_unless(fd, subject->abandoned, &digest) == 0;
    listing->bytes_left -= fits ? (uint64_t)status->st_size : 0;
    double changed = seconds_of(status->st_ctim);
    bool written = json_object_get(listing->written, path) ||
                   (subject->started > 0 && changed >= subject->started);
    json_object_set_new(listing->files, json_string_value(name),
                        json_pack("{sI ss? sb}", "size", (json_int_t)status->st_size, "digest",
                                  known ? digest.text : NULL, "written", written));
    return !is_abandoned(subject);
}

static int add_files(json_t *receipt, const struct receipt_subject *subject, const json_t *written,
                     struct error *err)
{
    struct listing listing = {subject, written, json_object(), MAX_FILE_BYTES};
    json_object_set_new(receipt, "files", listing.files);
    if (subject->workspace >= 0 && workspace_walk(subject->workspace, list_file, &listing, err) < 0)
        return -1;
    json_object_set_new(receipt, "files_cut", json_integer(listing.cut));
    return 0;
}

static json_t *receipt_new(const struct receipt_subject *subject)
{
    const struct profile *profile = subject->profile;
    json_t *receipt = json_pack("{ss ss}", "kernelhost", KERNELHOST_VERSION, "issued",
                                timestamp_of(clock_wall()).text);
    set_text(receipt, "tenant", subject->tenant);
    set_text(receipt, "session", subject->session);
    set_text(receipt, "profile", profile->name);
    set_text(receipt, "workspace", subject->workspace_path);
    set_text(receipt, "subfolder", profile->subfolder);
    if (profile->locale.count) {
        json_t *locale = json_array();
        for (size_t i = 0; i < profile->locale.count; i++)
            json_array_append_new(locale, tree_text(bytes_of(profile->locale.items[i])));
        json_object_set_new(receipt, "locale", locale);
    }
    return receipt;
}

int receipt_write(const struct signing_key *signing_key, const struct receipt_subject *subject,
                  struct buffer *out, struct error *err)
{
    AUTO_JSON json_t *receipt = receipt_new(subject);
    AUTO_JSON json_t *history = steps_read(subject->lineage, subject->abandoned, err);
    if (!history)
        return -1;
    json_object_update_missing(receipt, json_object_get(history, "stated"));
    double began = json_number_value(json_object_get(history, "began"));
    double ended = json_number_value(json_object_get(history, "ended"));
    if (add_setting(receipt, subject, began, ended, err) < 0 ||
        add_datasets(receipt, subject, signing_key_cache(signing_key), began, err) < 0 ||
        add_files(receipt, subject, json_object_get(history, "written"), err) < 0)
        return -1;
    if (is_abandoned(subject))
        return error_set(err, "nobody waits for the receipt");
    return receipt_sign(signing_key, receipt, out, err);
}
