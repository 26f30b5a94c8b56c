#include "kernelhost/grading/gradebook/upgrade.h"

#include "base/file.h"
#include "base/log.h"
#include "kernelhost/grading/gradebook/gradebook.h"

#define BACKUP_FILE GRADEBOOK_FILE ".before-upgrade"
#define PRESENT "e43177bfe90b" /* nbgrader's names for its schemas */
#define EARLIER "b6d005d67074 50a4d84c131a 724cde206c17 167914646830 282d30a0218e"
#define OWN_VERSION 2

/* A column, and the statement that adds it. */
static const char *const COLUMNS[][3] = {
    {"notebook", "kernelspec", "add_kernelspec"},
    {"grade", "extra_credit", "add_extra_credit"},
    {"student", "lms_user_id", "add_lms_user_id"},
    {"assignment", "course_id", "add_course_id"},
};

static const char *const CELL_STEPS[] = {
    "move_base_cells",      "move_grade_cells",        "move_solution_cells",
    "drop_old_grade_cells", "drop_old_solution_cells",
};

/* Lets go of the row at once, since no table can be dropped while a statement is open. */
static bool has_column(struct database *gradebook, const char *table, const char *column)
{
    sqlite3_stmt *query = database_query(gradebook, "has_column", "ss", table, column);
    bool found = database_next(gradebook, query);
    sqlite3_reset(query);
    return found;
}

static char *first_text(struct database *gradebook, const char *name)
{
    sqlite3_stmt *query = database_query(gradebook, name, "");
    char *text = xstrdup(database_next(gradebook, query) ? column_text(query, 0) : "");
    sqlite3_reset(query);
    return text;
}

static char *version_in(struct database *gradebook, const char *table, const char *column)
{
    return has_column(gradebook, table, column) ? first_text(gradebook, table) : xstrdup("");
}

/* Tables are told by their columns: a newer nbgrader adds its own to an old file on sight. */
static void upgrade(struct database *gradebook)
{
    database_script(gradebook, GRADEBOOK_SQL "nbgrader_schema.sql");
    for (size_t i = 0; i < COUNT_OF(COLUMNS); i++)
        if (!has_column(gradebook, COLUMNS[i][0], COLUMNS[i][1]))
            database_run(gradebook, COLUMNS[i][2], "");
    bool has_old_cells = has_column(gradebook, "grade_cell", "name");
    for (size_t i = 0; has_old_cells && i < COUNT_OF(CELL_STEPS); i++)
        database_run(gradebook, CELL_STEPS[i], "");
    database_run(gradebook, "add_courses_in_use", "");
}

static int bring_up(struct database *gradebook, const struct course *course, struct error *err)
{
    AUTO_FREE char *table = first_text(gradebook, "any_table");
    AUTO_FREE char *version = version_in(gradebook, "alembic_version", "version_num");
    AUTO_FREE char *own = version_in(gradebook, "kernelhost_version", "version");
    if (strtol(own, NULL, 10) > OWN_VERSION)
        return error_usage(err, GRADEBOOK_FILE " was written by a newer kernelhost; use that one");
    if (same(version, PRESENT) && has_column(gradebook, "assignment", "course_id"))
        return 0;
    if (table[0] && (!has_column(gradebook, "submitted_notebook", "id") ||
                     !strstr(EARLIER " " PRESENT, version)))
        return error_usage(err, GRADEBOOK_FILE " is not in the format of nbgrader 0.9 or earlier");

    if (table[0]) {
        AUTO_BUFFER struct buffer old = {0};
        if (!file_exists(course->dir, BACKUP_FILE) &&
            (file_read(course->dir, GRADEBOOK_FILE, GIB, &old, err) < 0 ||
             course_write(course, course->dir, BACKUP_FILE, buffer_view(&old), err) < 0))
            return -1;
        log_info(NULL, "upgrading " GRADEBOOK_FILE " to the format of nbgrader 0.9; the old one is "
                       "kept as " BACKUP_FILE);
    }
    upgrade(gradebook);
    return 0;
}

int gradebook_upgrade(struct database *gradebook, const struct course *course, struct error *err)
{
    database_begin(gradebook, false);
    if (bring_up(gradebook, course, err) < 0)
        database_refuse(gradebook, err);
    return database_end(gradebook, err);
}
