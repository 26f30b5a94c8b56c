#include <unistd.h>

#include "base/file.h"
#include "kernelhost/grading/course/find_notebook.h"
#include "kernelhost/grading/mark/marking.h"
#include "kernelhost/grading/reports/pages.h"
#include "notebooks/html/html.h"
#include "sandbox/workspace.h"

#define MAX_PICTURE (16 * MIB)

static int read_beneath(int folder, const char *path, size_t limit, struct buffer *content)
{
    struct error absent;
    AUTO_CLOSE int fd = workspace_open(folder, path, O_RDONLY, &absent);
    return fd < 0 ? -1 : file_read_fd(fd, limit, content);
}

static bool read_picture(void *folder, const char *path, struct buffer *content)
{
    return read_beneath(*(int *)folder, path, MAX_PICTURE, content) == 0;
}

static struct notebook *read_notebook(int folder, const struct master *master)
{
    struct error unreadable;
    AUTO_BUFFER struct buffer raw = {0};
    AUTO_FREE char *name = xasprintf("%s.ipynb", master->name);
    return read_beneath(folder, name, FINDER_MAX_SIZE, &raw) < 0
               ? NULL
               : notebook_parse(buffer_view(&raw), &unreadable);
}

static struct role role_of(const struct master *master, const struct cell *cell)
{
    const struct master_cell *entry = master_find(master, role_claimed_id(cell));
    return entry ? entry->role : (struct role){0};
}

/* Whether the instructor wrote it. */
static bool is_given(const struct master *master, const struct cell *cell)
{
    struct role role = role_of(master, cell);
    for (size_t i = 0; role_is_plain(&role) && i < master->count; i++)
        if (bytes_equal(bytes_trim(buffer_view(&cell->source)),
                        bytes_trim(buffer_view(&master->cells[i].released))))
            return true;
    return !role_is_plain(&role) && !role.solution;
}

struct span {
    size_t first, end;
};

/*
 * An answer follows the question before it, and takes in any cells that the student added below. A
 * test goes back to the answer that it tests. A task is done in the cells after it.
 */
static struct span span_around(const struct notebook *notebook, const struct master *master,
                               size_t at)
{
    struct role own = role_of(master, notebook->cells[at]);
    struct span span = {at, at + 1};
    for (bool answered = !role_is_test(&own); !own.task && span.first > 0; span.first--) {
        struct role role = role_of(master, notebook->cells[span.first - 1]);
        if (answered && role_has_points(&role))
            break;
        answered |= role.solution;
    }
    for (; span.end < notebook->count; span.end++) {
        struct role role = role_of(master, notebook->cells[span.end]);
        if (own.task ? role_has_points(&role)
                     : !role_is_plain(&role) || is_given(master, notebook->cells[span.end]))
            break;
    }
    return span;
}

struct excerpt {
    const struct question *question;
    const struct master *master;
    const struct notebook *notebook;
    int folder;
};

static bool is_the_question(const struct excerpt *excerpt, const struct cell *cell)
{
    return master_find(excerpt->master, role_claimed_id(cell)) == excerpt->question->cell;
}

static struct span span_of(const struct excerpt *excerpt)
{
    for (size_t at = 0; at < excerpt->notebook->count; at++)
        if (is_the_question(excerpt, excerpt->notebook->cells[at]))
            return span_around(excerpt->notebook, excerpt->master, at);
    return (struct span){0};
}

/* Returns how many cells it showed. The instructor's are left out unless they have output. */
static size_t show(struct buffer *out, struct excerpt *excerpt, struct span span, bool with_given)
{
    AUTO_FREE char *language = notebook_language(excerpt->master->notebook);
    struct html_view view = {language, HTML_UNTRUSTED, read_picture, &excerpt->folder};
    size_t shown = 0;
    for (size_t i = span.first; i < span.end; i++) {
        const struct cell *cell = excerpt->notebook->cells[i];
        bool asked = is_the_question(excerpt, cell), given = is_given(excerpt->master, cell);
        if (!cell->outputs.count && (given ? !with_given : !asked && !cell->source.size))
            continue;
        markup(out, "<div class=\"{}\">", asked ? "asked" : given ? "given" : "");
        html_cell(out, cell, &view);
        markup(out, "</div>\n");
        shown++;
    }
    return shown;
}

void excerpt_of_student(struct buffer *out, const struct question *question, const char *student,
                        bool whole)
{
    const struct assignment *assignment = question->assignment;
    const struct master *master = assignment->masters[question->notebook];
    AUTO_FREE char *path = xasprintf("%s/%s", student, assignment->name);
    AUTO_CLOSE int folder = course_folder(assignment->course, "autograded", path);
    AUTO_NOTEBOOK struct notebook *notebook = read_notebook(folder, master);
    struct excerpt excerpt = {question, master, notebook, folder};
    if (!notebook)
        markup(out, "<p class=\"note\">No notebook was run for this student.</p>");
    else if (whole || !show(out, &excerpt, span_of(&excerpt), false))
        show(out, &excerpt, (struct span){0, notebook->count}, true);
}

void excerpt_of_solution(struct buffer *out, const struct question *question)
{
    const struct assignment *assignment = question->assignment;
    const struct master *master = assignment->masters[question->notebook];
    AUTO_NOTEBOOK struct notebook *source = read_notebook(assignment->folder, master);
    struct excerpt excerpt = {question, master, source, assignment->folder};
    if (!source || !span_of(&excerpt).end)
        excerpt.notebook = master->notebook;
    show(out, &excerpt, span_of(&excerpt), true);
}
