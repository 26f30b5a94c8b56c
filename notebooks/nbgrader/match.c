#include "notebooks/nbgrader/match.h"

#include "base/json_view.h"

struct search {
    const struct master *master;
    const struct notebook *notebook;
    struct match *matches;
    bool *taken; /* for each of the notebook's cells */
};

static struct bytes trim_end(struct bytes line)
{
    struct bytes trimmed = bytes_trim(line);
    return bytes_first(line, trimmed.size ? (size_t)(trimmed.data - line.data) + trimmed.size : 0);
}

bool same_text(struct bytes a, struct bytes b)
{
    a = bytes_trim(a);
    b = bytes_trim(b);
    for (struct bytes left, right; a.size && b.size;) {
        bytes_split(&a, '\n', &left);
        bytes_split(&b, '\n', &right);
        if (!bytes_equal(trim_end(left), trim_end(right)))
            return false;
    }
    return !a.size && !b.size;
}

bool master_has_text(const struct master *master, struct bytes text)
{
    for (const struct master_cell *entry = master->cells; entry < master->cells + master->count;
         entry++)
        if (same_text(buffer_view(&entry->released), text) ||
            same_text(buffer_view(&entry->cell->source), text))
            return true;
    return false;
}

static bool has_cell_id(const struct master_cell *wanted, const struct cell *cell)
{
    return wanted->cell->id && cell->id && same(wanted->cell->id, cell->id);
}

static bool has_text(const struct master_cell *wanted, const struct cell *cell)
{
    return bytes_trim(buffer_view(&wanted->released)).size &&
           same_text(buffer_view(&wanted->released), buffer_view(&cell->source));
}

/* Among copies, an answer with work in it beats a bare stub, and the original beats the rest. */
static int merit(const struct master_cell *wanted, const struct cell *cell)
{
    return 2 * (has_text(wanted, cell) != wanted->role.solution) + has_cell_id(wanted, cell);
}

static void match_by_metadata(struct search *search)
{
    struct cell *const *cells = search->notebook->cells;
    for (size_t i = 0; i < search->notebook->count; i++) {
        const struct master_cell *wanted = master_find(search->master, role_claimed_id(cells[i]));
        if (!wanted)
            continue;
        struct match *match = &search->matches[wanted - search->master->cells];
        search->taken[i] = true;
        if (!match->matched_by) {
            *match = (struct match){MATCH_BY_METADATA, i};
            continue;
        }
        match->copies++;
        if (merit(wanted, cells[i]) >= merit(wanted, cells[match->index]))
            match->index = i;
    }
}

static void match_by(struct search *search, enum match_kind matched_by,
                     bool (*fits)(const struct master_cell *, const struct cell *))
{
    for (size_t m = 0; m < search->master->count; m++) {
        for (size_t i = 0; i < search->notebook->count && !search->matches[m].matched_by; i++) {
            if (!search->taken[i] && fits(&search->master->cells[m], search->notebook->cells[i])) {
                search->matches[m] = (struct match){matched_by, i};
                search->taken[i] = true;
            }
        }
    }
}

/* An answer has the student's own text, so it is known by being alone between its neighbours. */
static void match_by_position(struct search *search, size_t m)
{
    struct match *matches = search->matches;
    bool first = m == 0, last = m + 1 == search->master->count;
    if ((!first && !matches[m - 1].matched_by) || (!last && !matches[m + 1].matched_by) ||
        (first && last))
        return;
    size_t end = last ? search->notebook->count : matches[m + 1].index;
    size_t candidates = 0, found = 0;
    for (size_t i = first ? 0 : matches[m - 1].index + 1; i < end; i++) {
        const struct cell *cell = search->notebook->cells[i];
        if (!search->taken[i] && cell->type == search->master->cells[m].cell->type &&
            cell->source.size) {
            candidates++;
            found = i;
        }
    }
    if (candidates == 1) {
        matches[m] = (struct match){MATCH_BY_POSITION, found};
        search->taken[found] = true;
    }
}

struct match *match_cells(const struct master *master, const struct notebook *notebook)
{
    AUTO_FREE bool *taken = xcalloc(notebook->count + 1, sizeof(*taken));
    struct search search = {master, notebook, xcalloc(master->count + 1, sizeof(struct match)),
                            taken};
    match_by_metadata(&search);
    match_by(&search, MATCH_BY_CELL_ID, has_cell_id);
    match_by(&search, MATCH_BY_TEXT, has_text);
    for (size_t m = 0; m < master->count; m++)
        if (!search.matches[m].matched_by && master->cells[m].role.solution)
            match_by_position(&search, m);
    return search.matches;
}

double match_similarity(const struct master *master, const struct notebook *notebook)
{
    AUTO_FREE struct match *matches = match_cells(master, notebook);
    size_t found = 0, given = 0;
    for (size_t m = 0; m < master->count; m++) {
        found += matches[m].matched_by != MATCH_BY_NONE;
        given += !master->otter || !role_is_test(&master->cells[m].role);
    }
    return given ? (double)found / (double)given : master->otter != NULL;
}
