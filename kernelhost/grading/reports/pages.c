#include "kernelhost/grading/reports/pages.h"

#include <math.h>
#include <stdio.h>

#include "base/units.h"
#include "notebooks/html/html.h"

void markup(struct buffer *out, const char *pattern, ...)
{
    va_list texts;
    va_start(texts, pattern);
    for (const char *gap; (gap = strstr(pattern, "{}")); pattern = gap + 2) {
        buffer_add(out, pattern, (size_t)(gap - pattern));
        html_escape(out, bytes_of(va_arg(texts, const char *)));
    }
    va_end(texts);
    buffer_add_text(out, pattern);
}

struct number points_out_of(double points, double maximum)
{
    struct number text;
    snprintf(text.text, sizeof(text.text), "%.13s of %.13s", points_text(points).text,
             points_text(maximum).text);
    return text;
}

struct number points_earned(const struct notebook_result *sheet, const struct cell_score *mark)
{
    struct number text = points_out_of(mark_points(sheet, mark), mark->cell->role.points);
    if (mark_awaits_marking(sheet, mark) && isnan(mark->extra))
        text.text[0] = '?';
    return text;
}

char *describe_lateness(const struct result *result)
{
    double late = result_seconds_late(result), penalty = result_totals(result).penalty;
    if (!late)
        return NULL;
    return xasprintf("Handed in %s late, %s%s.", duration_text(ceil(late)).text,
                     penalty ? "for a penalty of " : "with no penalty",
                     penalty ? points_text(penalty).text : "");
}
