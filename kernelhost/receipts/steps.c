#include "kernelhost/receipts/steps.h"

#include <sys/stat.h>
#include <time.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/json_view.h"
#include "kernelhost/receipts/file_time.h"
#include "kernelhost/receipts/signing_key.h"
#include "sandbox/unprivileged.h"

#define MAX_PARSED (64 * KIB)
#define MAX_OPEN_CELLS 1024 /* more than a session runs or queues at once */
#define MAX_WRITTEN 100000
#define MAX_HOSTS 4096 /* past this, refusals are counted together */

/*
 * Outputs are hashed in lanes, because two faithful runs differ in how text is cut into messages
 * and in how the lanes interleave.
 */
enum lane {
    LANE_STDOUT,
    LANE_STDERR,
    LANE_RICH,
    LANE_COUNT,
};

/* A cell whose reply has not come yet. */
struct open_cell {
    char *id;
    json_t *step; /* borrowed */
    struct hasher lanes[LANE_COUNT];
    bool lacks_outputs;
};

struct history {
    json_t *record, *written;
    json_t *steps, *hosts; /* hosts by "HOST PORT ALLOWED" */
    struct open_cell *cells;
    size_t cell_count;
    size_t code_size;
    bool has_gap;
    bool notice_due; /* of what a wake lost; the step says that, and it is no output of a cell */
    double last_written, kernel_started, began, ended;
    double wall_ms, cpu_ms, peak_memory;
};

void steps_add_gap(json_t *receipt, const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    AUTO_JSON json_t *reason = tree_text(buffer_view(&text));
    json_object_set_new(receipt, "complete", json_false());
    if (!json_object_get(receipt, "gaps"))
        json_object_set_new(receipt, "gaps", json_array());
    json_t *gaps = json_object_get(receipt, "gaps"), *said;
    size_t index;
    json_array_foreach (gaps, index, said)
        if (json_equal(said, reason))
            return;
    json_array_append(gaps, reason);
}

static json_t *text_of(struct bytes value)
{
    AUTO_BUFFER struct buffer text = {0};
    scan_string(&text, value);
    return tree_text(buffer_view(&text));
}

static json_int_t whole(double number)
{
    return number >= 0 && number < 0x1p53 ? (json_int_t)(number + 0.5) : 0;
}

static struct open_cell *cell_of(struct history *history, const struct message *message)
{
    for (size_t i = history->cell_count; i-- > 0;)
        if (bytes_is(message->parent_id, history->cells[i].id))
            return &history->cells[i];
    return NULL;
}

static void close_cell(struct history *history, struct open_cell *cell)
{
    struct hasher all = {0};
    for (size_t i = 0; i < LANE_COUNT; i++)
        hasher_add(&all, bytes_of(hasher_finish(&cell->lanes[i]).text));
    json_object_set_new(cell->step, "outputs",
                        cell->lacks_outputs ? json_null() : json_string(hasher_finish(&all).text));
    free(cell->id);
    *cell = history->cells[--history->cell_count];
}

static void give_up_on(struct history *history, struct open_cell *cell)
{
    steps_add_gap(history->record, "the end of a cell is not on record");
    cell->lacks_outputs = true;
    close_cell(history, cell);
}

static void keep(struct history *history, json_t *step, const char *key, struct bytes value)
{
    if (!value.size || bytes_is(value, "{}") || scan_type(value) == SCAN_NULL)
        return;
    struct error unusual; /* such as NaN: then it is kept as it was spelled */
    json_t *parsed = value.size <= MAX_PARSED ? tree_parse(value, &unusual) : NULL;
    json_object_set_new(step, key, parsed ? parsed : tree_text(value));
    history->code_size += value.size;
}

static void on_request(struct history *history, const struct message *request)
{
    struct bytes code = message_field(request, "code");
    json_t *step =
        json_pack("{ss so ss}", "step", "cell", "code", text_of(code), "status", "unfinished");
    if (scan_bool(message_field(request, "silent"), false))
        json_object_set_new(step, "silent", json_true());
    keep(history, step, "expressions", message_field(request, "user_expressions"));
    for (size_t i = 0; i < COUNT_OF(STEP_EXTRAS); i++)
        keep(history, step, STEP_EXTRAS[i], message_extra(request, STEP_EXTRAS[i]));
    json_int_t timeout_ms = whole(scan_number(message_extra(request, "timeout"), 0) * 1000);
    if (timeout_ms)
        json_object_set_new(step, "timeout_ms", json_integer(timeout_ms));
    json_array_append_new(history->steps, step);
    history->code_size += code.size + KIB;
    if (history->cell_count == MAX_OPEN_CELLS)
        give_up_on(history, history->cells);
    *APPEND(history->cells, history->cell_count) = (struct open_cell){bytes_dup(request->id), step};
}

static void on_stream(struct history *history, const struct message *stream)
{
    struct open_cell *cell = cell_of(history, stream);
    bool is_stderr = scan_equals(message_field(stream, "name"), "stderr");
    AUTO_BUFFER struct buffer text = {0};
    bool is_notice =
        history->notice_due && bytes_start_with(message_field(stream, "text"), "\"[kernelhost: ");
    history->notice_due = false;
    if (cell && !is_notice && scan_string(&text, message_field(stream, "text")))
        hasher_add(&cell->lanes[is_stderr ? LANE_STDERR : LANE_STDOUT], buffer_view(&text));
}

/* Execution counts and tracebacks, which number the cells, are left out. */
static void on_rich(struct history *history, const struct message *output)
{
    static const char *const FIELDS[] = {"data", "ename", "evalue"};
    struct open_cell *cell = cell_of(history, output);
    for (size_t i = 0; cell && i < COUNT_OF(FIELDS); i++)
        hasher_add_field(&cell->lanes[LANE_RICH], message_field(output, FIELDS[i]));
}

static double date_of(const struct message *message)
{
    AUTO_FREE char *date = scan_dup(scan_get(message->parts[PART_HEADER], "date"));
    struct tm parts = {0};
    const char *fraction = date ? strptime(date, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;
    return fraction ? (double)timegm(&parts) + (*fraction == '.' ? strtod(fraction, NULL) : 0) : 0;
}

/* A reply's date is the jail's word. For a journal too old to have ours, the span is widened. */
static void note_time(struct history *history, const struct message *reply, double wall_ms)
{
    double ended = scan_number(message_extra(reply, "ended"), 0);
    double began = ended ? ended - wall_ms / 1000 : history->kernel_started;
    ended = ended ? ended : history->last_written;
    history->began = MIN(history->began, (double)whole(began * 1e6) / 1e6);
    history->ended = MAX(history->ended, (double)whole(ended * 1e6) / 1e6);
}

static void on_reply(struct history *history, const struct message *reply)
{
    struct open_cell *cell = cell_of(history, reply);
    if (!cell)
        return;
    json_object_set_new(cell->step, "status", text_of(message_extra(reply, "status")));
    json_object_set_new(cell->step, "state", text_of(message_extra(reply, "state")));
    if (message_extra(reply, "unrecorded").data) {
        steps_add_gap(history->record, "the journal could not take all of a cell's outputs");
        cell->lacks_outputs = true;
    }
    close_cell(history, cell);
    struct bytes usage = message_extra(reply, "usage");
    note_time(history, reply, scan_number(scan_get(usage, "wall_ms"), 0));
    history->wall_ms += scan_number(scan_get(usage, "wall_ms"), 0);
    history->cpu_ms += scan_number(scan_get(usage, "cpu_ms"), 0);
    history->peak_memory =
        MAX(history->peak_memory, scan_number(scan_get(usage, "peak_memory"), 0));
    for (struct bytes rest = message_extra(reply, "files"), file; scan_next_item(&rest, &file);) {
        AUTO_FREE char *path = scan_dup(scan_get(file, "path"));
        if (path && json_object_size(history->written) < MAX_WRITTEN)
            json_object_set_new(history->written, path, json_true());
    }
}

static void add_step(struct history *history, const struct message *source, json_t *step)
{
    json_array_append_new(history->steps, step);
    history->code_size += source->parts[PART_CONTENT].size + KIB;
}

static void on_gap(struct history *history, const struct message *notice)
{
    struct bytes reason = message_field(notice, "reason");
    steps_add_gap(history->record,
                  scan_equals(reason, "trimmed")
                      ? "old records were dropped to keep the journal within its bound"
                  : scan_equals(reason, "unsynced")
                      ? "the machine went down while the session ran, so records may be missing"
                      : "records were lost, to a full disk or to damage");
    history->has_gap = true;
    for (size_t i = 0; i < history->cell_count; i++)
        history->cells[i].lacks_outputs = true;
}

static void on_checkpoint(struct history *history, const struct message *reply)
{
    if (scan_equals(message_field(reply, "status"), "ok"))
        add_step(history, reply,
                 json_pack("{ss so}", "step",
                           message_is(reply, "rollback_reply") ? "rollback" : "checkpoint", "name",
                           text_of(message_field(reply, "name"))));
}

static void on_start(struct history *history, const struct message *notice)
{
    keep(history, history->record, "best_effort", message_field(notice, "best_effort"));
    history->kernel_started = date_of(notice);
}

/* Notices that become a step, with those members that say something. */
static void on_event(struct history *history, const struct message *notice)
{
    static const struct {
        const char *type, *step, *members[4];
    } EVENTS[] = {
        {"guest_command", "command", {"argv"}},
        {"snapshot_saved", "snapshot", {"id", "not_saved"}},
        {"snapshot_restored", "restore", {"id", "not_restored"}},
        {"woke", "wake", {"stale", "prepared", "not_restored"}},
        {LINEAGE_BRANCHED, "branch", {"session", "kernel_id", "snapshot"}},
        {LINEAGE_RESTARTED, "restart"},
    };
    for (size_t i = 0; i < COUNT_OF(EVENTS); i++) {
        if (!message_is(notice, EVENTS[i].type))
            continue;
        json_t *step = json_pack("{ss}", "step", EVENTS[i].step);
        for (const char *const *member = EVENTS[i].members; *member; member++)
            keep(history, step, *member, message_field(notice, *member));
        add_step(history, notice, step);
    }
}

static void on_wake(struct history *history, const struct message *notice)
{
    struct bytes lost = message_field(notice, "not_restored"), first;
    history->notice_due = scan_next_item(&lost, &first);
}

static void on_egress(struct history *history, const struct message *notice)
{
    bool allowed = scan_bool(message_field(notice, "allowed"), false);
    bool lumped = !allowed && json_object_size(history->hosts) >= MAX_HOSTS;
    AUTO_JSON json_t *host = text_of(lumped ? BYTES("\"*\"") : message_field(notice, "host"));
    json_int_t port = lumped ? 0 : whole(scan_number(message_field(notice, "port"), 0));
    AUTO_FREE char *key = xasprintf("%s %lld %d", json_string_value(host), port, allowed);
    json_t *seen = json_object_get(json_object_get(history->hosts, key), "connections");
    json_object_set_new(history->hosts, key,
                        json_pack("{sO sI sb sI}", "host", host, "port", port, "allowed", allowed,
                                  "connections", json_integer_value(seen) + 1));
}

bool steps_add(struct history *history, const struct message *message, uint64_t offset)
{
    static const struct {
        enum channel channel;
        const char *type;
        void (*handle)(struct history *, const struct message *);
    } HANDLERS[] = {
        {CHANNEL_SHELL, "execute_request", on_request},
        {CHANNEL_IOPUB, "stream", on_stream},
        {CHANNEL_IOPUB, "execute_result", on_rich},
        {CHANNEL_IOPUB, "display_data", on_rich},
        {CHANNEL_IOPUB, "update_display_data", on_rich},
        {CHANNEL_IOPUB, "error", on_rich},
        {CHANNEL_SHELL, "execute_reply", on_reply},
        {CHANNEL_SHELL, "checkpoint_reply", on_checkpoint},
        {CHANNEL_SHELL, "rollback_reply", on_checkpoint},
        {CHANNEL_HOST, "kernel_started", on_start},
        {CHANNEL_HOST, "woke", on_wake},
        {CHANNEL_HOST, "egress", on_egress},
        {CHANNEL_HOST, JOURNAL_GAP, on_gap},
    };
    if (offset >= JOURNAL_MAX_OUTPUTS && !history->has_gap)
        steps_add_gap(history->record, "the journal was full, so outputs and hosts were left out");
    /* The channel counts: a jail can put any type on iopub. */
    for (size_t i = 0; i < COUNT_OF(HANDLERS); i++)
        if (message->channel == HANDLERS[i].channel && message_is(message, HANDLERS[i].type))
            HANDLERS[i].handle(history, message);
    if (message->channel == CHANNEL_HOST)
        on_event(history, message);
    return history->code_size <= RECEIPT_MAX_SIZE / 2;
}

struct history *steps_new(double last_written)
{
    struct history *history = xmalloc(sizeof *history);
    json_t *record = json_pack("{s[] sb}", "steps", "complete", true);
    *history = (struct history){record,
                                json_object(),
                                json_object_get(record, "steps"),
                                json_object(),
                                .last_written = last_written,
                                .began = clock_wall()};
    return history;
}

json_t *steps_finish(struct history **variable, struct error *err)
{
    AUTO_FREE struct history *history = TAKE(*variable);
    AUTO_JSON json_t *record = history->record, *hosts = history->hosts,
                     *written = history->written;
    if (history->cell_count || !history->ended)
        history->ended = clock_wall();
    while (history->cell_count)
        give_up_on(history, history->cells);
    free(history->cells);
    if (history->code_size > RECEIPT_MAX_SIZE / 2) {
        error_set(err, "this session has run more code than a receipt can hold");
        return NULL;
    }
    json_t *list = json_array(), *host;
    const char *key;
    json_object_foreach (hosts, key, host)
        json_array_append(list, host);
    json_object_set_new(record, "hosts", list);
    json_object_set_new(record, "usage",
                        json_pack("{sI sI sI}", "wall_ms", whole(history->wall_ms), "cpu_ms",
                                  whole(history->cpu_ms), "peak_memory",
                                  whole(history->peak_memory)));
    return json_pack("{sO sO sf sf}", "stated", record, "written", written, "began", history->began,
                     "ended", history->ended);
}

struct reading {
    struct lineage lineage;
    const atomic_bool *abandoned;
    struct history *history;
};

static bool visit(void *context, struct message *message, uint64_t offset)
{
    struct reading *reading = context;
    return steps_add(reading->history, message, offset) &&
           !(reading->abandoned && *reading->abandoned);
}

static int read_journal(void *context, struct buffer *answer, struct error *err)
{
    struct reading *reading = context;
    struct stat status;
    if (fstat(reading->lineage.journal, &status) < 0)
        return error_system(err, "cannot read the journal");
    reading->history = steps_new(seconds_of(status.st_mtim));
    int result = lineage_read(reading->lineage, visit, reading, err);
    AUTO_JSON json_t *all = steps_finish(&reading->history, err);
    tree_dump(answer, all);
    return all ? result : -1;
}

json_t *steps_read(struct lineage lineage, const atomic_bool *abandoned, struct error *err)
{
    struct reading reading = {lineage, abandoned};
    const struct unprivileged_task task = {
        read_journal, &reading, privilege_account(), {{lineage.journal, lineage.snapshots}, 2}};
    AUTO_BUFFER struct buffer answer = {0};
    if (unprivileged_call(&task, RECEIPT_MAX_SIZE, &answer, err) < 0)
        return NULL;
    return tree_parse(buffer_view(&answer), err);
}
