#include "kernelhost/grading/reports/class_statistics.h"

#include <math.h>
#include <stdio.h>

struct tally tally_new(const struct assignment *assignment)
{
    struct tally tally = {.maximum = assignment_points(assignment, false)};
    bool whole = tally.maximum >= 5 && tally.maximum < TALLY_MAX_BINS;
    tally.bin_width = whole || !tally.maximum ? 1 : tally.maximum / 10;
    tally.bin_count = (size_t)(tally.maximum / tally.bin_width + 1e-9) + 1;

    AUTO_RESULT struct result *shape = result_new(assignment, "");
    for (const struct sheet *sheet = shape->sheets; sheet < shape->sheets + assignment->count;
         sheet++)
        for (const struct mark *mark = sheet->marks; mark < sheet->marks + sheet->count; mark++)
            if (role_has_points(&mark->cell->role))
                *APPEND(tally.questions, tally.question_count) =
                    (struct question_tally){question_name(shape, sheet, mark), &mark->cell->role};
    return tally;
}

static void count_cause(struct tally *tally, size_t question, const struct mark *mark,
                        const char *student)
{
    const char *cause =
        mark->score.cause[0] ? mark->score.cause : outcome_phrase(mark->score.outcome);
    size_t at = 0;
    while (at < tally->cause_count &&
           (tally->causes[at].question != question || !same(tally->causes[at].cause, cause)))
        at++;
    if (at == TALLY_MAX_CAUSES) {
        tally->uncounted++;
        return;
    }
    if (at == tally->cause_count) {
        struct cause_tally *first = APPEND(tally->causes, tally->cause_count);
        first->question = question;
        snprintf(first->cause, sizeof(first->cause), "%s", cause);
        if (mark->score.outcome == OUTCOME_FAILED && !same(mark->detail, cause))
            memcpy(first->example, mark->detail, sizeof(first->example));
    }
    if (tally->causes[at].count++ < TALLY_MAX_NAMES)
        strings_add(&tally->causes[at].students, student);
}

void tally_add(struct tally *tally, const struct result *result)
{
    tally->standings[result_standing(result)]++;
    if (!result_has_score(result))
        return;
    double score = result_totals(result).score;
    tally->sum += score;
    tally->bins[(size_t)MIN(score / tally->bin_width + 1e-9, (double)tally->bin_count - 1)]++;

    size_t index = 0;
    for (size_t i = 0; i < result->assignment->count; i++) {
        const struct sheet *sheet = &result->sheets[i];
        for (const struct mark *mark = sheet->marks; mark < sheet->marks + sheet->count; mark++) {
            const struct role *role = &mark->cell->role;
            if (!role_has_points(role))
                continue;
            struct question_tally *question = &tally->questions[index++];
            bool awaiting = mark_awaits_marking(sheet, mark);
            bool full = role_is_test(role) && isnan(mark->manual)
                            ? mark->score.outcome == OUTCOME_PASSED
                            : !awaiting && mark_points(sheet, mark) >= role->points;
            question->awaiting += awaiting;
            question->scored += !awaiting;
            question->full += full;
            question->points += awaiting ? 0 : mark_points(sheet, mark);
            if (role_is_test(role) && !full)
                count_cause(tally, index - 1, mark, result->student);
        }
    }
}

static int commonest_first(const void *left, const void *right)
{
    const struct cause_tally *a = left, *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    if (a->question != b->question)
        return a->question < b->question ? -1 : 1;
    return strcmp(a->cause, b->cause);
}

void tally_sort(struct tally *tally)
{
    if (tally->cause_count)
        qsort(tally->causes, tally->cause_count, sizeof(*tally->causes), commonest_first);
}

void tally_free(struct tally *tally)
{
    for (size_t i = 0; i < tally->question_count; i++)
        free(tally->questions[i].name);
    for (size_t i = 0; i < tally->cause_count; i++)
        strings_free(&tally->causes[i].students);
    free(tally->questions);
    free(tally->causes);
}
