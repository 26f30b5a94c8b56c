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
    result->sheets = xcalloc(assignment->count, sizeof(*result->sheets));
    for (size_t i = 0; i < assignment->count; i++) {
        struct notebook_result *sheet = &result->sheets[i];
        sheet->master = assignment->masters[i];
        for (size_t m = 0; m < sheet->master->count; m++) {
            const struct master_cell *cell = &sheet->master->cells[m];
            if (cell->role.solution || role_has_points(&cell->role))
                *APPEND(sheet->marks, sheet->count) =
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
        for (size_t m = 0; m < result->sheets[i].count; m++) {
            free(result->sheets[i].marks[m].comment);
            free(result->sheets[i].marks[m].plan);
        }
        free(result->sheets[i].marks);
        notes_free(&result->sheets[i].notes);
    }
    free(result->sheets);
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
        struct notebook_result *sheet = &result->sheets[i];
        sheet->state = SHEET_NOT_GRADED;
        sheet->setup_error[0] = sheet->nbgrader_failure[0] = '\0';
        notes_free(&sheet->notes);
        for (struct cell_score *mark = sheet->marks; mark < sheet->marks + sheet->count; mark++) {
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

struct cell_score *sheet_find(const struct notebook_result *sheet, const char *id)
{
    for (size_t m = 0; m < sheet->count; m++)
        if (same(sheet->marks[m].cell->role.id, id))
            return &sheet->marks[m];
    return NULL;
}

double mark_automatic(const struct notebook_result *sheet, const struct cell_score *mark)
{
    if (sheet->state == SHEET_NOT_GRADED || mark->score.outcome == OUTCOME_ANSWERED)
        return NAN;
    return mark->score.points;
}

double mark_points(const struct notebook_result *sheet, const struct cell_score *mark)
{
    double base = isnan(mark->manual) ? mark_automatic(sheet, mark) : mark->manual;
    return (isnan(base) ? 0 : base) + (isnan(mark->extra) ? 0 : mark->extra);
}

bool mark_awaits_marking(const struct notebook_result *sheet, const struct cell_score *mark)
{
    return role_has_points(&mark->cell->role) && isnan(mark->manual) &&
           isnan(mark_automatic(sheet, mark));
}

bool mark_in_doubt(const struct notebook_result *sheet, const struct cell_score *mark)
{
    return sheet->state == SHEET_GRADED && role_is_test(&mark->cell->role) && isnan(mark->manual) &&
           (mark->score.outcome == OUTCOME_UNREADABLE || mark->score.outcome == OUTCOME_UNRUN);
}

/* Sums of decimal fractions gather binary dust, which no report should show. */
static double tidy(double points)
{
    return round(points * 1e9) / 1e9;
}

static struct totals total(const struct notebook_result *sheets, size_t count)
{
    struct totals sum = {0};
    for (const struct notebook_result *sheet = sheets; sheet < sheets + count; sheet++) {
        sum.penalty = tidy(sum.penalty + sheet->penalty);
        for (const struct cell_score *mark = sheet->marks; mark < sheet->marks + sheet->count;
             mark++) {
            sum.raw = tidy(sum.raw + mark_points(sheet, mark));
            sum.maximum = tidy(sum.maximum + mark->cell->role.points);
            sum.awaiting += mark_awaits_marking(sheet, mark);
            if (!role_is_test(&mark->cell->role))
                continue;
            sum.tests = tidy(sum.tests + mark->score.points);
            sum.tests_maximum = tidy(sum.tests_maximum + mark->cell->role.points);
            if (!sheet->nbgrader_failure[0])
                sum.nbgrader = tidy(sum.nbgrader + mark->nbgrader.points);
        }
    }
    sum.score = MAX(0, tidy(sum.raw - sum.penalty));
    return sum;
}

struct totals sheet_totals(const struct notebook_result *sheet)
{
    return total(sheet, 1);
}

struct totals result_totals(const struct result *result)
{
    return total(result->sheets, result->assignment->count);
}

void sheet_list_warnings(const struct notebook_result *sheet, struct strings *warnings)
{
    bool lost_points = false;
    for (const struct cell_score *mark = sheet->marks; mark < sheet->marks + sheet->count; mark++) {
        lost_points |= role_is_test(&mark->cell->role) && isnan(mark->manual) &&
                       mark->score.points < mark->cell->role.points;
        if (mark_in_doubt(sheet, mark) && mark->score.outcome == OUTCOME_UNREADABLE)
            strings_addf(warnings, "%s scored 0: %s.", mark->cell->role.id, mark->score.cause);
        if (mark->stale)
            strings_addf(warnings, "%s was marked by hand before the answer changed.",
                         mark->cell->role.id);
    }
    enum severity least = lost_points ? SEVERITY_IF_POINTS_LOST : SEVERITY_ALWAYS;
    for (size_t i = 0; i < sheet->notes.count; i++)
        if (sheet->notes.items[i].severity >= least)
            strings_add(warnings, sheet->notes.items[i].text);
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
        sheet_list_warnings(&result->sheets[i], &warnings);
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

char *question_name(const struct result *result, const struct notebook_result *sheet,
                    const struct cell_score *mark)
{
    bool several = result->assignment->count > 1;
    return xasprintf("%s%s%s", several ? sheet->master->name : "", several ? "/" : "",
                     mark->cell->role.id);
}
