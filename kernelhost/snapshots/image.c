#include "kernelhost/snapshots/image.h"

#include <endian.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "kernelhost/profile/plan/resolved_profile.h"

#define INDEX_SUFFIX ".index"
#define MAX_REPORT MIB
#define MAX_BORROWED 256
#define STEP (256 * KIB)

enum record_kind {
    RECORD_PACK = 'P',
    RECORD_INDEX = 'I',
    RECORD_REPORT = 'R',
};

static int send_order(int engine, const json_t *order, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    tree_dump(&line, order);
    buffer_add_char(&line, '\n');
    if (send(engine, line.data, line.size, MSG_NOSIGNAL) != (ssize_t)line.size)
        return error_set(err, "the kernel did not take the order");
    return 0;
}

static int receive(int engine, void *data, size_t size, struct error *err)
{
    if (size && TEMP_FAILURE_RETRY(recv(engine, data, size, MSG_WAITALL)) != (ssize_t)size)
        return error_set(err, "the kernel did not finish");
    return 0;
}

static int receive_header(int engine, enum record_kind *kind, uint64_t *size, struct error *err)
{
    char header[1 + sizeof *size];
    if (receive(engine, header, sizeof header, err) < 0)
        return -1;
    memcpy(size, header + 1, sizeof *size);
    *size = le64toh(*size);
    *kind = (enum record_kind)header[0];
    return 0;
}

/* Only entries of the right shape, since they go on into replies. */
static json_t *sound_problems(json_t *listed)
{
    json_t *problems = json_array(), *each;
    size_t i;
    json_array_foreach (listed, i, each)
        json_array_append_new(problems,
                              json_pack("{ss ss ss}", "name", tree_string(each, "name", ""), "type",
                                        tree_string(each, "type", ""), "reason",
                                        tree_string(each, "reason", "")));
    return problems;
}

static json_t *receive_report(int engine, uint64_t size, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (size > MAX_REPORT) {
        error_set(err, "the kernel's report is too long");
        return NULL;
    }
    if (receive(engine, buffer_reserve(&text, size), size, err) < 0)
        return NULL;
    buffer_commit(&text, size);
    AUTO_JSON json_t *report = tree_parse(buffer_view(&text), err);
    if (!json_is_object(report) || json_object_get(report, "error")) {
        error_set(err, "%s", tree_string(report, "error", "the kernel's report cannot be read"));
        err->number = json_is_true(json_object_get(report, "busy")) ? EBUSY : 0;
        return NULL;
    }
    json_object_set_new(report, "problems", sound_problems(json_object_get(report, "problems")));
    return TAKE(report);
}

static int receive_into(struct draft *draft, int engine, uint64_t size, int file, char *scratch,
                        struct error *err)
{
    for (uint64_t done = 0, step; done < size; done += step) {
        step = MIN(size - done, STEP);
        if (draft_charge(draft, step, err) < 0 || receive(engine, scratch, step, err) < 0)
            return -1;
        if (file_write_fd(file, (struct bytes){scratch, step}) < 0)
            return error_system(err, "cannot write the snapshot");
    }
    return 0;
}

static json_t *receive_image(struct draft *draft, int engine, const char *image, struct error *err)
{
    AUTO_FREE char *index_name = xasprintf("%s" INDEX_SUFFIX, image);
    AUTO_CLOSE int pack = draft_create(draft, image, err);
    AUTO_CLOSE int index = pack < 0 ? -1 : draft_create(draft, index_name, err);
    AUTO_FREE char *scratch = xmalloc(STEP);
    enum record_kind kind;
    for (uint64_t size; index >= 0 && receive_header(engine, &kind, &size, err) == 0;) {
        if (kind == RECORD_REPORT)
            return receive_report(engine, size, err);
        if (receive_into(draft, engine, size, kind == RECORD_PACK ? pack : index, scratch, err) < 0)
            break;
    }
    return NULL;
}

static void point_at(json_t *order, const char *name, const char *key, const struct snapshot *at)
{
    json_object_set_new(order, "folder", json_sprintf(SNAPSHOTS_FOLDER "/%s", name));
    json_object_set(order, key, json_object_get(at->manifest, "image"));
}

static int borrow_packs(struct draft *draft, int folder, json_t *packs, struct error *err)
{
    json_t *pack;
    size_t i;
    json_array_foreach (packs, i, pack) {
        if (i == MAX_BORROWED || !json_is_string(pack) || !uuid_valid(json_string_value(pack)))
            return error_set(err, "the image names a pack that cannot be");
        if (draft_borrow(draft, folder, json_string_value(pack), err) < 0)
            return -1;
    }
    return 0;
}

int image_save(struct draft *draft, int engine, json_t *order, bool *quiet, struct error *err)
{
    struct uuid image = uuid_new();
    AUTO_FREE char *newest = store_newest(draft->store->folder);
    AUTO_SNAPSHOT struct snapshot base = {.folder = -1};
    if (newest && snapshot_open(draft->store->folder, newest, &base, err) == 0)
        point_at(order, newest, "base", &base);
    json_object_update_new(order, json_pack("{ss ss}", "do", "save", "image", image.text));

    AUTO_JSON json_t *report =
        send_order(engine, order, err) < 0 ? NULL : receive_image(draft, engine, image.text, err);
    json_t *borrowed = json_object_get(report, "borrowed");
    if (!report || borrow_packs(draft, base.folder, borrowed, err) < 0)
        return -1;
    *quiet = json_is_true(json_object_get(report, "quiet"));
    json_t *packs = json_pack("[s]", image.text);
    json_array_extend(packs, borrowed);
    json_array_extend(json_object_get(draft->manifest, "not_saved"),
                      json_object_get(report, "problems"));
    json_object_update_new(draft->manifest,
                           json_pack("{ss so}", "image", image.text, "packs", packs));
    return 0;
}

static int keep_mapped(const struct store *store, const struct snapshot *snapshot,
                       struct error *err)
{
    mkdirat(store->folder, STORE_MAPPED, 0700);
    AUTO_CLOSE int mapped = openat(store->folder, STORE_MAPPED, O_PATH | O_DIRECTORY | O_CLOEXEC);
    json_t *pack;
    size_t i;
    json_array_foreach (json_object_get(snapshot->manifest, "packs"), i, pack) {
        const char *name = json_is_string(pack) ? json_string_value(pack) : "";
        if (linkat(snapshot->folder, name, mapped, name, 0) < 0 && errno != EEXIST &&
            errno != EMLINK)
            return error_system(err, "cannot use a part of the image");
    }
    return 0;
}

static json_t *order_load(int engine, json_t *order, struct error *err)
{
    json_object_set_new(order, "do", json_string("load"));
    enum record_kind kind;
    uint64_t size;
    if (send_order(engine, order, err) < 0 || receive_header(engine, &kind, &size, err) < 0)
        return NULL;
    return receive_report(engine, size, err);
}

json_t *image_load(const struct store *store, const char *name, int engine, json_t *order,
                   struct error *err)
{
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    if (snapshot_open(store->folder, name, &snapshot, err) < 0 ||
        (!store->personal && keep_mapped(store, &snapshot, err) < 0))
        return NULL;
    point_at(order, name, "image", &snapshot);
    json_t *report = order_load(engine, order, err);
    json_object_set(report, SNAPSHOT_UNTOLD,
                    json_object_get(snapshot.manifest, SNAPSHOT_UNTOLD) ?: json_null());
    return report;
}

json_t *image_load_prepared(const char *name, int engine, json_t *order, struct error *err)
{
    json_object_set_new(order, "prepared", json_sprintf(PREPARED_FOLDER "/%s", name));
    return order_load(engine, order, err);
}

int image_borrow(struct draft *draft, const struct snapshot *snapshot, struct error *err)
{
    const char *image = tree_string(snapshot->manifest, "image", NULL);
    json_t *packs = json_object_get(snapshot->manifest, "packs"), *problem;
    size_t i;
    json_array_foreach (json_object_get(snapshot->manifest, "not_saved"), i, problem)
        if (!same(tree_string(problem, "type", ""), PROBLEM_FILE))
            json_array_append(json_object_get(draft->manifest, "not_saved"), problem);
    if (!image)
        return 0;
    json_object_update_new(draft->manifest, json_pack("{ss sO?}", "image", image, "packs", packs));
    json_object_set(draft->manifest, SNAPSHOT_UNTOLD,
                    json_object_get(snapshot->manifest, SNAPSHOT_UNTOLD));
    AUTO_FREE char *index = xasprintf("%s" INDEX_SUFFIX, image);
    return draft_borrow(draft, snapshot->folder, index, err) < 0
               ? -1
               : borrow_packs(draft, snapshot->folder, packs, err);
}

int image_copy(const struct store *store, const struct snapshot *snapshot, const char *name,
               struct error *err)
{
    struct store unmetered = *store;
    unmetered.quota = 0;
    AUTO_DRAFT struct draft draft = {0};
    if (!json_object_get(snapshot->manifest, "image"))
        return 0;
    return draft_begin(&draft, &unmetered, err) < 0 || image_borrow(&draft, snapshot, err) < 0
               ? -1
               : draft_commit(&draft, name, err);
}
