#include "notebooks/nbgrader/repair.h"

#include "base/json_view.h"
#include "base/text.h"

#define SKIP_TAG "skip-execution"
#define MAX_QUOTE 80

struct job {
    const struct master *master;
    const struct notebook *submitted;
    const struct match *matches;
    struct repaired *out;
    struct notes *notes;
};

static void add_cell(struct job *job, struct cell *cell, struct origin origin)
{
    size_t count = job->out->notebook->count;
    notebook_insert(job->out->notebook, count, cell);
    *APPEND(job->out->origins, count) = origin;
}

static void copy_attachments(struct cell *to, const struct cell *from)
{
    struct bytes attachments = scan_get(buffer_view(&from->others), "attachments");
    if (to->type == CELL_CODE || scan_type(attachments) != SCAN_OBJECT)
        return;
    buffer_truncate(&to->others, 0);
    scan_set(&to->others, BYTES("{}"), "attachments", attachments);
}

static void add_own_cell(struct job *job, const struct cell *theirs)
{
    struct cell *cell = cell_new(theirs->type, buffer_view(&theirs->source));
    cell->id = theirs->id ? xstrdup(theirs->id) : NULL;
    copy_attachments(cell, theirs);

    /* An untouched copy of a stub would undo the answer above it. */
    const struct master_cell *copied = master_find(job->master, role_claimed_id(theirs));
    bool bare_copy =
        copied && same_text(buffer_view(&copied->released), buffer_view(&cell->source));
    add_cell(job, cell, (struct origin){.skipped = bare_copy || cell_has_tag(theirs, SKIP_TAG)});
}

static void note_edit(struct job *job, const struct master_cell *entry, const struct cell *cell)
{
    struct bytes theirs = buffer_view(&cell->source);
    if (same_text(theirs, buffer_view(&entry->released)) ||
        same_text(theirs, buffer_view(&entry->cell->source)))
        return;
    const char *kind = role_is_test(&entry->role) ? "test" : "read-only cell";
    if (role_is_as_released(cell)) {
        notes_add(job->notes, SEVERITY_NONE,
                  "The %s %s was from an earlier release and has been brought up to date.", kind,
                  entry->role.id);
        return;
    }
    for (struct bytes line; bytes_split(&theirs, '\n', &line);) {
        AUTO_FREE char *added = bytes_dup(bytes_trim(line));
        if (added[0] && !bytes_contain(buffer_view(&entry->released), added)) {
            notes_add(job->notes, SEVERITY_IF_POINTS_LOST,
                      "The %s %s was edited and has been restored, which removed: %.*s", kind,
                      entry->role.id, BYTES_ARG(utf8_head(bytes_of(added), MAX_QUOTE)));
            return;
        }
    }
    notes_add(job->notes, SEVERITY_IF_POINTS_LOST, "The %s %s was edited and has been restored.",
              kind, entry->role.id);
}

static void add_found_cell(struct job *job, size_t m)
{
    const struct master_cell *entry = &job->master->cells[m];
    const struct match *match = &job->matches[m];
    const struct cell *theirs = job->submitted->cells[match->index];
    struct cell *cell = cell_copy(entry->cell);
    bool skipped = cell_has_tag(cell, SKIP_TAG) && !role_is_test(&entry->role);
    add_cell(job, cell, (struct origin){entry, match->matched_by, skipped});

    if (entry->role.locked) {
        note_edit(job, entry, theirs);
    } else {
        cell_set_source(cell, buffer_view(&theirs->source));
        copy_attachments(cell, theirs);
    }
    if (theirs->type != cell->type)
        notes_add(job->notes, SEVERITY_IF_POINTS_LOST,
                  "%s had become a %s cell and is a %s cell again.", entry->role.id,
                  cell_type_name(theirs->type), cell_type_name(cell->type));
    if (match->copies) {
        job->out->had_copies = true;
        notes_add(job->notes,
                  entry->role.solution && entry->role.grade ? SEVERITY_ALWAYS
                                                            : SEVERITY_IF_POINTS_LOST,
                  "%s appears %zu times. Cell %zu counts, and the rest are kept as plain cells.",
                  entry->role.id, match->copies + 1, match->index + 1);
    }
}

/* A missing answer's stub is not run: it would replace what the student defined elsewhere. */
static void add_missing_cell(struct job *job, const struct master_cell *entry)
{
    bool skipped = !role_is_test(&entry->role) &&
                   (entry->role.solution || cell_has_tag(entry->cell, SKIP_TAG));
    add_cell(job, cell_copy(entry->cell), (struct origin){entry, MATCH_BY_NONE, skipped});
    if (entry->role.solution)
        notes_add(job->notes, SEVERITY_IF_POINTS_LOST,
                  "The answer cell %s was missing. The answer may be in another cell.",
                  entry->role.id);
    else
        notes_add(job->notes, SEVERITY_NONE, "%s was missing and has been put back.",
                  entry->role.id);
}

/*
 * The index of the student's cell that a missing one goes before. Cells ahead of the first missing
 * answer or test go early, since the student's own cells may need them. The rest go late, since
 * they may need the student's.
 */
static size_t place_missing(const struct job *job, size_t m)
{
    size_t early = 0;
    bool late = false;
    for (size_t i = m + 1; i-- > 0;) {
        const struct role *role = &job->master->cells[i].role;
        if (job->matches[i].matched_by) {
            early = job->matches[i].index + 1;
            break;
        }
        late |= role->solution || role->grade;
    }
    if (!late)
        return early;
    for (size_t i = m + 1; i < job->master->count; i++)
        if (job->matches[i].matched_by)
            return MAX(job->matches[i].index, early);
    return job->submitted->count;
}

static void note_whole(struct job *job)
{
    size_t stripped = 0;
    const struct master_cell *moved = NULL, *previous = NULL;
    for (size_t m = 0; m < job->master->count; m++) {
        const struct master_cell *entry = &job->master->cells[m];
        if (role_is_plain(&entry->role) || !job->matches[m].matched_by)
            continue;
        stripped += job->matches[m].matched_by != MATCH_BY_METADATA;
        if (moved || entry->cell->type != CELL_CODE)
            continue;
        if (previous && job->matches[m].index < job->matches[previous - job->master->cells].index)
            moved = entry;
        else
            previous = entry;
    }
    if (stripped)
        notes_add(
            job->notes, SEVERITY_NONE,
            "Grading metadata was missing from %zu of the cells, which were recognised by id, "
            "text or position.",
            stripped);
    if (moved)
        notes_add(job->notes, SEVERITY_IF_POINTS_LOST,
                  "Cells were reordered (%s now comes after %s) and ran in that order.",
                  previous->role.id, moved->role.id);
}

static void restore_kernel(struct job *job)
{
    const struct notebook *ours = job->master->notebook;
    notebook_set(job->out->notebook, "kernelspec", notebook_get(ours, "kernelspec"));
    notebook_set(job->out->notebook, "language_info", notebook_get(ours, "language_info"));
    AUTO_FREE char *wanted = scan_dup(scan_get(notebook_get(ours, "kernelspec"), "name"));
    AUTO_FREE char *named = scan_dup(scan_get(notebook_get(job->submitted, "kernelspec"), "name"));
    if (wanted && named && !same(wanted, named))
        notes_add(job->notes, SEVERITY_NONE,
                  "The notebook asked for the kernel \"%.*s\" and ran on the assignment's.",
                  BYTES_ARG(utf8_head(bytes_of(named), MAX_QUOTE)));
}

void repair(const struct master *master, const struct notebook *submitted,
            struct repaired *repaired, struct notes *notes)
{
    AUTO_FREE struct match *matches = match_cells(master, submitted);
    struct job job = {master, submitted, matches, repaired, notes};
    repaired->notebook = notebook_new();
    restore_kernel(&job);
    note_whole(&job);

    AUTO_FREE size_t *places = xcalloc(master->count + 1, sizeof(*places));
    for (size_t m = 0; m < master->count; m++)
        places[m] = role_is_plain(&master->cells[m].role) ? SIZE_MAX
                    : matches[m].matched_by               ? matches[m].index
                                                          : place_missing(&job, m);

    for (size_t i = 0; i <= submitted->count; i++) {
        size_t found = SIZE_MAX;
        for (size_t m = 0; m < master->count; m++) {
            if (places[m] == i && matches[m].matched_by)
                found = m;
            else if (places[m] == i)
                add_missing_cell(&job, &master->cells[m]);
        }
        if (found != SIZE_MAX)
            add_found_cell(&job, found);
        else if (i < submitted->count)
            add_own_cell(&job, submitted->cells[i]);
    }
}

void repaired_free(struct repaired *repaired)
{
    notebook_free(&repaired->notebook);
    free_pointer(&repaired->origins);
}
