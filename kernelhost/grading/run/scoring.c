#include "kernelhost/grading/run/scoring.h"

#include <ctype.h>
#include <stdio.h>

#include "base/json_view.h"
#include "base/text.h"
#include "notebooks/nbgrader/hint.h"

void describe_error(char detail[static RESULT_MAX_TEXT], const struct outputs *outputs)
{
    for (size_t i = 0; i < outputs->count; i++) {
        AUTO_FREE char *name = scan_dup(output_field(&outputs->items[i], "ename"));
        AUTO_FREE char *text = scan_dup(output_field(&outputs->items[i], "evalue"));
        if (name && text)
            result_set_text(detail, "%s%s%.*s", name, text[0] ? ": " : "", (int)strcspn(text, "\n"),
                            text);
    }
}

static struct evidence gather_evidence(const struct finished_test *test)
{
    const struct step *step = &test->ruling->step;
    struct evidence evidence = {step->ending};
    if (!test->watched) {
        evidence_read_outputs(&evidence, test->decisive);
    } else if (step->said.size) {
        /* In IPython, a semicolon at the end says that the value is not meant to be seen. */
        struct bytes code = bytes_trim(buffer_view(&test->cell->source));
        bool quiet = code.size && code.data[code.size - 1] == ';';
        evidence_read_value(&evidence, quiet ? BYTES("None") : buffer_view(&step->said));
    }
    return evidence;
}

/* A test that gives partial credit does not raise, and may print its message instead. */
static void find_hint(struct cell_score *score, const struct finished_test *test)
{
    AUTO_BUFFER struct buffer failure = {0};
    AUTO_BUFFER struct buffer hint = {0};
    for (size_t i = 0; i < test->decisive->count; i++)
        scan_string(&failure, output_field(&test->decisive->items[i], "evalue"));
    for (size_t i = 0; i < test->cell->outputs.count && !score->detail[0]; i++)
        multiline_text(&failure, output_field(&test->cell->outputs.items[i], "text"));
    hint_find(&hint, buffer_view(&test->cell->source), buffer_view(&failure));
    result_set_text(score->hint, "%.*s", BYTES_ARG(bytes_trim(buffer_view(&hint))));
}

static void apply_ruling(struct cell_score *score, const struct ruling *ruling, struct notes *notes)
{
    const struct role *role = &score->cell->role;
    if (ruling->doubt) {
        score->score = (struct score){OUTCOME_UNREADABLE};
        snprintf(score->score.cause, sizeof(score->score.cause), "%.*s",
                 BYTES_ARG(utf8_head(bytes_of(ruling->doubt), sizeof(score->score.cause) - 1)));
        result_set_text(score->detail, "%s", ruling->detail ? ruling->detail : "");
    } else if (ruling->note || (ruling->suspicion && score->score.points < role->points)) {
        notes_add(notes, SEVERITY_ALWAYS, "%s %s.", role->id,
                  ruling->note ? ruling->note : ruling->suspicion);
    }
}

/* The plan is kept only if the solution fared through the referee as it did without. */
static void conclude_trial(struct cell_score *tried, const struct cell_score *plain,
                           const struct ruling *ruling)
{
    if (ruling->unfit || ruling->doubt)
        result_set_text(tried->unrefereed, "%s", ruling->unfit ? ruling->unfit : ruling->doubt);
    else if (!ruling->plan || tried->score.outcome != OUTCOME_PASSED ||
             tried->value != plain->value)
        result_set_text(tried->unrefereed, "the solution does not pass it from a second jail%s%s",
                        tried->detail[0] ? ": " : "", tried->detail);
    else
        tried->plan = xstrdup(ruling->plan);
}

void score_finished_test(const struct run *run, const struct finished_test *test,
                         struct notebook_result *result)
{
    const struct role *role = &test->origin->master->role;
    const struct cell_score *plain =
        run->reference ? notebook_find_score(run->reference, role->id) : NULL;
    struct cell_score *score = notebook_find_score(result, role->id);
    struct evidence evidence = gather_evidence(test);

    score->value = evidence.ending == OUTCOME_PASSED ? evidence.value : VALUE_UNKNOWN;
    score->nbgrader = score_test_as_nbgrader(&evidence, &test->cell->outputs, role->points);
    score->score = run->strict ? score->nbgrader
                               : score_test(&evidence, test->decisive, role->points,
                                            plain ? plain->value : VALUE_UNKNOWN);
    describe_error(score->detail, test->decisive);
    if (score->score.points < role->points && (score->cell->withheld.size || !score->detail[0]))
        find_hint(score, test);
    apply_ruling(score, test->ruling, &result->notes);
    if (run->trial && plain && plain->plan)
        conclude_trial(score, plain, test->ruling);

    /* What nbgrader would make of a test that the referee broke off is not known. */
    if (test->ruling->doubt)
        score->nbgrader = (struct score){OUTCOME_UNRUN};
    if (result->master->otter)
        score->nbgrader = score->score; /* there is nothing to compare */
    else if (score->nbgrader.outcome == OUTCOME_UNREADABLE)
        result_set_text(result->nbgrader_failure, "%s", score->nbgrader.cause);
    if (test->origin->matched_by != MATCH_BY_METADATA)
        score->nbgrader = (struct score){
            OUTCOME_UNRUN, 0, "it gives 0 for a test that was deleted or lost its metadata"};
}

bool hash_own_work(const struct repaired *repaired, const struct master *master,
                   struct hasher *hash)
{
    AUTO_BUFFER struct buffer work = {0};
    for (size_t i = 0; i < repaired->notebook->count; i++) {
        struct bytes text = buffer_view(&repaired->notebook->cells[i]->source);
        if (master_has_text(master, text))
            continue;
        for (size_t at = 0; at < text.size; at++)
            if (!isspace((unsigned char)text.data[at]))
                buffer_add_char(&work, text.data[at]);
    }
    hasher_add_field(hash, buffer_view(&work));
    return work.size > 0;
}

/* An answer whose cell was lost may be somewhere else, so only an untouched one is no response. */
void score_answers(const struct repaired *repaired, struct notebook_result *result)
{
    struct hasher hash = {0};
    hash_own_work(repaired, result->master, &hash);
    struct digest everything = hasher_finish(&hash);
    for (size_t i = 0; i < repaired->notebook->count; i++) {
        const struct master_cell *master = repaired->origins[i].master;
        struct cell_score *score = master ? notebook_find_score(result, master->role.id) : NULL;
        struct bytes text = buffer_view(&repaired->notebook->cells[i]->source);
        if (!score)
            continue;
        score->answer = master->role.solution ? digest_of(text) : everything;
        if (role_is_test(&master->role))
            continue;
        bool untouched = master->role.solution && repaired->origins[i].matched_by &&
                         same_text(text, buffer_view(&master->released));
        score->score.outcome = untouched ? OUTCOME_NO_RESPONSE : OUTCOME_ANSWERED;
    }
}
