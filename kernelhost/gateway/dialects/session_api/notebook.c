/* A session's journal retold as a notebook. */
#include "base/json_view.h"
#include "kernelhost/gateway/dialects/session_api/export.h"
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

/* What is said of each event. `member` names it, and `missing` lists variables that it lost. */
static const struct remark {
    const char *type;
    const char *condition; /* a member that must be there and not false */
    const char *text, *member, *missing;
} REMARKS[] = {
    {JOURNAL_GAP, NULL, "Some of the record is missing here"},
    {LINEAGE_RESTARTED, NULL, "A new kernel started here, without the variables above"},
    {LINEAGE_BRANCHED, NULL, "A branch starts here. The cells above ran in the session", "session"},
    {"checkpoint_reply", "name", "Saved the checkpoint", "name"},
    {"rollback_reply", "name", "Rolled back to the checkpoint", "name"},
    {"snapshot_saved", NULL, "Saved the snapshot", "id", "not_saved"},
    {"snapshot_restored", NULL, "Variables and files went back to the snapshot", "id",
     "not_restored"},
    {"woke", "prepared", "The session began with the variables that its operator prepared"},
    {"woke", "stale", "The variables came back here as an earlier cell had left them", NULL,
     "not_restored"},
    {"woke", NULL, "The variables came back here in a new kernel", NULL, "not_restored"},
};

/* Anything but a plain name could be taken for Markdown. */
static void add_name(struct buffer *text, const char *before, struct bytes name)
{
    AUTO_FREE char *plain = scan_dup(name);
    if (plain)
        buffer_printf(text, "%s`%s`", before, strpbrk(plain, "`\r\n") ? "?" : plain);
}

static void add_remark(struct notebook_export *export, const struct remark *remark,
                       const struct message *event)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "*%s", remark->text);
    if (remark->member)
        add_name(&text, " ", message_field(event, remark->member));
    const char *before = ", without ";
    for (struct bytes rest = remark->missing ? message_field(event, remark->missing) : NO_BYTES,
                      each;
         scan_next_item(&rest, &each); before = ", ")
        add_name(&text, before, scan_get(each, "name"));
    buffer_add_text(&text, ".*");
    add_cell(export, CELL_MARKDOWN, buffer_view(&text));
}

static const struct remark *remark_on(const struct message *event)
{
    if (scan_equals(message_field(event, "status"), "error"))
        return NULL;
    for (const struct remark *remark = REMARKS; remark < REMARKS + COUNT_OF(REMARKS); remark++) {
        if (!message_is(event, remark->type))
            continue;
        struct bytes value =
            remark->condition ? message_field(event, remark->condition) : BYTES("true");
        if (value.data && scan_bool(value, true))
            return remark;
    }
    return NULL;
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
    if (export->sources > MAX_SOURCES || export->notebook->count + 2 >= NOTEBOOK_MAX_CELLS) {
        add_cell(export, CELL_MARKDOWN,
                 BYTES("*The rest is left out: it is too much for one notebook.*"));
        return false;
    }
    bool is_output = message->channel == CHANNEL_IOPUB; /* where a jail can put any type */
    const struct remark *remark = is_output ? NULL : remark_on(message);
    if (remark)
        add_remark(export, remark, message);
    else if (!is_output && message_is(message, "execute_request"))
        begin_cell(export, message);
    else if (export->running && bytes_equal(message->parent_id, export->running->id))
        collector_add(export->collector, message);
    if (!is_output && scan_equals(message_extra(message, "state"), "rolled_back"))
        add_cell(export, CELL_MARKDOWN, BYTES("*That cell was undone.*"));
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
    int result = lineage_read(job->lineage, retell, export, err);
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
