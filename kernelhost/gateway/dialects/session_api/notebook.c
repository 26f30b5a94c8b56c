/* A session's journal retold as a notebook. That can be long, so it is done on a worker. */

#include "base/file.h"
#include "base/json_view.h"
#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/gateway/thread_pool.h"
#include "kernelhost/privileged/launcher.h"
#include "kernelhost/session/journal.h"
#include "kernelhost/state/audit.h"
#include "notebooks/collector.h"

#define MAX_OUTPUTS (128 * MIB)
#define MAX_SOURCES (64 * MIB)

struct chronicle {
    struct request *request;
    const struct recipe *recipe; /* or NULL */
    int journal;                 /* -1 if nothing ever ran */
    struct buffer document;
    bool failed;
    struct error err;

    struct notebook *notebook;
    struct collector *collector;
    struct message *running; /* the execute_request of the last cell */
    size_t sources;
};

static struct cell *add_cell(struct chronicle *chronicle, enum cell_type type, struct bytes source)
{
    chronicle->sources += source.size;
    return notebook_insert(chronicle->notebook, chronicle->notebook->count, cell_new(type, source));
}

static void add_remark(struct chronicle *chronicle, const char *text, struct bytes name)
{
    AUTO_BUFFER struct buffer remark = {0};
    buffer_printf(&remark, "*%s", text);
    AUTO_FREE char *plain = scan_dup(name);
    if (plain && name_allowed(plain))
        buffer_printf(&remark, " `%s`", plain);
    buffer_add_text(&remark, ".*");
    add_cell(chronicle, CELL_MARKDOWN, buffer_view(&remark));
}

static void begin_cell(struct chronicle *chronicle, struct message *request)
{
    AUTO_BUFFER struct buffer code = {0};
    message_release(&chronicle->running);
    if (scan_bool(message_field(request, "silent"), false))
        return;
    scan_string(&code, message_field(request, "code"));
    collector_begin(chronicle->collector, add_cell(chronicle, CELL_CODE, buffer_view(&code)));
    chronicle->running = message_retain(request);
}

static bool retell(void *context, struct message *message, UNUSED uint64_t offset)
{
    struct chronicle *chronicle = context;
    bool ok = scan_equals(message_field(message, "status"), "ok");
    if (chronicle->sources > MAX_SOURCES || chronicle->notebook->count + 1 >= NOTEBOOK_MAX_CELLS) {
        add_remark(chronicle, "The rest is left out: it is too much for one notebook", NO_BYTES);
        return false;
    }
    if (message_is(message, "execute_request")) {
        begin_cell(chronicle, message);
    } else if (message_is(message, "kernel_started")) {
        if (chronicle->notebook->count)
            add_remark(chronicle, "A new kernel started here, without the variables above",
                       NO_BYTES);
    } else if (ok && message_is(message, "checkpoint_reply")) {
        add_remark(chronicle, "Saved the checkpoint", message_field(message, "name"));
    } else if (ok && message_is(message, "rollback_reply")) {
        add_remark(chronicle, "Rolled back to the checkpoint", message_field(message, "name"));
    } else if (chronicle->running && bytes_equal(message->parent_id, chronicle->running->id)) {
        collector_add(chronicle->collector, message);
    }
    return true;
}

static void name_kernel(struct notebook *notebook, const struct recipe *recipe)
{
    AUTO_JSON json_t *spec = json_pack("{ss ss ss}", "name", recipe->profile->name, "display_name",
                                       recipe->display_name, "language", recipe->language);
    AUTO_JSON json_t *language = json_pack("{ss}", "name", recipe->language);
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, spec);
    notebook_set(notebook, "kernelspec", buffer_view(&text));
    buffer_truncate(&text, 0);
    tree_dump(&text, language);
    notebook_set(notebook, "language_info", buffer_view(&text));
}

static void write_notebook(void *job)
{
    struct chronicle *chronicle = job;
    AUTO_NOTEBOOK struct notebook *notebook = chronicle->notebook = notebook_new();
    AUTO_COLLECTOR struct collector *collector = chronicle->collector =
        collector_new(notebook, MAX_OUTPUTS);
    if (chronicle->recipe)
        name_kernel(notebook, chronicle->recipe);
    chronicle->failed = chronicle->journal >= 0 &&
                        journal_read(chronicle->journal, 0, retell, chronicle, &chronicle->err) < 0;
    message_release(&chronicle->running);
    collector_finish(collector);
    notebook_write(&chronicle->document, notebook);
}

static void on_written(void *job)
{
    AUTO_FREE struct chronicle *chronicle = job;
    if (chronicle->failed)
        request_fail(chronicle->request, &chronicle->err);
    else
        request_reply(chronicle->request, 200, "application/json",
                      buffer_view(&chronicle->document));
    close_fd(&chronicle->journal);
    buffer_free(&chronicle->document);
}

void api_get_notebook(struct request *request)
{
    struct hosted *session = api_find(request);
    if (!session)
        return;
    struct error err;
    int journal = hosted_open(session, SESSION_JOURNAL, O_RDONLY, &err);
    if (journal < 0 && err.number != ENOENT) {
        request_fail(request, &err);
        return;
    }
    struct chronicle *chronicle = xmalloc(sizeof *chronicle);
    *chronicle = (struct chronicle){request, session->recipe, journal};
    audit_write(request->gateway->audit, "notebook", request->token, &session->record, NULL);
    workers_run(request->gateway->workers, write_notebook, on_written, chronicle);
}
