#include <math.h>
#include <stdio.h>

#include "base/json_view.h"
#include "kernelhost/grading/gradebook/gradebook.h"

static struct cell *read_cell(sqlite3_stmt *row)
{
    const char *type = column_text(row, 1);
    struct cell *cell = cell_new(same(type, "code")  ? CELL_CODE
                                 : same(type, "raw") ? CELL_RAW
                                                     : CELL_MARKDOWN,
                                 bytes_of(column_text(row, 2)));
    struct role role = {
        .locked = sqlite3_column_int(row, 3),
        .grade = sqlite3_column_int(row, 4),
        .solution = sqlite3_column_int(row, 5),
        .task = sqlite3_column_int(row, 6),
        .points = sqlite3_column_double(row, 7),
    };
    const char *id = column_text(row, 0);
    snprintf(role.id, sizeof(role.id), "%.*s", (int)strcspn(id, "\"\\"), id);
    role_write(cell, &role);
    return cell;
}

/* Moves each stored cell into the layout: in place of its namesake, or else at the end. */
static void lay_out(struct notebook *layout, struct notebook *stored)
{
    for (size_t i = 0; i < layout->count; i++) {
        struct cell *slot = layout->cells[i];
        struct role role;
        struct error ignored;
        if (role_read(slot, &role, &ignored) == 0 && role_is_plain(&role))
            continue;
        size_t at = 0;
        while (at < stored->count && !scan_equals(role_claimed_id(stored->cells[at]), role.id))
            at++;
        AUTO(cell_free)
        struct cell *spent =
            at < stored->count ? notebook_remove(stored, at) : notebook_remove(layout, i--);
        if (spent == slot)
            continue;
        slot->type = spent->type;
        cell_set_source(slot, buffer_view(&spent->source));
        cell_set(slot, "nbgrader", cell_get(spent, "nbgrader"));
    }
    while (stored->count)
        notebook_insert(layout, layout->count, notebook_remove(stored, 0));
}

int gradebook_load_masters(struct database *gradebook, const char *assignment,
                           layout_loader *load_layout, const void *context,
                           struct master ***masters, size_t *count, struct error *err)
{
    database_begin(gradebook, false);
    sqlite3_stmt *notebook = database_query(gradebook, "notebooks", "s", assignment);
    while (database_next(gradebook, notebook)) {
        const char *name = column_text(notebook, 1);
        AUTO_NOTEBOOK struct notebook *stored = notebook_new();
        sqlite3_stmt *row =
            database_query(gradebook, "master_cells", "s", column_text(notebook, 0));
        while (database_next(gradebook, row))
            notebook_insert(stored, stored->count, read_cell(row));

        struct notebook *layout = load_layout(context, name);
        lay_out(layout, stored);
        struct bytes kernelspec = bytes_of(column_text(notebook, 2));
        if (scan_is_object(kernelspec) && scan_get(kernelspec, "name").data)
            notebook_set(layout, "kernelspec", kernelspec);

        struct error reason;
        struct master *master = master_new(name, layout, &reason);
        if (master) {
            *APPEND(*masters, *count) = master;
        } else {
            error_wrap(&reason, GRADEBOOK_FILE ": %s", name);
            database_refuse(gradebook, &reason);
        }
    }
    return database_end(gradebook, err);
}

bool gradebook_only_copied(struct database *gradebook, const char *assignment, struct digest digest)
{
    struct error no_such_table_yet;
    database_begin(gradebook, false);
    sqlite3_stmt *row = database_query(gradebook, "copied_digest", "s", assignment);
    bool copied = database_next(gradebook, row) && same(column_text(row, 0), digest.text);
    database_end(gradebook, &no_such_table_yet);
    return copied;
}

/* Returns the row's id, which is borrowed from `kept`. */
static const char *keep_id(struct database *gradebook, sqlite3_stmt *row, struct strings *kept)
{
    strings_add(kept, database_next(gradebook, row) ? column_text(row, 0) : "");
    return kept->items[kept->count - 1];
}

static const char *save_part(struct database *gradebook, const char *notebook,
                             const struct role *role, const char *part, struct strings *kept)
{
    return keep_id(gradebook,
                   database_query(gradebook, "save_base_cell", "sss", notebook, role->id, part),
                   kept);
}

static void save_master(struct database *gradebook, const char *assignment,
                        const struct master *master, struct strings *kept)
{
    struct bytes kernelspec = notebook_get(master->notebook, "kernelspec");
    const char *notebook =
        keep_id(gradebook,
                database_query(gradebook, "save_notebook", "ssb", assignment, master->name,
                               kernelspec.data ? kernelspec : BYTES("{}")),
                kept);
    database_run(gradebook, "clear_source_cells", "s", notebook);
    for (size_t m = 0; m < master->count; m++) {
        const struct cell *cell = master->cells[m].cell;
        const struct role *role = &master->cells[m].role;
        const char *type = cell_type_name(cell->type);
        if (role_is_plain(role))
            continue;
        database_run(gradebook, "add_source_cell", "sssibs", notebook, role->id, type, role->locked,
                     buffer_view(&cell->source), role_checksum(cell, role).text);
        if (role->grade)
            database_run(gradebook, "save_grade_cell", "sds",
                         save_part(gradebook, notebook, role, "GradeCell", kept), role->points,
                         type);
        if (role->task)
            database_run(gradebook, "save_task_cell", "sds",
                         save_part(gradebook, notebook, role, "TaskCell", kept), role->points,
                         type);
        if (role->solution)
            database_run(gradebook, "save_solution_cell", "s",
                         save_part(gradebook, notebook, role, "SolutionCell", kept));
    }
}

/* Ids are unique across tables, so each of these removes a cell, a notebook or nothing. */
static void drop_rows(struct database *gradebook, const char *id)
{
    static const char *const STEPS[] = {
        "drop_grades",        "drop_comments",  "drop_grade_cell",    "drop_task_cell",
        "drop_solution_cell", "drop_base_cell", "clear_source_cells", "drop_submitted_notebooks",
        "drop_notebook",
    };
    for (size_t i = 0; i < COUNT_OF(STEPS); i++)
        database_run(gradebook, STEPS[i], "s", id);
}

static void drop_the_rest(struct database *gradebook, const char *assignment,
                          const struct strings *kept)
{
    AUTO_STRINGS struct strings gone = {0};
    sqlite3_stmt *row = database_query(gradebook, "base_cells", "s", assignment);
    while (database_next(gradebook, row)) {
        if (strings_contain(kept, column_text(row, 0)))
            continue;
        strings_add(&gone, column_text(row, 0));
        if (sqlite3_column_int(row, 3)) {
            struct error reason;
            error_usage(&reason,
                        "\"%s\" is gone from %s.ipynb or is now another kind of cell, but has "
                        "manual marks or comments in " GRADEBOOK_FILE
                        "; put it back, or clear those first",
                        column_text(row, 1), column_text(row, 2));
            database_refuse(gradebook, &reason);
        }
    }
    row = database_query(gradebook, "notebooks", "s", assignment);
    while (database_next(gradebook, row))
        if (!strings_contain(kept, column_text(row, 0)))
            strings_add(&gone, column_text(row, 0));
    for (size_t i = 0; i < gone.count; i++)
        drop_rows(gradebook, gone.items[i]);
}

int gradebook_save_assignment(const struct assignment *assignment, enum assignment_use use,
                              struct error *err)
{
    struct database *gradebook = assignment->gradebook;
    database_begin(gradebook, true);
    database_script(gradebook, GRADEBOOK_SQL "own_schema.sql");
    if (!same(assignment->origin, GRADEBOOK_FILE)) {
        database_run(gradebook, "add_course", "");
        database_run(gradebook, "add_assignment", "s", assignment->name);
        AUTO_STRINGS struct strings kept = {0};
        for (size_t i = 0; i < assignment->count; i++)
            save_master(gradebook, assignment->name, assignment->masters[i], &kept);
        drop_the_rest(gradebook, assignment->name, &kept);

        struct digest digest = masters_digest(assignment->masters, assignment->count);
        database_run(gradebook, "set_copied_digest", "ss", assignment->name,
                     use == ASSIGNMENT_GRADE ? digest.text : "");
    }
    if (!isnan(assignment->settings.due))
        database_run(gradebook, "set_due_date", "ss", assignment->name,
                     moment_text(assignment->due, true).text);
    return database_end(gradebook, err);
}
