#include "notebooks/otter/otter.h"

#include <strings.h>

#include "base/json_view.h"

bool otter_claims(const struct notebook *notebook)
{
    bool signs = scan_get(notebook_get(notebook, "otter"), "tests").data != NULL;
    for (size_t i = 0; i < notebook->count; i++) {
        const struct cell *cell = notebook->cells[i];
        const char *source = buffer_view(&cell->source).data;
        if (role_claimed_id(cell).data)
            return false;
        signs |= cell->type == CELL_CODE
                     ? strstr(source, "otter.Notebook(") || strstr(source, "```otter")
                     : strcasestr(source, "BEGIN QUESTION") != NULL;
    }
    return signs;
}

/* What a doctest made from the cell expects. */
static void add_saved_output(struct buffer *request, const struct cell *cell)
{
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < cell->outputs.count; i++) {
        const struct output *output = &cell->outputs.items[i];
        multiline_text(&text, output_field(output, "text"));
        multiline_text(&text, scan_get(output_field(output, "data"), "text/plain"));
    }
    scan_quote(request, buffer_view(&text));
}

void otter_describe(struct buffer *request, const struct notebook *notebook)
{
    buffer_add_text(request, "\"cells\":[");
    for (size_t i = 0; i < notebook->count; i++) {
        const struct cell *cell = notebook->cells[i];
        struct bytes tags = cell_get(cell, "tags");
        buffer_printf(request, "%s{\"type\":\"%s\",\"tags\":%.*s,\"source\":", i ? "," : "",
                      cell_type_name(cell->type),
                      BYTES_ARG(scan_type(tags) == SCAN_ARRAY ? tags : BYTES("[]")));
        scan_quote(request, buffer_view(&cell->source));
        buffer_add_text(request, ",\"output\":");
        add_saved_output(request, cell);
        buffer_add_char(request, '}');
    }
    struct bytes metadata = notebook_get(notebook, "otter");
    buffer_printf(request, "],\"metadata\":%.*s,",
                  BYTES_ARG(scan_type(metadata) == SCAN_OBJECT ? metadata : BYTES("{}")));
}

static struct cell *make_cell(const struct notebook *source, struct bytes recipe)
{
    double from = scan_number(scan_get(recipe, "from"), -1);
    enum cell_type type = scan_equals(scan_get(recipe, "type"), "code") ? CELL_CODE : CELL_MARKDOWN;
    struct cell *cell = from >= 0 && from < (double)source->count
                            ? cell_copy(source->cells[(size_t)from])
                            : cell_new(type, BYTES(""));
    cell_clear(cell);
    AUTO_BUFFER struct buffer text = {0};
    if (scan_string(&text, scan_get(recipe, "source")))
        cell_set_source(cell, buffer_view(&text));
    struct bytes rest = scan_get(recipe, "metadata");
    for (struct bytes key, value; scan_next_member(&rest, &key, &value);) {
        AUTO_FREE char *name = scan_dup(key);
        cell_set(cell, name, value);
    }
    return cell;
}

static struct notebook *make_notebook(const struct notebook *source, struct bytes recipes)
{
    struct notebook *notebook = notebook_new();
    notebook_set(notebook, "kernelspec", notebook_get(source, "kernelspec"));
    notebook_set(notebook, "language_info", notebook_get(source, "language_info"));
    for (struct bytes recipe; scan_next_item(&recipes, &recipe);)
        notebook_insert(notebook, notebook->count, make_cell(source, recipe));
    return notebook;
}

static bool calls_check(struct bytes line, const char *question)
{
    AUTO_FREE char *text = bytes_dup(line);
    text[strcspn(text, "#")] = '\0';
    size_t size = strlen(question);
    for (const char *at = text; (at = strstr(at, ".check("));) {
        at += strlen(".check(");
        at += strspn(at, " ");
        if ((*at == '"' || *at == '\'') && strncmp(at + 1, question, size) == 0 &&
            at[size + 1] == *at)
            return true;
    }
    return false;
}

static bool is_ignored(const struct cell *cell)
{
    return cell_has_tag(cell, "otter_ignore") ||
           scan_bool(scan_get(cell_get(cell, "otter"), "ignore"), false);
}

static bool checks(const struct cell *cell, const char *question)
{
    struct bytes rest = scan_get(cell_get(cell, "otter"), "tests");
    for (struct bytes name; scan_next_item(&rest, &name);)
        if (scan_equals(name, question))
            return true;
    rest = cell->type == CELL_CODE ? buffer_view(&cell->source) : NO_BYTES;
    for (struct bytes line; bytes_split(&rest, '\n', &line);)
        if (calls_check(line, question))
            return true;
    return false;
}

/* The index that the test goes at: after its last check, and after the tests that are there. */
static size_t place_test(const struct notebook *notebook, const struct cell *test)
{
    AUTO_FREE char *question = scan_dup(scan_get(cell_get(test, "otter"), "question"));
    size_t place = notebook->count;
    while (place && (is_ignored(notebook->cells[place - 1]) ||
                     role_claimed_id(notebook->cells[place - 1]).data ||
                     !checks(notebook->cells[place - 1], question ? question : "")))
        place--;
    while (place && place < notebook->count && role_claimed_id(notebook->cells[place]).data)
        place++;
    return place ? place : notebook->count;
}

struct master *otter_master(const char *name, const struct notebook *source, struct bytes answer,
                            struct error *err)
{
    AUTO_NOTEBOOK struct notebook *solution = make_notebook(source, scan_get(answer, "solution"));
    AUTO_NOTEBOOK struct notebook *release = make_notebook(source, scan_get(answer, "release"));
    struct notebook *layout = make_notebook(source, scan_get(answer, "release"));
    notebook_set(release, "otter", scan_get(answer, "metadata"));
    for (struct bytes rest = scan_get(answer, "tests"), recipe; scan_next_item(&rest, &recipe);) {
        struct cell *test = make_cell(source, recipe);
        notebook_insert(layout, place_test(layout, test), test);
    }
    struct master *master = master_new(name, layout, err);
    if (!master)
        return NULL;
    master->otter = xcalloc(1, sizeof(*master->otter));
    master->otter->release = TAKE(release);
    master->otter->solution = solution->count ? TAKE(solution) : NULL;
    scan_string(&master->otter->prologue, scan_get(answer, "prologue"));
    return master;
}

static void note_other_assignment(const struct master *master, const struct notebook *submitted,
                                  struct notes *notes)
{
    struct bytes ours = scan_get(notebook_get(master->otter->release, "otter"), "assignment_name");
    struct bytes theirs = scan_get(notebook_get(submitted, "otter"), "assignment_name");
    if (ours.data && theirs.data && !bytes_equal(ours, theirs))
        notes_add(notes, SEVERITY_ALWAYS, "The notebook says that it is for another assignment.");
}

void otter_arrange(const struct master *master, const struct notebook *submitted,
                   struct repaired *repaired, struct notes *notes)
{
    struct notebook *notebook = repaired->notebook = make_notebook(master->notebook, NO_BYTES);
    for (size_t i = 0; i < submitted->count; i++) {
        struct cell *cell = notebook_insert(notebook, i, cell_copy(submitted->cells[i]));
        cell_clear(cell);
        cell_set(cell, "nbgrader", NO_BYTES);
    }
    for (size_t m = 0; m < master->count; m++) {
        const struct cell *test = master->cells[m].cell;
        if (role_is_test(&master->cells[m].role))
            notebook_insert(notebook, place_test(notebook, test), cell_copy(test));
    }
    repaired->origins = xcalloc(notebook->count + 1, sizeof(*repaired->origins));
    for (size_t i = 0; i < notebook->count; i++)
        repaired->origins[i] =
            (struct origin){master_find(master, role_claimed_id(notebook->cells[i])),
                            MATCH_BY_METADATA, is_ignored(notebook->cells[i])};
    note_other_assignment(master, submitted, notes);
}
