#include "kernelhost/grading/course/result.h"

#include <math.h>
#include <stdio.h>

#include "base/text.h"

struct result *result_new(const struct assignment *assignment, const char *student)
{
    struct result *result = xcalloc(1, sizeof(*result));
    result->assignment = assignment;
    result->student = xstrdup(student);
    result->timestamp = NAN;
    result->notebooks = xcalloc(assignment->count, sizeof(*result->notebooks));
    for (size_t i = 0; i < assignment->count; i++) {
        struct notebook_result *scored = &result->notebooks[i];
        scored->master = assignment->masters[i];
        for (size_t m = 0; m < scored->master->count; m++) {
            const struct master_cell *cell = &scored->master->cells[m];
            if (cell->role.solution || role_has_points(&cell->role))
                *APPEND(scored->marks, scored->count) =
                    (struct cell_score){.cell = cell, .stored = NAN, .manual = NAN, .extra = NAN};
        }
    }
    return result;
}

void result_destroy(struct result **variable)
{
    struct result *result = TAKE(*variable);
    if (!result)
        return;
    for (size_t i = 0; i < result->assignment->count; i++) {
        for (size_t m = 0; m < result->notebooks[i].count; m++) {
            free(result->notebooks[i].marks[m].comment);
            free(result->notebooks[i].marks[m].plan);
        }
        free(result->notebooks[i].marks);
        notes_free(&result->notebooks[i].notes);
    }
    free(result->notebooks);
    free(result->student);
    free(result->first_name);
    free(result->last_name);
    free(result->email);
    free(result->lms_id);
    free(result);
}

void result_reset(struct result *result)
{
    result->problem[0] = '\0';
    result->fault = 0;
    result->reviewed = false;
    result->fingerprint = (struct digest){0};
    for (size_t i = 0; i < result->assignment->count; i++) {
        struct notebook_result *scored = &result->notebooks[i];
        scored->state = NOTEBOOK_NOT_GRADED;
        scored->setup_error[0] = scored->nbgrader_failure[0] = '\0';
        notes_free(&scored->notes);
        for (struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
             mark++) {
            mark->score = mark->nbgrader = (struct score){0};
            mark->value = VALUE_UNKNOWN;
            mark->detail[0] = mark->hint[0] = mark->unrefereed[0] = '\0';
            mark->answer = (struct digest){0};
            mark->stale = false;
            free_pointer(&mark->plan);
        }
    }
}

PRINTF(2, 0)
static void set_text(char field[static RESULT_MAX_TEXT], const char *format, va_list arguments)
{
    AUTO_BUFFER struct buffer raw = {0};
    AUTO_BUFFER struct buffer valid = {0};
    AUTO_BUFFER struct buffer line = {0};
    buffer_vprintf(&raw, format, arguments);
    utf8_repair(&valid, bytes_first(buffer_view(&raw), RESULT_MAX_TEXT));
    text_escape_controls(&line, buffer_view(&valid));
    snprintf(field, RESULT_MAX_TEXT, "%.*s",
             BYTES_ARG(utf8_head(buffer_view(&line), RESULT_MAX_TEXT - 1)));
}

void result_set_text(char field[static RESULT_MAX_TEXT], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_text(field, format, arguments);
    va_end(arguments);
}

void result_refuse(struct result *result, const char *format, ...)
{
    if (result->problem[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    set_text(result->problem, format, arguments);
    va_end(arguments);
}

struct cell_score *notebook_find_score(const struct notebook_result *scored, const char *id)
{
    for (size_t m = 0; m < scored->count; m++)
        if (same(scored->marks[m].cell->role.id, id))
            return &scored->marks[m];
    return NULL;
}

double mark_automatic(const struct notebook_result *scored, const struct cell_score *mark)
{
    if (scored->state == NOTEBOOK_NOT_GRADED || mark->score.outcome == OUTCOME_ANSWERED)
        return NAN;
    return mark->score.points;
}

double mark_points(const struct notebook_result *scored, const struct cell_score *mark)
{
    double base = isnan(mark->manual) ? mark_automatic(scored, mark) : mark->manual;
    return (isnan(base) ? 0 : base) + (isnan(mark->extra) ? 0 : mark->extra);
}

bool mark_awaits_marking(const struct notebook_result *scored, const struct cell_score *mark)
{
    return role_has_points(&mark->cell->role) && isnan(mark->manual) &&
           isnan(mark_automatic(scored, mark));
}

bool mark_in_doubt(const struct notebook_result *scored, const struct cell_score *mark)
{
    return scored->state == NOTEBOOK_GRADED && role_is_test(&mark->cell->role) &&
           isnan(mark->manual) &&
           (mark->score.outcome == OUTCOME_UNREADABLE || mark->score.outcome == OUTCOME_UNRUN);
}

/* Sums of decimal fractions gather binary dust, which no report should show. */
static double tidy(double points)
{
    return round(points * 1e9) / 1e9;
}

static struct totals total(const struct notebook_result *notebooks, size_t count)
{
    struct totals sum = {0};
    for (const struct notebook_result *scored = notebooks; scored < notebooks + count; scored++) {
        sum.penalty = tidy(sum.penalty + scored->penalty);
        for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
             mark++) {
            sum.raw = tidy(sum.raw + mark_points(scored, mark));
            sum.maximum = tidy(sum.maximum + mark->cell->role.points);
            sum.awaiting += mark_awaits_marking(scored, mark);
            if (!role_is_test(&mark->cell->role))
                continue;
            sum.tests = tidy(sum.tests + mark->score.points);
            sum.tests_maximum = tidy(sum.tests_maximum + mark->cell->role.points);
            if (!scored->nbgrader_failure[0])
                sum.nbgrader = tidy(sum.nbgrader + mark->nbgrader.points);
        }
    }
    sum.score = MAX(0, tidy(sum.raw - sum.penalty));
    return sum;
}

struct totals notebook_totals(const struct notebook_result *scored)
{
    return total(scored, 1);
}

struct totals result_totals(const struct result *result)
{
    return total(result->notebooks, result->assignment->count);
}

void notebook_list_warnings(const struct notebook_result *scored, struct strings *warnings)
{
    bool lost_points = false;
    for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
         mark++) {
        lost_points |= role_is_test(&mark->cell->role) && isnan(mark->manual) &&
                       mark->score.points < mark->cell->role.points;
        if (mark_in_doubt(scored, mark) && mark->score.outcome == OUTCOME_UNREADABLE)
            strings_addf(warnings, "%s scored 0: %s.", mark->cell->role.id, mark->score.cause);
        if (mark->stale)
            strings_addf(warnings, "%s was marked by hand before the answer changed.",
                         mark->cell->role.id);
    }
    enum severity least = lost_points ? SEVERITY_IF_POINTS_LOST : SEVERITY_ALWAYS;
    for (size_t i = 0; i < scored->notes.count; i++)
        if (scored->notes.items[i].severity >= least)
            strings_add(warnings, scored->notes.items[i].text);
}

enum grade_status result_status(const struct result *result)
{
    if (!result->submitted)
        return GRADE_STATUS_NOT_SUBMITTED;

    /* What could not be run still has a score once a person has marked all of it. */
    struct totals totals = result_totals(result);
    if (result->problem[0])
        return totals.awaiting || !totals.maximum ? GRADE_STATUS_NOT_GRADED : GRADE_STATUS_GRADED;
    AUTO_STRINGS struct strings warnings = {0};
    for (size_t i = 0; i < result->assignment->count; i++)
        notebook_list_warnings(&result->notebooks[i], &warnings);
    return warnings.count && !result->reviewed ? GRADE_STATUS_NEEDS_REVIEW : GRADE_STATUS_GRADED;
}

const char *grade_status_name(enum grade_status status)
{
    static const char *const NAMES[] = {"graded", "needs review", "not graded", "not submitted"};
    return NAMES[status];
}

struct number points_text(double points)
{
    struct number number;
    snprintf(number.text, sizeof(number.text), "%.12g", round(points * 1e4) / 1e4);
    return number;
}

char *question_name(const struct result *result, const struct notebook_result *scored,
                    const struct cell_score *mark)
{
    bool several = result->assignment->count > 1;
    return xasprintf("%s%s%s", several ? scored->master->name : "", several ? "/" : "",
                     mark->cell->role.id);
}
