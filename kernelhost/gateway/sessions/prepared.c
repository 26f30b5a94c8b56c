#include "kernelhost/gateway/sessions/prepared.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/json_view.h"
#include "base/log.h"
#include "base/units.h"
#include "kernelhost/gateway/sessions/internal.h"
#include "kernelhost/gateway/sessions/pending_calls.h"
#include "kernelhost/gateway/sessions/snapshots.h"
#include "kernelhost/receipts/dataset.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/snapshots/image.h"
#include "kernelhost/state/directory.h"
#include "sandbox/workspace.h"

#define MAX_SCRIPT MIB
#define RETRY_SECONDS 30 /* before a script that failed is run again unchanged */

struct customer {
    struct gateway_session *session;
    struct request *held;
    STAILQ_ENTRY(customer) next;
};

STAILQ_HEAD(customers, customer);

/* One profile's. A round is: look, and if need be run, list, save and keep. */
struct maker {
    struct gateway *gateway;
    const struct resolved_profile *resolved;
    struct job_queue jobs;
    struct customers served, waiting; /* by this round, and for the next */
    bool busy;
    json_t *variables;
    struct digest swept, failed;
    struct error failure;
    double started, failed_at;

    /* The round's, and a thread's while it has a job. */
    struct gateway_session *session;
    struct uuid session_id;
    struct digest name;
    struct buffer script;
    json_t *listed, *in_use;
    int result;
    struct error err;
};

struct prepared {
    size_t count;
    struct maker makers[];
};

static int open_store(const struct maker *maker, struct error *err)
{
    int sessions = maker->gateway->state->sessions;
    AUTO_FREE char *name = xasprintf(PREPARED_PREFIX "%s", maker->resolved->profile->name);
    int store = file_make_folders(sessions, name, 0700, err) < 0
                    ? -1
                    : openat(sessions, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return store < 0 ? error_system(err, "cannot open the folder of prepared variables") : store;
}

static int name_image(struct maker *maker, struct error *err)
{
    const struct profile *profile = maker->resolved->profile;
    const struct strings *libraries = &maker->resolved->installation.libraries;
    struct hasher hasher = {0};
    buffer_truncate(&maker->script, 0);
    if (file_read(AT_FDCWD, profile->prepare, MAX_SCRIPT, &maker->script, err) < 0 ||
        encoding_to_utf8(&maker->script, NULL, err) < 0)
        return -1;
    hasher_add_field(&hasher, buffer_view(&maker->script));
    for (size_t i = 0; i < profile->dataset_count; i++) {
        struct digest fingerprint;
        if (dataset_fingerprint(profile->datasets[i].path, &fingerprint, err) < 0)
            return -1;
        hasher_add_field(&hasher, bytes_of(profile->datasets[i].name));
        hasher_add_field(&hasher, bytes_of(fingerprint.text));
    }
    for (size_t i = 0; i < libraries->count; i++) {
        struct stat status = {0};
        stat(libraries->items[i], &status);
        hasher_add_field(&hasher, bytes_of(libraries->items[i]));
        hasher_add(&hasher, (struct bytes){(char *)&status.st_mtim, sizeof status.st_mtim});
    }
    for (size_t i = 0; i < profile->env.count; i++)
        hasher_add_field(&hasher, bytes_of(profile->env.items[i]));
    maker->name = hasher_finish(&hasher);
    return 0;
}

/* Leaves `listed` set if the image exists. */
static void look(void *argument)
{
    struct maker *maker = argument;
    AUTO_CLOSE int store = open_store(maker, &maker->err);
    AUTO_SNAPSHOT struct snapshot image = {0};
    maker->result = store < 0 ? -1 : name_image(maker, &maker->err);
    if (maker->result == 0 &&
        snapshot_open(store, digest_hex(&maker->name), &image, &maker->err) == 0)
        maker->listed = json_incref(json_object_get(image.manifest, "variables"));
}

static int copy_image(struct maker *maker, struct error *err)
{
    AUTO_FREE char *path =
        xasprintf("%s/" SESSION_SNAPSHOTS "/" SNAPSHOT_BRANCH, maker->session_id.text);
    AUTO_CLOSE int folder = open_store(maker, err);
    struct store store = {folder, .personal = true};
    AUTO_SNAPSHOT struct snapshot made = {0};
    AUTO_DRAFT struct draft draft = {0};
    if (folder < 0 || snapshot_open(maker->gateway->state->sessions, path, &made, err) < 0 ||
        draft_begin(&draft, &store, err) < 0 || image_borrow(&draft, &made, err) < 0)
        return -1;
    json_object_set(draft.manifest, "variables", maker->listed);
    return draft_commit(&draft, digest_hex(&maker->name), err);
}

static void keep(void *argument)
{
    struct maker *maker = argument;
    maker->result = copy_image(maker, &maker->err);
}

static void sweep(void *argument)
{
    struct maker *maker = argument;
    struct error ignored;
    AUTO_JSON json_t *in_use = TAKE(maker->in_use);
    AUTO_CLOSE int store = open_store(maker, &ignored);
    AUTO_STRINGS struct strings names = {0};
    file_list(store, ".", &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        if (!json_object_get(in_use, names.items[i]))
            workspace_remove(store, names.items[i], &ignored);
}

/* Once for each new image, which is the only time that this walks all sessions. */
static void sweep_unused(struct maker *maker)
{
    if (same(maker->swept.text, maker->name.text))
        return;
    maker->swept = maker->name;
    maker->in_use = json_pack("{sb}", digest_hex(&maker->name), true);
    const struct tenant *tenant;
    STAILQ_FOREACH(tenant, &maker->gateway->tenants->all, next)
    for (size_t i = 0; i < tenant->session_count; i++)
        json_object_set_new(maker->in_use,
                            tree_string(tenant->sessions[i]->record.notes, PREPARED_NOTE, ""),
                            json_true());
    job_queue_add(&maker->jobs, sweep, NULL, maker);
}

/* `err` is NULL if they get the image. */
static void serve(struct maker *maker, struct customers *customers, const struct error *err)
{
    for (struct customer *customer; (customer = STAILQ_FIRST(customers)); free(customer)) {
        struct gateway_session *session = customer->session;
        struct error why = err ? *err : (struct error){0};
        STAILQ_REMOVE_HEAD(customers, next);
        bool given = !err && session_note(session, PREPARED_NOTE,
                                          json_string(digest_hex(&maker->name)), &why) == 0;
        session->awaits_prepared = false;
        share_release_reply(customer->held, given ? NULL : &why);
        if (given && session_is_running(session)) {
            session_tell_claim(session, NULL);
            calls_release(session);
        } else if (!given && !session->deleted) {
            calls_settle(session, false);
            registry_delete(session, NULL, NULL, NULL);
        }
        session_release(&customer->session);
    }
}

static void begin_round(struct maker *maker);

static void end_round(struct maker *maker, const struct error *err)
{
    if (maker->session)
        session_erase(TAKE(maker->session), NULL, NULL);
    json_decref(maker->variables);
    maker->variables = err ? NULL : json_incref(maker->listed);
    json_decref(TAKE(maker->listed));
    serve(maker, &maker->served, err);
    if (!err && !maker->gateway->stopping)
        sweep_unused(maker);
    maker->busy = false;
    if (!STAILQ_EMPTY(&maker->waiting))
        begin_round(maker);
}

static void fail(struct maker *maker, const struct error *err)
{
    error_set(&maker->failure, "the variables of --prepare could not be made: %s", err->text);
    maker->failed = maker->name;
    maker->failed_at = clock_now();
    if (!maker->gateway->stopping)
        log_error(maker->resolved->profile->name, "%s", maker->failure.text);
    end_round(maker, &maker->failure);
}

static void on_kept(void *argument)
{
    struct maker *maker = argument;
    if (maker->result < 0) {
        fail(maker, &maker->err);
        return;
    }
    log_info(maker->resolved->profile->name, "prepared %zu variables in %s",
             json_array_size(maker->listed), duration_text(clock_now() - maker->started).text);
    end_round(maker, NULL);
}

static void on_saved(void *argument, const struct message *reply, const struct error *err)
{
    struct maker *maker = argument;
    if (err) {
        fail(maker, err);
        return;
    }
    for (struct bytes rest = message_field(reply, "not_saved"), each; scan_next_item(&rest, &each);)
        log_warning(maker->resolved->profile->name, "--prepare cannot give sessions %.*s: %.*s",
                    BYTES_ARG(scan_get(each, "name")), BYTES_ARG(scan_get(each, "reason")));
    job_queue_add(&maker->jobs, keep, on_kept, maker);
}

static void on_listed(void *argument, json_t *result, const struct error *err)
{
    struct maker *maker = argument;
    struct error why;
    maker->listed = json_deep_copy(json_object_get(result, "variables"));
    if (err || session_ask(maker->session, CHANNEL_SHELL, "snapshot_request",
                           BYTES("{\"for_branch\":true}"), on_saved, maker, &why) < 0)
        fail(maker, err ? err : &why);
}

static void on_run(void *argument, const struct message *reply, const struct error *err)
{
    struct maker *maker = argument;
    struct error why = err ? *err : (struct error){0};
    AUTO_FREE char *kind = err && reply ? scan_dup(message_field(reply, "ename")) : NULL;
    if (kind)
        error_wrap(&why, "%s", kind);
    if (err || session_variables(maker->session, on_listed, maker, &why) < 0)
        fail(maker, &why);
}

static void run(struct maker *maker)
{
    struct record record = record_for(maker->resolved->profile, gateway_new_id(maker->gateway));
    AUTO_JSON json_t *cell = json_pack("{so sb sb}", "code", tree_text(buffer_view(&maker->script)),
                                       "store_history", false, "allow_stdin", false);
    AUTO_BUFFER struct buffer content = {0};
    tree_dump(&content, cell);
    maker->started = clock_now();
    maker->session_id = record.id;
    maker->session = session_new(maker->gateway, &record);
    maker->session->prepares = true;
    struct error err;
    if (session_launch(maker->session, &err) < 0 ||
        session_ask(maker->session, CHANNEL_SHELL, "execute_request", buffer_view(&content), on_run,
                    maker, &err) < 0)
        fail(maker, &err);
}

static void on_looked(void *argument)
{
    struct maker *maker = argument;
    if (maker->gateway->stopping)
        maker->result = error_set(&maker->err, "the server is stopping");
    if (maker->result < 0)
        fail(maker, &maker->err);
    else if (maker->listed)
        end_round(maker, NULL);
    else if (same(maker->failed.text, maker->name.text) &&
             clock_now() < maker->failed_at + RETRY_SECONDS)
        end_round(maker, &maker->failure);
    else
        run(maker);
}

/* Whoever comes during a round waits for the next, whose look is later than their coming. */
static void begin_round(struct maker *maker)
{
    maker->busy = true;
    STAILQ_CONCAT(&maker->served, &maker->waiting);
    job_queue_add(&maker->jobs, look, on_looked, maker);
}

static struct maker *maker_of(const struct gateway *gateway,
                              const struct resolved_profile *resolved)
{
    size_t i = 0;
    while (gateway->profiles[i] != resolved)
        i++;
    return &gateway->prepared->makers[i];
}

void prepared_give(struct gateway_session *session)
{
    const struct profile *profile = session->resolved->profile;
    if (!profile->prepare || session->record.datasets.count < profile->dataset_count)
        return;
    struct maker *maker = maker_of(session->gateway, session->resolved);
    struct customer *customer = xmalloc(sizeof *customer);
    *customer =
        (struct customer){session_retain(session), share_hold_reply(&session->tenant->share)};
    STAILQ_INSERT_TAIL(&maker->waiting, customer, next);
    session->awaits_prepared = true;
    if (!maker->busy)
        begin_round(maker);
}

const json_t *prepared_variables(const struct gateway *gateway,
                                 const struct resolved_profile *resolved)
{
    return maker_of(gateway, resolved)->variables;
}

struct prepared *prepared_open(struct gateway *gateway)
{
    struct prepared *all = xcalloc(1, sizeof *all + gateway->profile_count * sizeof(struct maker));
    all->count = gateway->profile_count;
    for (size_t i = 0; i < all->count; i++) {
        struct maker *maker = &all->makers[i];
        *maker = (struct maker){gateway, gateway->profiles[i]};
        job_queue_init(&maker->jobs, gateway->workers, JOB_SHORT, 1);
        STAILQ_INIT(&maker->served);
        STAILQ_INIT(&maker->waiting);
        if (maker->resolved->profile->prepare)
            begin_round(maker);
    }
    return all;
}

void prepared_stop(struct prepared *all)
{
    struct error err;
    error_because(&err, ESHUTDOWN, "the server is stopping; try again shortly");
    for (size_t i = 0; all && i < all->count; i++) {
        struct maker *maker = &all->makers[i];
        serve(maker, &maker->served, &err);
        serve(maker, &maker->waiting, &err);
        if (maker->session)
            session_stop(maker->session);
    }
}

void prepared_free(struct prepared **variable)
{
    AUTO_FREE struct prepared *all = TAKE(*variable);
    for (size_t i = 0; all && i < all->count; i++) {
        json_decref(all->makers[i].variables);
        buffer_free(&all->makers[i].script);
    }
}
