#include "kernelhost/grading/course/late_work.h"

#include <math.h>

#include "base/units.h"

#define DAY 86400

static double deadline(const struct result *result)
{
    return result->assignment->due + result->extension +
           settings_accommodation(&result->assignment->settings, result->student);
}

double late_last_free_moment(const struct result *result)
{
    const struct settings *settings = &result->assignment->settings;
    return deadline(result) + settings->late.grace +
           DAY * MIN(settings->slip_days, result->slip_days_left);
}

double late_seconds(const struct result *result)
{
    double late = result->timestamp - deadline(result);
    return late > 0 ? late : 0;
}

double late_slip_days_wanted(const struct result *result)
{
    const struct settings *settings = &result->assignment->settings;
    double needed = ceil((late_seconds(result) - settings->late.grace) / DAY);
    return MAX(0, MIN(needed, settings->slip_days));
}

double late_slip_days(const struct result *result)
{
    return MIN(late_slip_days_wanted(result), result->slip_days_left);
}

void late_settle(struct result *result)
{
    const struct settings *settings = &result->assignment->settings;
    double late = late_seconds(result) - late_slip_days(result) * DAY;
    double maximum = result_totals(result).maximum;
    for (size_t i = 0; i < result->assignment->count; i++) {
        struct notebook_result *notebook = &result->notebooks[i];
        struct totals own = notebook_totals(notebook);

        /* Without a policy, a penalty that an earlier run or an nbgrader plugin set stands. */
        double penalty = settings->has_late_policy && maximum > 0
                             ? late_penalty(&settings->late, late, maximum) * own.maximum / maximum
                             : notebook->penalty;
        notebook->penalty = late > 0 ? round(MAX(0, MIN(penalty, own.raw)) * 1e9) / 1e9 : 0;
    }
}

char *late_describe(const struct result *result)
{
    const struct assignment *assignment = result->assignment;
    double late = late_seconds(result), penalty = result_totals(result).penalty;
    double days = late_slip_days(result);
    if (result->submitted && isnan(result->timestamp) && !isnan(assignment->due) &&
        assignment->settings.late.amount.value)
        return xstrdup("It has no " TIMESTAMP_FILE ", so it counts as on time.");
    if (!late)
        return NULL;

    struct buffer text = {0};
    buffer_printf(&text, "Handed in %s late, ", duration_text(ceil(late)).text);
    if (penalty)
        buffer_printf(&text, "for a penalty of %s.", points_text(penalty).text);
    else
        buffer_add_text(&text, "with no penalty.");
    if (days)
        buffer_printf(&text, " Slip days: %g spent, %g left.", days, result->slip_days_left - days);
    return buffer_take(&text);
}
