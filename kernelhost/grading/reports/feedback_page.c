#include <math.h>

#include "base/assets.h"
#include "kernelhost/grading/course/late_work.h"
#include "kernelhost/grading/reports/pages.h"
#include "kernelhost/grading/reports/pictures.h"
#include "notebooks/html/html.h"

/* A class of pages.css. */
static const char *tone(const struct notebook_result *scored, const struct cell_score *mark)
{
    double points = mark_points(scored, mark);
    return mark_awaits_marking(scored, mark)   ? "open"
           : points >= mark->cell->role.points ? "good"
           : points > 0                        ? "mixed"
                                               : "bad";
}

static char *verdict(const struct notebook_result *scored, const struct cell_score *mark)
{
    if (!isnan(mark->manual))
        return xstrdup("marked by hand");
    if (mark_awaits_marking(scored, mark))
        return xstrdup("to be marked by hand");
    const struct score *score = &mark->score;
    bool explained =
        mark->hint[0] || score->outcome == OUTCOME_FAILED || score->outcome == OUTCOME_UNREADABLE;
    return xasprintf("%s%s%s", outcome_phrase(score->outcome), explained ? ": " : "",
                     !explained      ? ""
                     : mark->hint[0] ? mark->hint
                                     : score->cause);
}

static void add_summary(struct buffer *out, const struct result *result,
                        const struct notebook_result *scored)
{
    markup(out,
           "<table class=\"report\">\n<tr><th>Question<th>Result<th class=\"figure\">Points\n");
    for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
         mark++) {
        AUTO_FREE char *said = verdict(scored, mark);
        if (role_has_points(&mark->cell->role))
            markup(out,
                   "<tr><td><a href=\"#question-{}\">{}</a><td class=\"{}\">{}"
                   "<td class=\"figure\">{}\n",
                   mark->cell->role.id, mark->cell->title, tone(scored, mark), said,
                   points_earned(scored, mark).text);
    }
    markup(out, "</table>\n");

    AUTO_FREE char *lateness = late_describe(result);
    if (!scored->notes.count && !lateness)
        return;
    markup(out, "<div class=\"notice\">\n");
    if (lateness)
        markup(out, "<div>{}</div>\n", lateness);
    for (size_t i = 0; i < scored->notes.count; i++)
        markup(out, "<div>{}</div>\n", scored->notes.items[i].text);
    markup(out, "</div>\n");
}

static void add_cell(struct buffer *out, const struct notebook_result *scored,
                     const struct cell *cell, bool revealed, struct html_view *view)
{
    const struct master_cell *entry = master_find(scored->master, role_claimed_id(cell));
    const struct cell_score *mark = entry ? notebook_find_score(scored, entry->role.id) : NULL;
    bool has_score = mark && role_has_points(&entry->role);
    if (has_score) {
        AUTO_FREE char *said = verdict(scored, mark);
        markup(out,
               "<div class=\"question {}\" id=\"question-{}\">\n"
               "<p class=\"verdict\"><b>{}</b> &middot; {} &middot; {}</p>\n",
               tone(scored, mark), entry->role.id, entry->title, points_earned(scored, mark).text,
               said);
    }
    if (cell->source.size || cell->outputs.count)
        html_cell(out, cell, view);
    if (has_score && !revealed && entry->role.grade && entry->withheld.size)
        markup(out, "<p class=\"note faint\">Hidden tests and their output are not shown.</p>\n");
    if (mark && mark->comment)
        markup(out, "<p class=\"remark\">{}</p>\n", mark->comment);
    if (has_score)
        markup(out, "</div>\n");
}

void student_page(struct buffer *out, const struct result *result,
                  const struct notebook_result *scored, const struct notebook *notebook,
                  json_t *pictures)
{
    struct totals totals = notebook_totals(scored);
    bool has_score = scored->state != NOTEBOOK_NOT_GRADED || result_has_score(result);
    AUTO_FREE char *title = xasprintf("%s: feedback for %s", scored->master->name, result->student);
    html_page_begin(out, title, asset_get(PAGES_STYLE), HTML_UNTRUSTED);
    markup(out,
           "<header><div class=\"total\">{}</div><h1>{}</h1><p>Feedback for {}{}</p></header>\n",
           has_score ? points_out_of(totals.score, totals.maximum).text : "Not graded",
           scored->master->name, result->student,
           has_score && totals.awaiting ? ". Some questions are still to be marked." : "");
    if (has_score)
        add_summary(out, result, scored);
    else
        markup(out, "<p class=\"notice\">This is not a score of 0: {}.</p>\n", result->problem);

    if (notebook && has_score) {
        AUTO_FREE char *language = notebook_language(scored->master->notebook);
        struct html_view view = {language, HTML_UNTRUSTED, pictures_get, pictures};
        markup(out, "<hr>\n");
        for (size_t i = 0; i < notebook->count; i++)
            add_cell(out, scored, notebook->cells[i], result->assignment->settings.reveal_tests,
                     &view);
    }
    html_page_end(out);
}
