#include "kernelhost/grading/reports/pages.h"

#include <math.h>
#include <stdio.h>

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

struct number points_earned(const struct notebook_result *scored, const struct cell_score *mark)
{
    struct number text = points_out_of(mark_points(scored, mark), mark->cell->role.points);
    if (mark_awaits_marking(scored, mark) && isnan(mark->extra))
        text.text[0] = '?';
    return text;
}

void list_unrefereed(const struct result *solution, struct strings *sentences)
{
    for (size_t i = 0; solution && i < solution->assignment->count; i++) {
        const struct notebook_result *scored = &solution->notebooks[i];
        for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
             mark++) {
            AUTO_FREE char *name = question_name(solution, scored, mark);
            if (mark->unrefereed[0])
                strings_addf(sentences, "%s runs without the referee: %s", name, mark->unrefereed);
        }
    }
}
