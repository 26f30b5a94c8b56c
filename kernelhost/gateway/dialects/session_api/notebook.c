/* A session's journal retold as a notebook. */
#include "base/json_view.h"
#include "kernelhost/gateway/dialects/session_api/export.h"
#include "kernelhost/session/journal.h"
#include "notebooks/collector.h"

#define MAX_OUTPUTS (128 * MIB)
#define MAX_SOURCES (64 * MIB)

struct notebook_export {
    struct export job;
    const struct resolved_profile *resolved; /* or NULL */
    struct notebook *notebook;
    struct collector *collector;
    struct message *running; /* the execute_request of the last cell */
    size_t sources;
};

static struct cell *add_cell(struct notebook_export *export, enum cell_type type,
                             struct bytes source)
{
    export->sources += source.size;
    return notebook_insert(export->notebook, export->notebook->count, cell_new(type, source));
}

static void add_remark(struct notebook_export *export, const char *text, struct bytes name)
{
    AUTO_BUFFER struct buffer remark = {0};
    buffer_printf(&remark, "*%s", text);
    AUTO_FREE char *plain = scan_dup(name);
    if (plain && name_allowed(plain))
        buffer_printf(&remark, " `%s`", plain);
    buffer_add_text(&remark, ".*");
    add_cell(export, CELL_MARKDOWN, buffer_view(&remark));
}

static void begin_cell(struct notebook_export *export, struct message *request)
{
    AUTO_BUFFER struct buffer code = {0};
    message_release(&export->running);
    if (scan_bool(message_field(request, "silent"), false))
        return;
    scan_string(&code, message_field(request, "code"));
    collector_begin(export->collector, add_cell(export, CELL_CODE, buffer_view(&code)));
    export->running = message_retain(request);
}

static bool retell(void *context, struct message *message, UNUSED uint64_t offset)
{
    struct notebook_export *export = context;
    bool ok = scan_equals(message_field(message, "status"), "ok");
    if (export->sources > MAX_SOURCES || export->notebook->count + 1 >= NOTEBOOK_MAX_CELLS) {
        add_remark(export, "The rest is left out: it is too much for one notebook", NO_BYTES);
        return false;
    }
    if (message->channel == CHANNEL_IOPUB) { /* where a jail can put any type */
        if (export->running && bytes_equal(message->parent_id, export->running->id))
            collector_add(export->collector, message);
    } else if (message_is(message, "execute_request")) {
        begin_cell(export, message);
    } else if (message_is(message, JOURNAL_GAP)) {
        add_remark(export, "Some of the record is missing here", NO_BYTES);
    } else if (message_is(message, "kernel_started")) {
        if (export->notebook->count)
            add_remark(export, "A new kernel started here, without the variables above", NO_BYTES);
    } else if (ok && message_is(message, "checkpoint_reply")) {
        add_remark(export, "Saved the checkpoint", message_field(message, "name"));
    } else if (ok && message_is(message, "rollback_reply")) {
        add_remark(export, "Rolled back to the checkpoint", message_field(message, "name"));
    } else if (export->running && bytes_equal(message->parent_id, export->running->id)) {
        collector_add(export->collector, message);
    }
    return !*export->job.abandoned;
}

static void name_kernel(struct notebook *notebook, const struct resolved_profile *resolved)
{
    AUTO_JSON json_t *spec =
        json_pack("{ss ss ss}", "name", resolved->profile->name, "display_name",
                  resolved->display_name, "language", resolved->language);
    AUTO_JSON json_t *language = json_pack("{ss}", "name", resolved->language);
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, spec);
    notebook_set(notebook, "kernelspec", buffer_view(&text));
    buffer_truncate(&text, 0);
    tree_dump(&text, language);
    notebook_set(notebook, "language_info", buffer_view(&text));
}

static int write_notebook(struct export *job, struct error *err)
{
    struct notebook_export *export = (struct notebook_export *)job;
    AUTO_NOTEBOOK struct notebook *notebook = export->notebook = notebook_new();
    AUTO_COLLECTOR struct collector *collector = export->collector =
        collector_new(notebook, MAX_OUTPUTS);
    if (export->resolved)
        name_kernel(notebook, export->resolved);
    int result = job->journal < 0 ? 0 : journal_read(job->journal, 0, retell, export, err);
    message_release(&export->running);
    collector_finish(collector);
    if (result == 0 && !*job->abandoned)
        notebook_write(&job->document, notebook);
    return result;
}

void api_get_notebook(struct request *request)
{
    struct gateway_session *session = api_find(request);
    if (!session)
        return;
    struct notebook_export *export = xmalloc(sizeof *export);
    *export = (struct notebook_export){{"notebook", write_notebook}, session->resolved};
    export_start(&export->job, request, session);
}
