#include "kernelhost/grading/run/runner.h"

#include "base/assets.h"
#include "base/json_view.h"
#include "base/units.h"
#include "kernelhost/grading/run/scoring.h"

#define MAX_OUTPUTS (32 * MIB) /* of one notebook */
#define MONITOR "__kernelhost_monitor__"
#define MONITOR_SOURCE "guest/python/kernelhost_engine/grading/monitor.py"

struct runner {
    struct run *run;
    struct repaired *repaired;
    struct notebook_result *result;
    struct collector *collector;
    bool *survived; /* for each cell: it ran and the session lived, so a new one replays it */

    struct jailed_kernel student;
    struct referee referee;
    bool monitored;
};

static const struct master_cell *test_at(const struct runner *runner, size_t index)
{
    const struct master_cell *master = runner->repaired->origins[index].master;
    return master && role_is_test(&master->role) ? master : NULL;
}

static char *cell_name(const struct runner *runner, size_t index)
{
    const struct master_cell *master = runner->repaired->origins[index].master;
    return master ? xstrdup(master->role.id) : xasprintf("Cell %zu", index + 1);
}

static bool can_go_on(const struct runner *runner)
{
    return !runner->run->venue.broken && clock_now() < runner->run->venue.deadline;
}

/* By nbgrader's rules, a kernel goes on after a cell that was interrupted. */
static bool ends_session(const struct runner *runner, const struct step *step)
{
    return step->fatal || (step->ending == OUTCOME_TIMEOUT && !runner->run->strict);
}

static bool needs_monitor(const struct runner *runner)
{
    AUTO_FREE char *language = notebook_language(runner->result->master->notebook);
    bool needed = runner->run->trial;
    for (size_t i = 0; i < runner->repaired->notebook->count; i++)
        needed |= test_at(runner, i) && !referee_takes(&runner->referee, test_at(runner, i));
    return needed && (!language || same(language, "python"));
}

static void start_session(struct runner *runner)
{
    AUTO_BUFFER struct buffer installation = {0};
    if (needs_monitor(runner)) {
        buffer_add_text(&installation, "exec(");
        scan_quote(&installation, asset_get(MONITOR_SOURCE));
        buffer_add_text(&installation, ", {'__name__': 'monitor'}) or " MONITOR ".report()");
    }
    AUTO_STEP struct step step = jailed_start(&runner->student, installation.data);
    runner->monitored = step.spoke;
    if (runner->run->trial && !runner->run->venue.broken)
        referee_watch(&runner->student);
    if (runner->result->master->otter && !runner->run->venue.broken) {
        step_free(&step);
        step =
            jailed_run(&runner->student, SILENTLY(BYTES("")), GRADING_MODULE("otter") ".install()");
    }
}

static void end_sessions(struct runner *runner)
{
    jailed_end(&runner->student);
    referee_end(&runner->referee);
}

/* In the student's kernel. `listener` is NULL for a replay. */
static struct step run_there(struct runner *runner, size_t index, struct cell_listener *listener)
{
    struct execution execution = {buffer_view(&runner->repaired->notebook->cells[index]->source),
                                  .listener = listener ? listener_hear : NULL, .context = listener};
    const struct otter_parts *otter = runner->result->master->otter;
    struct bytes prologue = otter ? buffer_view(&otter->prologue) : BYTES("");
    bool watched = listener && runner->monitored && test_at(runner, index);
    if (watched || prologue.size) {
        struct step before =
            jailed_run(&runner->student, SILENTLY(prologue), watched ? MONITOR ".arm()" : NULL);
        if (ends_session(runner, &before))
            return before;
        step_free(&before);
    }
    if (watched && !bytes_trim(execution.code).size)
        execution.code = BYTES("pass");
    return jailed_run(&runner->student, execution, watched ? MONITOR ".report()" : NULL);
}

static bool is_refereed(const struct runner *runner, size_t index)
{
    return test_at(runner, index) && referee_takes(&runner->referee, test_at(runner, index));
}

static struct ruling execute(struct runner *runner, size_t index, struct cell_listener *listener)
{
    if (is_refereed(runner, index))
        return referee_judge(&runner->referee, &runner->student, test_at(runner, index), listener);
    return (struct ruling){run_there(runner, index, listener)};
}

/* Each session that fails to catch up drops one more cell from the replay, so this ends. */
static void catch_up(struct runner *runner, size_t next)
{
    while (!runner->student.client && can_go_on(runner)) {
        start_session(runner);
        for (size_t i = 0; i < next && runner->student.client && can_go_on(runner); i++) {
            if (!runner->survived[i])
                continue;
            AUTO_RULING struct ruling ruling = execute(runner, i, NULL);
            if (!ends_session(runner, &ruling.step))
                continue;
            AUTO_FREE char *name = cell_name(runner, i);
            if (can_go_on(runner))
                notes_add(&runner->result->notes, SEVERITY_IF_POINTS_LOST,
                          "%s %s when it was run again, and was left out from then on.", name,
                          outcome_phrase(ruling.step.ending));
            runner->survived[i] = false;
            end_sessions(runner);
        }
    }
}

static void note_mishap(struct runner *runner, size_t index, const struct step *step)
{
    AUTO_FREE char *name = cell_name(runner, index);

    /* A test that hangs has cost its own points; any other cell may have cost some later. */
    notes_add(&runner->result->notes,
              test_at(runner, index) ? SEVERITY_NONE : SEVERITY_IF_POINTS_LOST,
              "%s %s. Grading went on without it, in a fresh kernel.", name,
              outcome_phrase(step->ending));
    if (step->reply && scan_equals(message_extra(step->reply, "state"), "lost") &&
        !step_asked_to_exit(step))
        result_set_text(runner->result->nbgrader_failure,
                        "it discards a notebook whose kernel dies or ignores an interrupt");
}

static bool lacked_space(const struct outputs *decisive)
{
    for (size_t i = 0; i < decisive->count; i++) {
        struct bytes text = output_field(&decisive->items[i], "evalue");
        if (bytes_contain(text, strerror(ENOSPC)) || bytes_contain(text, strerror(EDQUOT)))
            return true;
    }
    return false;
}

/* The tests after one that the referee gives up must find what it would have left. */
static void make_up_for(struct runner *runner, size_t index, struct ruling *ruling)
{
    if (!runner->run->trial || !is_refereed(runner, index) || ends_session(runner, &ruling->step) ||
        notebook_find_score(runner->result, test_at(runner, index)->role.id)->plan)
        return;
    step_free(&ruling->step);
    ruling->step = run_there(runner, index, NULL);
}

static void run_cell(struct runner *runner, size_t index)
{
    struct cell *cell = runner->repaired->notebook->cells[index];
    const struct origin *origin = &runner->repaired->origins[index];
    AUTO_LISTENER struct cell_listener listener = {runner->collector};
    collector_begin(runner->collector, cell);
    AUTO_RULING struct ruling ruling = execute(runner, index, &listener);

    struct finished_test test = {cell, origin, &listener.decisive, &ruling,
                                 runner->monitored || is_refereed(runner, index)};
    if (test_at(runner, index))
        score_finished_test(runner->run, &test, runner->result);
    else if (!(origin->master && origin->master->role.solution) && !runner->result->setup_error[0])
        describe_error(runner->result->setup_error, &listener.decisive);
    make_up_for(runner, index, &ruling);

    runner->run->out_of_space |= lacked_space(&listener.decisive);
    runner->survived[index] = !ruling.step.fatal && ruling.step.ending != OUTCOME_TIMEOUT;
    if (ends_session(runner, &ruling.step)) {
        note_mishap(runner, index, &ruling.step);
        end_sessions(runner);
    }
}

static bool is_runnable(const struct runner *runner, size_t index)
{
    const struct cell *cell = runner->repaired->notebook->cells[index];
    return test_at(runner, index) ||
           (cell->type == CELL_CODE && !runner->repaired->origins[index].skipped &&
            bytes_trim(buffer_view(&cell->source)).size);
}

static void run_cells(struct runner *runner)
{
    struct run *run = runner->run;
    if (run->time_left > 0)
        start_session(runner);
    run->venue.deadline = clock_now() + run->time_left;
    for (size_t i = 0; i < runner->repaired->notebook->count; i++) {
        if (!is_runnable(runner, i))
            continue;
        catch_up(runner, i);
        if (!can_go_on(runner)) {
            AUTO_FREE char *name = cell_name(runner, i);
            if (!run->venue.broken)
                notes_add(&runner->result->notes, SEVERITY_ALWAYS,
                          "%s and what follows did not run: the submission had used up its %s.",
                          name, duration_text(run->time_limit).text);
            break;
        }
        run_cell(runner, i);
    }
    run->time_left = run->venue.deadline - clock_now();
}

int run_notebook(struct run *run, struct repaired *repaired, struct notebook_result *result,
                 struct error *err)
{
    AUTO_FREE bool *survived = xcalloc(repaired->notebook->count + 1, sizeof(*survived));
    AUTO_COLLECTOR struct collector *collector = collector_new(repaired->notebook, MAX_OUTPUTS);
    struct runner runner = {
        run,
        repaired,
        result,
        collector,
        survived,
        .student = {&run->venue, PARTY_STUDENT},
        .referee = {{&run->venue, PARTY_REFEREE},
                    run->reference,
                    run->trial ? repaired->notebook : NULL},
    };
    score_answers(repaired, result);
    run_cells(&runner);
    end_sessions(&runner);
    collector_finish(collector);
    *err = run->venue.fault;
    return run->venue.broken ? -1 : 0;
}
