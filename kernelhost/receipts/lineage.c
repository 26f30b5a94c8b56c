#include "kernelhost/receipts/lineage.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json_view.h"
#include "kernelhost/snapshots/branch.h"
#include "sandbox/workspace.h"

struct reader {
    journal_visitor *visit;
    void *context;
    bool stopped;
    bool had_kernel;
    bool undoable;  /* the running cell asked to be undone if it fails */
    bool undecided; /* a kernel has started, and what comes next shows why */
    char *boot;     /* of a writer that has not left, or NULL */
};

static void tell(struct reader *r, const char *type, struct bytes content)
{
    AUTO_MESSAGE struct message *message =
        message_make(CHANNEL_HOST, type, "kernelhost", NULL, content);
    r->stopped = r->stopped || !r->visit(r->context, message, 0);
}

static void settle_as_restart(struct reader *r)
{
    if (r->undecided)
        tell(r, LINEAGE_RESTARTED, BYTES("{}"));
    r->undecided = false;
}

static bool brings_variables_back(const struct message *notice)
{
    return message_is(notice, "snapshot_restored") ||
           (message_is(notice, "woke") && !message_field(notice, "prepared").data) ||
           (message_is(notice, "restore_failed") &&
            scan_bool(message_field(notice, "kept"), false));
}

/* A restore may go through several kernels before it says how it ended. */
static bool says_nothing_yet(const struct message *notice)
{
    return message_is(notice, "egress") ||
           (message_is(notice, "kernel_ended") &&
            scan_equals(message_field(notice, "reason"), "restart"));
}

/* `boot` is that of whoever comes next, or NULL if the writer leaves. */
static void change_writer(struct reader *r, const char *boot)
{
    if (r->boot && boot && !same(r->boot, boot))
        tell(r, JOURNAL_GAP, BYTES("{\"reason\":\"unsynced\"}"));
    replace_text(&r->boot, boot);
}

static bool on_record(void *context, struct message *message, uint64_t offset)
{
    struct reader *r = context;
    bool is_notice = message->channel == CHANNEL_HOST;
    if (is_notice && message_is(message, JOURNAL_WRITER)) {
        AUTO_FREE char *boot = scan_dup(message_field(message, "boot"));
        change_writer(r, boot);
        return !r->stopped;
    }
    if (is_notice && message_is(message, "kernel_started")) {
        r->undecided |= r->had_kernel && !r->undoable;
        r->had_kernel = true;
    } else if (is_notice && brings_variables_back(message)) {
        r->undecided = false;
    } else if (!is_notice || !says_nothing_yet(message)) {
        settle_as_restart(r);
    }
    if (message->channel == CHANNEL_SHELL && bytes_start_with(message->type, "execute_"))
        r->undoable = message_is(message, "execute_request") &&
                      scan_equals(message_extra(message, "on_error"), "restore");
    r->stopped = r->stopped || !r->visit(r->context, message, offset);
    return !r->stopped;
}

/* Returns 1, or 0 if there is no such ancestor. */
static int read_ancestor(struct reader *r, int snapshots, size_t number, struct error *err)
{
    AUTO_FREE char *path = xasprintf(STORE_ANCESTRY "/%zu", number),
                   *about = xasprintf("%s.json", path);
    AUTO_CLOSE int journal = workspace_open(snapshots, path, O_RDONLY, err);
    if (journal < 0)
        return err->number == ENOENT ? 0 : -1;
    if (journal_read(journal, 0, on_record, r, err) < 0)
        return -1;
    settle_as_restart(r);
    r->undoable = false;
    change_writer(r, NULL); /* the copy was synced */

    AUTO_CLOSE int fd = workspace_open(snapshots, about, O_RDONLY, err);
    AUTO_BUFFER struct buffer text = {0};
    bool known =
        fd >= 0 && file_read_fd(fd, 4 * KIB, &text) == 0 && scan_is_object(buffer_view(&text));
    if (!known)
        tell(r, JOURNAL_GAP, BYTES("{\"reason\":\"lost\"}"));
    tell(r, LINEAGE_BRANCHED, known ? buffer_view(&text) : BYTES("{}"));
    return 1;
}

static void reader_free(struct reader *r)
{
    free(r->boot);
}

int lineage_read(struct lineage lineage, journal_visitor *visit, void *context, struct error *err)
{
    AUTO(reader_free) struct reader r = {visit, context};
    int found = lineage.snapshots >= 0;
    for (size_t number = 0; found > 0 && !r.stopped; number++)
        found = read_ancestor(&r, lineage.snapshots, number, err);
    if (found < 0)
        return error_wrap(err, "cannot read the history of this branch");
    if (lineage.journal >= 0 && !r.stopped &&
        journal_read(lineage.journal, 0, on_record, &r, err) < 0)
        return -1;
    settle_as_restart(&r);
    change_writer(&r, clock_boot_id());
    return 0;
}
