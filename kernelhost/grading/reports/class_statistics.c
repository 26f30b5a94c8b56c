#include "kernelhost/grading/reports/class_statistics.h"

#include <math.h>
#include <stdio.h>

struct class_statistics statistics_new(const struct assignment *assignment)
{
    struct class_statistics statistics = {.maximum = assignment_points(assignment, false)};
    bool whole = statistics.maximum >= 5 && statistics.maximum < STATISTICS_MAX_BINS;
    statistics.bin_width = whole || !statistics.maximum ? 1 : statistics.maximum / 10;
    statistics.bin_count = (size_t)(statistics.maximum / statistics.bin_width + 1e-9) + 1;

    AUTO_RESULT struct result *shape = result_new(assignment, "");
    for (const struct notebook_result *scored = shape->notebooks;
         scored < shape->notebooks + assignment->count; scored++)
        for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
             mark++)
            if (role_has_points(&mark->cell->role))
                *APPEND(statistics.questions, statistics.question_count) =
                    (struct question_statistics){question_name(shape, scored, mark),
                                                 mark->cell->title, &mark->cell->role};
    return statistics;
}

static void count_cause(struct class_statistics *statistics, size_t question,
                        const struct cell_score *mark, const char *student)
{
    const char *cause =
        mark->score.cause[0] ? mark->score.cause : outcome_phrase(mark->score.outcome);
    size_t at = 0;
    while (at < statistics->cause_count && (statistics->causes[at].question != question ||
                                            !same(statistics->causes[at].cause, cause)))
        at++;
    if (at == STATISTICS_MAX_CAUSES) {
        statistics->uncounted++;
        return;
    }
    if (at == statistics->cause_count) {
        struct cause_statistics *first = APPEND(statistics->causes, statistics->cause_count);
        first->question = question;
        snprintf(first->cause, sizeof(first->cause), "%s", cause);
        if (mark->score.outcome == OUTCOME_FAILED && !same(mark->detail, cause))
            memcpy(first->example, mark->detail, sizeof(first->example));
    }
    if (statistics->causes[at].count++ < STATISTICS_MAX_NAMES)
        strings_add(&statistics->causes[at].students, student);
}

void statistics_add(struct class_statistics *statistics, const struct result *result)
{
    statistics->statuses[result_status(result)]++;
    if (!result_has_score(result))
        return;
    double score = result_totals(result).score;
    statistics->sum += score;
    statistics->bins[(size_t)MIN(score / statistics->bin_width + 1e-9,
                                 (double)statistics->bin_count - 1)]++;

    size_t index = 0;
    for (size_t i = 0; i < result->assignment->count; i++) {
        const struct notebook_result *scored = &result->notebooks[i];
        for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
             mark++) {
            const struct role *role = &mark->cell->role;
            if (!role_has_points(role))
                continue;
            struct question_statistics *question = &statistics->questions[index++];
            bool awaiting = mark_awaits_marking(scored, mark);
            bool full = role_is_test(role) && isnan(mark->manual)
                            ? mark->score.outcome == OUTCOME_PASSED
                            : !awaiting && mark_points(scored, mark) >= role->points;
            question->awaiting += awaiting;
            question->scored += !awaiting;
            question->full += full;
            question->points += awaiting ? 0 : mark_points(scored, mark);
            if (role_is_test(role) && !full)
                count_cause(statistics, index - 1, mark, result->student);
        }
    }
}

static int commonest_first(const void *left, const void *right)
{
    const struct cause_statistics *a = left, *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    if (a->question != b->question)
        return a->question < b->question ? -1 : 1;
    return strcmp(a->cause, b->cause);
}

void statistics_sort(struct class_statistics *statistics)
{
    if (statistics->cause_count)
        qsort(statistics->causes, statistics->cause_count, sizeof(*statistics->causes),
              commonest_first);
}

void statistics_free(struct class_statistics *statistics)
{
    for (size_t i = 0; i < statistics->question_count; i++)
        free(statistics->questions[i].name);
    for (size_t i = 0; i < statistics->cause_count; i++)
        strings_free(&statistics->causes[i].students);
    free(statistics->questions);
    free(statistics->causes);
}
