#include "kernelhost/grading/run/referee.h"

#include "base/json_view.h"
#include "notebooks/otter/otter.h"

#define OPEN GRADING_MODULE("judge") ".referee.open"
#define STUDENT GRADING_MODULE("student") ".student"
#define OVER BYTES("\"\"") /* answers a prompt when the other side has finished */

/* With more than this, a test that runs out of time may have spent it on the way between jails. */
#define MANY_EXCHANGES 1000

void ruling_free(struct ruling *ruling)
{
    step_free(&ruling->step);
    free(ruling->doubt);
    free(ruling->detail);
    free(ruling->note);
    free(ruling->suspicion);
    free(ruling->unfit);
    free(ruling->plan);
}

static const char *plan_of(const struct referee *referee, const struct master_cell *test)
{
    return referee->solution ? notebook_find_score(referee->solution, test->role.id)->plan : NULL;
}

bool referee_takes(const struct referee *referee, const struct master_cell *test)
{
    return plan_of(referee, test) != NULL;
}

void referee_watch(struct jailed_kernel *student)
{
    AUTO_STEP struct step step = jailed_run(student, SILENTLY(BYTES("")), STUDENT ".note_files()");
}

void referee_end(struct referee *referee)
{
    jailed_end(&referee->kernel);
    referee->next = 0;
}

/* Which of a cell's statements the referee runs ahead of a later test, or NULL for none. */
static const char *statements_wanted(const struct referee *referee, const struct master_cell *entry)
{
    if (entry->cell->type != CELL_CODE || cell_has_tag(entry->cell, "skip-execution"))
        return NULL;
    if (role_is_test(&entry->role))
        return referee_takes(referee, entry) ? NULL : "definitions";
    if (entry->role.solution || cell_has_tag(entry->cell, OTTER_ANSWER_TAG))
        return bytes_contain(buffer_view(&entry->cell->source), "import") ? "imports" : NULL;
    return "all";
}

/* Runs the instructor's cells above the test. Returns false if the session did not last. */
static bool prepare(struct referee *referee, const struct master_cell *test)
{
    const struct master *master = referee->solution->master;
    if (!referee->kernel.client) {
        AUTO_STEP struct step step =
            jailed_start(&referee->kernel, referee->answers ? OPEN "(True)" : OPEN "(False)");
        if (referee->kernel.venue->broken)
            return false;
    }
    while (master->cells + referee->next < test) {
        const struct master_cell *entry = &master->cells[referee->next++];
        const char *wanted = statements_wanted(referee, entry);
        if (!wanted)
            continue;
        AUTO_BUFFER struct buffer call = {0};
        buffer_add_text(&call, "referee.prepare(");
        scan_quote(&call, buffer_view(&entry->cell->source));
        buffer_printf(&call, ", '%s')", wanted);
        AUTO_STEP struct step step = jailed_run(&referee->kernel, SILENTLY(BYTES("")), call.data);
        if (step.fatal || step.ending != OUTCOME_PASSED)
            return false;
    }
    return true;
}

static void add_answers(struct buffer *request, const struct referee *referee)
{
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < referee->answers->count; i++) {
        const struct cell *cell = referee->answers->cells[i];
        if (cell->type == CELL_CODE &&
            !master_has_text(referee->solution->master, buffer_view(&cell->source)))
            buffer_printf(&text, "%.*s\n", BYTES_ARG(buffer_view(&cell->source)));
    }
    buffer_add_text(request, "\"answers\":");
    scan_quote(request, buffer_view(&text));
}

static char *call_to_judge(const struct referee *referee, const struct master_cell *test)
{
    AUTO_BUFFER struct buffer request = {0};
    buffer_add_text(&request, "{\"source\":");
    scan_quote(&request, buffer_view(&test->cell->source));
    buffer_printf(&request, ",\"public\":%zu,", master_public_lines(test));
    if (referee->answers)
        add_answers(&request, referee);
    else
        buffer_printf(&request, "\"plan\":%s", plan_of(referee, test));
    buffer_add_char(&request, '}');

    struct buffer call = {0};
    buffer_add_text(&call, "referee.judge(");
    scan_quote(&call, buffer_view(&request));
    buffer_add_char(&call, ')');
    return buffer_take(&call);
}

/* Of the student's kernel, only what cannot decide a score or reach into another cell. */
static void hear_student(void *listener, const struct message *message)
{
    bool picture = message_is(message, "display_data") &&
                   !scan_get(message_field(message, "transient"), "display_id").data;
    if (listener && (picture || message_is(message, "stream")))
        listener_hear(listener, message);
}

static void hear_referee(void *listener, const struct message *message)
{
    if (listener && message->channel == CHANNEL_IOPUB)
        listener_hear(listener, message);
}

/*
 * Each side's prompt is the answer to the other's, until the referee has finished. The student's
 * kernel prompts first, to say that it is listening. Returns the number of exchanges.
 */
static size_t relay(struct jailed_kernel *referee, struct step *judged,
                    struct jailed_kernel *student, struct step *served, bool listening)
{
    size_t exchanges = 0;
    for (struct message *question; (question = jailed_next(referee, judged)); exchanges++) {
        if (listening)
            client_answer(student->client, message_field(question, "prompt"));
        AUTO_MESSAGE struct message *answer = listening ? jailed_next(student, served) : NULL;
        struct bytes text = answer ? message_field(answer, "prompt") : NO_BYTES;
        client_answer(referee->client, scan_type(text) == SCAN_STRING ? text : OVER);
        listening = answer != NULL;
        message_release(&question);
    }
    while (listening) {
        client_answer(student->client, OVER);
        AUTO_MESSAGE struct message *more = jailed_next(student, served);
        listening = more != NULL;
    }
    return exchanges;
}

static void read_verdict(struct ruling *ruling, const struct step *judged)
{
    struct bytes verdict = buffer_view(&judged->said);
    buffer_truncate(&ruling->step.said, 0);
    scan_string(&ruling->step.said, scan_get(verdict, "value"));
    ruling->step.spoke = true;
    ruling->step.ending = OUTCOME_PASSED;
    ruling->doubt = scan_dup(scan_get(verdict, "doubt"));
    ruling->detail = scan_dup(scan_get(verdict, "detail"));
    ruling->note = scan_dup(scan_get(verdict, "note"));
    ruling->suspicion = scan_dup(scan_get(verdict, "suspicion"));
    ruling->unfit = scan_dup(scan_get(verdict, "unfit"));
    ruling->plan = scan_dup(scan_get(verdict, "plan"));
}

static struct bytes expression_error(const struct step *step, const char *member)
{
    struct bytes all = step->reply ? message_field(step->reply, "user_expressions") : NO_BYTES;
    return scan_get(scan_get(all, "w"), member);
}

/* For a referee that gave no verdict. Its state is unknown, so both sessions start again. */
static void abandon(struct ruling *ruling, const char *doubt, const struct step *judged)
{
    ruling->step.fatal = true;
    ruling->step.ending = OUTCOME_UNREADABLE;
    ruling->doubt = xstrdup(doubt);
    ruling->detail = judged ? scan_dup(expression_error(judged, "evalue")) : NULL;
}

struct ruling referee_judge(struct referee *referee, struct jailed_kernel *student,
                            const struct master_cell *test, struct cell_listener *listener)
{
    struct ruling ruling = {0};
    if (!prepare(referee, test)) {
        abandon(&ruling, "the cells above it did not finish in the referee's kernel", NULL);
        return ruling;
    }
    /* The student's cell is a real one, so that cells are numbered as they would be. */
    struct execution serving = {BYTES("pass"), .prompts = true, .listener = hear_student,
                                .context = listener};
    struct execution judging = {BYTES(""), .silent = true, .prompts = true,
                                .listener = hear_referee, .context = listener};
    AUTO_FREE char *call = call_to_judge(referee, test);
    AUTO_STEP struct step judged = {0};
    jailed_begin(student, &serving, STUDENT ".serve()");
    AUTO_MESSAGE struct message *greeting = jailed_next(student, &ruling.step);
    jailed_begin(&referee->kernel, &judging, call);
    size_t exchanges = relay(&referee->kernel, &judged, student, &ruling.step, greeting != NULL);
    if (listener && ruling.step.reply)
        listener_hear(listener, ruling.step.reply);

    /* An expression swallows the interrupt that comes when memory is nearly used up. */
    if (ruling.step.ending == OUTCOME_PASSED &&
        scan_equals(expression_error(&ruling.step, "ename"), "KeyboardInterrupt")) {
        ruling.step.ending = OUTCOME_OUT_OF_MEMORY;
        ruling.step.fatal = true;
    }
    bool late = ruling.step.ending == OUTCOME_TIMEOUT || judged.ending == OUTCOME_TIMEOUT;
    if (late && exchanges > MANY_EXCHANGES)
        abandon(&ruling, "it ran out of time over very many calls between answer and test", NULL);
    else if (late)
        ruling.step.ending = OUTCOME_TIMEOUT;
    else if (!ruling.step.fatal && (judged.fatal || !judged.spoke))
        abandon(&ruling, "the referee's kernel could not finish it", &judged);
    else if (!ruling.step.fatal && ruling.step.ending == OUTCOME_PASSED)
        read_verdict(&ruling, &judged);
    return ruling;
}
