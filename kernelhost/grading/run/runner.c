#include "kernelhost/grading/run/runner.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/assets.h"
#include "base/json_view.h"
#include "base/units.h"
#include "kernelhost/grading/run/cell_listener.h"

#define MAX_OUTPUTS (32 * MIB) /* of one notebook */
#define STOP_MILLISECONDS 10000
#define MONITOR "__kernelhost_monitor__"
#define MONITOR_PREFIX "monitor:"
#define ARM BYTES("{\"w\":\"" MONITOR ".arm()\"}")
#define REPORT BYTES("{\"w\":\"" MONITOR ".report()\"}")

struct runner {
    const struct run *run;
    struct repaired *repaired;
    struct notebook_result *sheet;
    struct collector *collector;
    bool *survived; /* for each cell: it ran and the session lived, so a new one replays it */

    struct client *client; /* NULL between sessions */
    int socket;            /* a second handle on the client's, to see the session end */
    bool python;
    bool monitored;
    double deadline;
};

/* What came of one request. */
struct step {
    enum outcome ending;
    bool fatal; /* the session is not to be used again */
    struct message *reply;
};

static void step_free(struct step *step)
{
    message_release(&step->reply);
}

#define AUTO_STEP AUTO(step_free)

static bool asked_to_exit(const struct message *reply)
{
    for (struct bytes rest = message_field(reply, "payload"), item; scan_next_item(&rest, &item);)
        if (scan_equals(scan_get(item, "source"), "ask_exit"))
            return true;
    return false;
}

static struct step take_step(struct runner *runner, struct execution execution)
{
    static const struct {
        const char *status;
        enum outcome ending;
    } ENDINGS[] = {
        {"ok", OUTCOME_PASSED},          {"error", OUTCOME_FAILED},
        {"interrupted", OUTCOME_FAILED}, {"denied", OUTCOME_FAILED},
        {"timeout", OUTCOME_TIMEOUT},    {"out_of_memory", OUTCOME_OUT_OF_MEMORY},
        {"died", OUTCOME_DIED},
    };
    struct error gone;
    execution.timeout = MAX(runner->deadline - clock_now(), 0.01);
    struct step step = {OUTCOME_DIED, true, client_execute(runner->client, &execution, &gone)};
    if (!step.reply || asked_to_exit(step.reply))
        return step;

    step.ending = OUTCOME_UNRUN;
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++)
        if (scan_equals(message_extra(step.reply, "status"), ENDINGS[i].status))
            step.ending = ENDINGS[i].ending;
    if (step.ending == OUTCOME_PASSED && !scan_equals(message_field(step.reply, "status"), "ok"))
        step.ending = OUTCOME_FAILED;
    step.fatal = scan_equals(message_extra(step.reply, "state"), "lost") ||
                 step.ending == OUTCOME_OUT_OF_MEMORY || step.ending == OUTCOME_DIED ||
                 (step.ending == OUTCOME_TIMEOUT && !runner->run->strict);
    return step;
}

/* Appends what the monitor said in a reply, and returns whether it was the monitor. */
static bool hear_monitor(const struct message *reply, struct buffer *word)
{
    struct bytes answer = scan_get(message_field(reply, "user_expressions"), "w");
    scan_string(word, scan_get(scan_get(answer, "data"), "text/plain"));
    if (!bytes_start_with(buffer_view(word), MONITOR_PREFIX))
        return false;
    buffer_drop_front(word, strlen(MONITOR_PREFIX));
    return true;
}

/* Waits until the jail is gone, so that -j bounds the memory in use and the workspace is still. */
static void end_session(struct runner *runner)
{
    if (!runner->client)
        return;
    struct error ignored;
    AUTO_MESSAGE struct message *reply =
        client_ask(runner->client, CHANNEL_HOST, "stop", BYTES("{\"now\":true}"), &ignored);
    client_free(&runner->client);
    poll(&(struct pollfd){.fd = runner->socket, .events = POLLRDHUP}, 1, STOP_MILLISECONDS);
    close_fd(&runner->socket);
}

static void add_installation(struct buffer *expressions)
{
    AUTO_BUFFER struct buffer python = {0};
    buffer_add_text(&python, "exec(");
    scan_quote(&python, asset_get("kernelhost/grading/run/test_monitor.py"));
    buffer_add_text(&python, ", {'__name__': 'monitor'}) or " MONITOR ".report()");
    buffer_add_text(expressions, "{\"w\":");
    scan_quote(expressions, buffer_view(&python));
    buffer_add_char(expressions, '}');
}

/* The first request has none of the student's code, so a failure here is not a cell's. */
static int start_session(struct runner *runner, struct error *err)
{
    int socket = runner->run->open_session(runner->run->context, err);
    if (socket < 0)
        return -1;
    runner->socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    runner->client = client_new(socket);

    AUTO_BUFFER struct buffer expressions = {0};
    if (runner->python)
        add_installation(&expressions);
    AUTO_MESSAGE struct message *reply = client_execute(
        runner->client,
        &(struct execution){BYTES(""), .silent = true, .expressions = buffer_view(&expressions)},
        err);
    if (!reply)
        return -1;
    struct bytes status = message_extra(reply, "status");
    if (!scan_equals(status, "ok") && !scan_equals(status, "error")) {
        AUTO_FREE char *reason = scan_dup(message_field(reply, "evalue"));
        error_set(err, "the kernel did not start: %s", reason ? reason : "it gave no reason");
        return error_as(
            err, (enum error_kind)scan_number(message_extra(reply, "start_failure"), ERROR_FAILED));
    }
    AUTO_BUFFER struct buffer word = {0};
    runner->monitored = hear_monitor(reply, &word);
    return 0;
}

static char *cell_name(const struct runner *runner, size_t index)
{
    const struct master_cell *master = runner->repaired->origins[index].master;
    return master ? xstrdup(master->role.id) : xasprintf("Cell %zu", index + 1);
}

static bool out_of_time(const struct runner *runner)
{
    return clock_now() >= runner->deadline;
}

/* Each session that fails to catch up drops one more cell from the replay, so this ends. */
static int catch_up(struct runner *runner, size_t next, struct error *err)
{
    while (!runner->client && !out_of_time(runner)) {
        if (start_session(runner, err) < 0)
            return -1;
        for (size_t i = 0; i < next && runner->client; i++) {
            if (!runner->survived[i])
                continue;
            struct bytes code = buffer_view(&runner->repaired->notebook->cells[i]->source);
            AUTO_STEP struct step step = take_step(runner, (struct execution){code});
            if (!step.fatal)
                continue;
            AUTO_FREE char *name = cell_name(runner, i);
            if (!out_of_time(runner))
                notes_add(&runner->sheet->notes, SEVERITY_IF_POINTS_LOST,
                          "%s %s when it was run again, and was left out from then on.", name,
                          outcome_phrase(step.ending));
            runner->survived[i] = false;
            end_session(runner);
        }
    }
    return 0;
}

static void describe_error(char detail[static RESULT_MAX_TEXT], const struct outputs *outputs)
{
    for (size_t i = 0; i < outputs->count; i++) {
        AUTO_FREE char *name = scan_dup(output_field(&outputs->items[i], "ename"));
        AUTO_FREE char *text = scan_dup(output_field(&outputs->items[i], "evalue"));
        if (name && text)
            result_set_text(detail, "%s%s%.*s", name, text[0] ? ": " : "", (int)strcspn(text, "\n"),
                            text);
    }
}

static struct evidence gather_evidence(const struct runner *runner, const struct cell *cell,
                                       const struct step *step, const struct outputs *decisive)
{
    struct evidence evidence = {step->ending};
    AUTO_BUFFER struct buffer word = {0};
    if (!runner->monitored) {
        evidence_read_outputs(&evidence, decisive);
    } else if (step->reply && hear_monitor(step->reply, &word) && word.size) {
        /* In IPython, a semicolon at the end says that the value is not meant to be seen. */
        struct bytes code = bytes_trim(buffer_view(&cell->source));
        bool quiet = code.size && code.data[code.size - 1] == ';';
        evidence_read_value(&evidence, quiet ? BYTES("None") : buffer_view(&word));
    }
    return evidence;
}

static void mark_test(struct runner *runner, size_t index, const struct step *step,
                      const struct outputs *decisive)
{
    const struct cell *cell = runner->repaired->notebook->cells[index];
    const struct origin *origin = &runner->repaired->origins[index];
    const struct role *role = &origin->master->role;
    const struct notebook_result *reference = runner->run->reference;
    struct cell_score *mark = sheet_find(runner->sheet, role->id);
    struct evidence evidence = gather_evidence(runner, cell, step, decisive);

    mark->value = step->ending == OUTCOME_PASSED ? evidence.value : VALUE_UNKNOWN;
    mark->nbgrader = score_test_as_nbgrader(&evidence, &cell->outputs, role->points);
    mark->score =
        runner->run->strict
            ? mark->nbgrader
            : score_test(&evidence, decisive, role->points,
                         reference ? sheet_find(reference, role->id)->value : VALUE_UNKNOWN);
    describe_error(mark->detail, decisive);
    if (mark->nbgrader.outcome == OUTCOME_UNREADABLE)
        result_set_text(runner->sheet->nbgrader_failure, "%s", mark->nbgrader.cause);
    if (origin->matched_by != MATCH_BY_METADATA)
        mark->nbgrader = (struct score){
            OUTCOME_UNRUN, 0, "it gives 0 for a test that was deleted or lost its metadata"};
}

static void note_mishap(struct runner *runner, size_t index, const struct step *step)
{
    struct notebook_result *sheet = runner->sheet;
    const struct master_cell *master = runner->repaired->origins[index].master;
    AUTO_FREE char *name = cell_name(runner, index);

    /* A test that hangs has cost its own points; any other cell may have cost some later. */
    notes_add(&sheet->notes,
              master && role_is_test(&master->role) ? SEVERITY_NONE : SEVERITY_IF_POINTS_LOST,
              "%s %s. Grading went on without it, in a fresh kernel.", name,
              outcome_phrase(step->ending));
    if (!step->reply ||
        (scan_equals(message_extra(step->reply, "state"), "lost") && !asked_to_exit(step->reply)))
        result_set_text(sheet->nbgrader_failure,
                        "it discards a notebook whose kernel dies or ignores an interrupt");
}

static void run_cell(struct runner *runner, size_t index)
{
    struct cell *cell = runner->repaired->notebook->cells[index];
    const struct master_cell *master = runner->repaired->origins[index].master;
    bool test = master && role_is_test(&master->role);
    AUTO_LISTENER struct cell_listener listener = {runner->collector};
    struct execution execution = {buffer_view(&cell->source), .listener = listener_hear,
                                  .context = &listener};
    AUTO_STEP struct step step = {0};

    collector_begin(runner->collector, cell);
    if (test && runner->monitored) {
        step = take_step(runner, (struct execution){BYTES(""), .silent = true, .expressions = ARM});
        execution.expressions = REPORT;
        if (!bytes_trim(execution.code).size)
            execution.code = BYTES("pass");
    }
    if (!step.fatal) {
        step_free(&step);
        step = take_step(runner, execution);
    }

    if (test)
        mark_test(runner, index, &step, &listener.decisive);
    else if (!(master && master->role.solution) && !runner->sheet->setup_error[0])
        describe_error(runner->sheet->setup_error, &listener.decisive);
    runner->survived[index] = !step.fatal && step.ending != OUTCOME_TIMEOUT;
    if (step.fatal) {
        note_mishap(runner, index, &step);
        end_session(runner);
    }
}

static bool is_runnable(const struct runner *runner, size_t index)
{
    const struct cell *cell = runner->repaired->notebook->cells[index];
    const struct origin *origin = &runner->repaired->origins[index];
    if (origin->master && role_is_test(&origin->master->role))
        return true;
    return cell->type == CELL_CODE && !origin->skipped &&
           bytes_trim(buffer_view(&cell->source)).size;
}

static int run_cells(struct runner *runner, struct error *err)
{
    if (*runner->run->time_left > 0 && start_session(runner, err) < 0)
        return -1;
    runner->deadline = clock_now() + *runner->run->time_left;
    for (size_t i = 0; i < runner->repaired->notebook->count; i++) {
        if (!is_runnable(runner, i))
            continue;
        if (catch_up(runner, i, err) < 0)
            return -1;
        if (out_of_time(runner) || !runner->client) {
            AUTO_FREE char *name = cell_name(runner, i);
            notes_add(&runner->sheet->notes, SEVERITY_ALWAYS,
                      "%s and what follows did not run: the submission had used up its %s.", name,
                      duration_text(runner->run->time_limit).text);
            break;
        }
        run_cell(runner, i);
    }
    *runner->run->time_left = runner->deadline - clock_now();
    return 0;
}

/* An answer whose cell was lost may be somewhere else, so only an untouched one is no response. */
static void mark_answers(const struct repaired *repaired, struct notebook_result *sheet)
{
    for (size_t i = 0; i < repaired->notebook->count; i++) {
        const struct master_cell *master = repaired->origins[i].master;
        if (!master || !(master->role.solution || master->role.task))
            continue;
        bool untouched = master->role.solution && repaired->origins[i].matched_by &&
                         same_text(buffer_view(&repaired->notebook->cells[i]->source),
                                   buffer_view(&master->released));
        sheet_find(sheet, master->role.id)->score.outcome =
            untouched ? OUTCOME_NO_RESPONSE : OUTCOME_ANSWERED;
    }
}

int run_notebook(const struct run *run, struct repaired *repaired, struct notebook_result *sheet,
                 struct error *err)
{
    AUTO_FREE char *language = notebook_language(sheet->master->notebook);
    AUTO_FREE bool *survived = xcalloc(repaired->notebook->count + 1, sizeof(*survived));
    AUTO_COLLECTOR struct collector *collector = collector_new(repaired->notebook, MAX_OUTPUTS);
    struct runner runner = {run,
                            repaired,
                            sheet,
                            collector,
                            survived,
                            .socket = -1,
                            .python = !language || same(language, "python")};

    mark_answers(repaired, sheet);
    int status = run_cells(&runner, err);
    end_session(&runner);
    collector_finish(collector);
    return status;
}
