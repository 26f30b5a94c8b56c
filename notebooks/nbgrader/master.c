#include "notebooks/nbgrader/master.h"

#include "base/json_view.h"
#include "notebooks/nbgrader/title.h"

#define TEXT_STUB "YOUR ANSWER HERE"

static const struct {
    const char *language;
    const char *stub;
} CODE_STUBS[] = {
    {"python", "# YOUR CODE HERE\nraise NotImplementedError()"},
    {"r", "# YOUR CODE HERE\nfail()"},
    {"julia", "# YOUR CODE HERE\nerror(\"Not implemented\")"},
    {"bash", "# YOUR CODE HERE\nfalse"},
    {"matlab", "% YOUR CODE HERE\nerror('No Answer Given!')"},
    {"octave", "% YOUR CODE HERE\nerror('No Answer Given!')"},
    {"sas", "/* YOUR CODE HERE */\n %notImplemented;"},
    {"java", "// YOUR CODE HERE"},
    {"javascript", "// YOUR CODE HERE\nthrow new Error(\"Not implemented\");"},
    {"typescript", "// YOUR CODE HERE\nthrow new Error(\"Not implemented\");"},
};

static struct region choose_region(const char *begin, const char *end, struct region usual)
{
    return (struct region){begin ? begin : usual.begin, end ? end : usual.end};
}

struct region stubs_solution(struct stubs stubs)
{
    return choose_region(stubs.begin_solution, stubs.end_solution, REGION_SOLUTION);
}

struct region stubs_hidden_tests(struct stubs stubs)
{
    return choose_region(stubs.begin_tests, stubs.end_tests, REGION_HIDDEN_TESTS);
}

static struct region stubs_mark_scheme(struct stubs stubs)
{
    return choose_region(stubs.begin_scheme, stubs.end_scheme, REGION_MARK_SCHEME);
}

const char *stubs_code(struct stubs stubs, const struct notebook *notebook)
{
    AUTO_FREE char *language = notebook_language(notebook);
    for (size_t i = 0; i < COUNT_OF(CODE_STUBS) && !stubs.code; i++)
        if (same(CODE_STUBS[i].language, language ? language : "python"))
            stubs.code = CODE_STUBS[i].stub;
    return stubs.code;
}

static int stub_solution(struct cell *cell, struct stubs stubs, struct error *err)
{
    struct role role;
    if (role_read(cell, &role, err) < 0)
        return -1;
    const char *stub = cell->type == CELL_CODE ? stubs.code : stubs.text;
    AUTO_BUFFER struct buffer kept = {0};
    int regions =
        region_remove(buffer_view(&cell->source), stubs_solution(stubs), stub, &kept, NULL, err);
    if (regions < 0)
        return -1;
    if (regions && !role.solution)
        return error_usage(err, "it has a solution region; mark the cell as an answer");
    if (role.solution)
        cell_set_source(cell, regions ? buffer_view(&kept) : bytes_of(stub));
    return 0;
}

static int withhold(struct master_cell *entry, struct stubs stubs, struct error *err)
{
    AUTO_BUFFER struct buffer visible = {0};
    int tests = region_remove(buffer_view(&entry->cell->source), stubs_hidden_tests(stubs), NULL,
                              &visible, &entry->withheld, err);
    if (tests < 0)
        return -1;
    if (tests && !entry->role.grade)
        return error_usage(err, "it has hidden tests; mark the cell as a test");

    int schemes = region_remove(buffer_view(&visible), stubs_mark_scheme(stubs), NULL,
                                &entry->released, &entry->withheld, err);
    if (schemes < 0)
        return -1;
    if (schemes && !entry->role.task)
        return error_usage(err, "it has a mark scheme; mark the cell as a task");
    if (schemes && bytes_contain(buffer_view(&entry->withheld), "(attachment:"))
        return error_usage(err, "its mark scheme has an attachment, which students would get; "
                                "link to the image instead");
    return 0;
}

static int adopt_cell(struct master *master, struct cell *cell, struct stubs stubs,
                      struct error *err)
{
    struct master_cell *entry = APPEND(master->cells, master->count);
    entry->cell = cell;
    cell_clear(cell);
    cell_set(cell, "execution", NO_BYTES);
    if (role_read(cell, &entry->role, err) < 0 || withhold(entry, stubs, err) < 0)
        return -1;
    if (role_is_plain(&entry->role)) {
        cell_set(cell, "nbgrader", NO_BYTES);
        return 0;
    }
    if (master_find(master, role_claimed_id(cell)) != entry)
        return error_usage(err, "another cell already has the grade_id \"%s\"", entry->role.id);
    cell_set(cell, "deletable", BYTES("false"));
    if (entry->role.locked)
        cell_set(cell, "editable", BYTES("false"));
    role_write(cell, &entry->role);
    return 0;
}

static struct master *adopt(const char *name, struct notebook *notebook, struct stubs stubs,
                            struct error *err)
{
    AUTO_MASTER struct master *master = xcalloc(1, sizeof(*master));
    master->name = xstrdup(name);
    master->notebook = notebook;
    notebook_set(notebook, "celltoolbar", NO_BYTES);
    notebook_set(notebook, "widgets", NO_BYTES); /* their state is the solution's output */
    for (size_t i = 0; i < notebook->count; i++) {
        if (adopt_cell(master, notebook->cells[i], stubs, err) < 0) {
            error_wrap(err, "cell %zu", i + 1);
            return NULL;
        }
    }
    title_cells(master);
    return TAKE(master);
}

struct master *master_new(const char *name, struct notebook *notebook, struct error *err)
{
    return adopt(name, notebook, (struct stubs){0}, err);
}

struct master *master_from_source(const char *name, struct notebook *notebook, struct stubs stubs,
                                  struct error *err)
{
    AUTO_NOTEBOOK struct notebook *owned = notebook;
    stubs.text = stubs.text ? stubs.text : TEXT_STUB;
    if (!(stubs.code = stubs_code(stubs, notebook))) {
        AUTO_FREE char *language = notebook_language(notebook);
        error_usage(err, "there is no stub for %s; set \"code_stub\" in grading.json", language);
        return NULL;
    }
    for (size_t i = 0; i < notebook->count; i++) {
        if (stub_solution(notebook->cells[i], stubs, err) < 0) {
            error_wrap(err, "cell %zu", i + 1);
            return NULL;
        }
    }
    return adopt(name, TAKE(owned), stubs, err);
}

void master_free(struct master **variable)
{
    struct master *master = TAKE(*variable);
    if (!master)
        return;
    for (size_t i = 0; i < master->count; i++) {
        buffer_free(&master->cells[i].released);
        buffer_free(&master->cells[i].withheld);
        free(master->cells[i].title);
    }
    if (master->otter) {
        notebook_free(&master->otter->release);
        notebook_free(&master->otter->solution);
        buffer_free(&master->otter->prologue);
    }
    free(master->otter);
    notebook_free(&master->notebook);
    free(master->cells);
    free(master->name);
    free(master);
}

const struct master_cell *master_find(const struct master *master, struct bytes id)
{
    for (size_t i = 0; i < master->count; i++)
        if (!role_is_plain(&master->cells[i].role) && scan_equals(id, master->cells[i].role.id))
            return &master->cells[i];
    return NULL;
}

/* A comment whose first word, after any HASHED, is AUTOTEST. */
static bool is_autotest(struct bytes line)
{
    struct bytes words = line = bytes_trim(line);
    while (words.size && strchr("#%/- \t", words.data[0]))
        words = bytes_after(words, 1);
    return words.size < line.size &&
           (bytes_start_with(words, "AUTOTEST") || bytes_start_with(words, "HASHED AUTOTEST"));
}

int master_check_expanded(const struct master *master, struct error *err)
{
    for (size_t i = 0; i < master->count; i++) {
        const struct master_cell *entry = &master->cells[i];
        struct bytes rest = entry->role.grade ? buffer_view(&entry->cell->source) : NO_BYTES;
        for (struct bytes line; bytes_split(&rest, '\n', &line);)
            if (is_autotest(line))
                return error_usage(
                    err,
                    "\"%s\" has AUTOTEST lines that were never expanded, so it "
                    "would pass any answer; run `nbgrader generate_assignment` first",
                    entry->role.id);
    }
    return 0;
}

int master_check_marks(const struct master *master, struct stubs stubs, struct error *err)
{
    const struct region regions[] = {stubs_solution(stubs), stubs_hidden_tests(stubs),
                                     stubs_mark_scheme(stubs)};
    for (size_t i = 0; i < master->count; i++)
        for (size_t r = 0; r < COUNT_OF(regions); r++)
            if (region_check_gone(buffer_view(&master->cells[i].released), regions[r], err) < 0)
                return error_wrap(err, "cell %zu", i + 1);
    return 0;
}

size_t master_public_lines(const struct master_cell *entry)
{
    struct bytes whole = buffer_view(&entry->cell->source), given = buffer_view(&entry->released);
    size_t count = 0;
    for (struct bytes ours, theirs; bytes_split(&whole, '\n', &ours) &&
                                    bytes_split(&given, '\n', &theirs) &&
                                    bytes_equal(ours, theirs);)
        count++;
    return count;
}

void master_trust_release(struct master *master, const struct master *release)
{
    for (struct master_cell *entry = master->cells; entry < master->cells + master->count;
         entry++) {
        const struct master_cell *given = master_find(release, role_claimed_id(entry->cell));
        if (!given)
            continue;
        bool has_secrets = entry->role.locked && role_has_points(&entry->role);
        struct bytes rest = has_secrets ? buffer_view(&entry->released) : NO_BYTES;
        for (struct bytes line; bytes_split(&rest, '\n', &line);) {
            AUTO_FREE char *text = bytes_dup(bytes_trim(line));
            if (!bytes_contain(buffer_view(&given->released), text))
                buffer_printf(&entry->withheld, "%s\n", text);
        }
        buffer_truncate(&entry->released, 0);
        buffer_add_bytes(&entry->released, buffer_view(&given->released));
    }
}

static struct notebook *copy_notebook(const struct notebook *notebook)
{
    struct notebook *copy = notebook_new();
    copy->minor = notebook->minor;
    buffer_truncate(&copy->metadata, 0);
    buffer_add_bytes(&copy->metadata, buffer_view(&notebook->metadata));
    for (size_t i = 0; i < notebook->count; i++)
        notebook_insert(copy, i, cell_copy(notebook->cells[i]));
    return copy;
}

struct notebook *master_release(const struct master *master)
{
    if (master->otter)
        return copy_notebook(master->otter->release);
    struct notebook *release = copy_notebook(master->notebook);
    for (size_t i = 0; i < master->count; i++) {
        const struct master_cell *entry = &master->cells[i];
        cell_set_source(release->cells[i], buffer_view(&entry->released));
        if (!role_is_plain(&entry->role))
            role_write(release->cells[i], &entry->role);
    }
    return release;
}
