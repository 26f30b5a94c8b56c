#include "kernelhost/grading/gradebook/database.h"

#include <math.h>

#include "base/assets.h"

#define BUSY_MILLISECONDS 30000 /* formgrader may be saving a mark */

struct prepared {
    const char *name;
    sqlite3_stmt *statement;
};

struct database {
    sqlite3 *handle;
    char *path;
    const char *statements;
    unsigned depth; /* of transactions */
    struct prepared *prepared;
    size_t count;
    bool failed;
    struct error failure;
};

void database_refuse(struct database *database, const struct error *reason)
{
    if (!database->failed)
        database->failure = *reason;
    database->failed = true;
}

static void check(struct database *database, int code)
{
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return;
    struct error reason;
    error_set(&reason, "cannot use %s: %s", database->path, sqlite3_errmsg(database->handle));
    if (code == SQLITE_NOTADB || code == SQLITE_CORRUPT)
        error_as(&reason, ERROR_USAGE);
    database_refuse(database, &reason);
}

struct database *database_open(const char *path, const char *statements, struct error *err)
{
    struct database *database = xcalloc(1, sizeof(*database));
    database->path = xstrdup(path);
    database->statements = statements;
    check(database, sqlite3_open_v2(path, &database->handle, SQLITE_OPEN_READWRITE, NULL));
    if (database->failed) {
        *err = database->failure;
        database_close(&database);
        return NULL;
    }
    sqlite3_busy_timeout(database->handle, BUSY_MILLISECONDS);
    return database;
}

void database_close(struct database **variable)
{
    struct database *database = TAKE(*variable);
    if (!database)
        return;
    for (size_t i = 0; i < database->count; i++)
        sqlite3_finalize(database->prepared[i].statement);
    sqlite3_close(database->handle);
    free(database->prepared);
    free(database->path);
    free(database);
}

static void execute(struct database *database, const char *sql)
{
    if (!database->failed)
        check(database, sqlite3_exec(database->handle, sql, NULL, NULL, NULL));
}

void database_begin(struct database *database, bool writing)
{
    if (database->depth++ == 0)
        execute(database, writing ? "BEGIN IMMEDIATE" : "BEGIN");
}

int database_end(struct database *database, struct error *err)
{
    bool outermost = --database->depth == 0;
    for (size_t i = 0; outermost && i < database->count; i++)
        sqlite3_reset(database->prepared[i].statement);
    if (outermost)
        execute(database, "COMMIT");
    if (!database->failed)
        return 0;
    if (outermost) {
        sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
        database->failed = false;
    }
    *err = database->failure;
    return -1;
}

void database_script(struct database *database, const char *asset)
{
    execute(database, asset_get(asset).data);
}

static sqlite3_stmt *prepare(struct database *database, const char *name)
{
    for (size_t i = 0; i < database->count; i++)
        if (same(database->prepared[i].name, name))
            return database->prepared[i].statement;

    AUTO_FREE char *heading = xasprintf("\n-- %s(", name);
    const char *sql = NULL;
    for (const struct asset *asset = ASSETS; asset->path && !sql; asset++)
        if (starts_with(asset->path, database->statements))
            sql = strstr(asset->start, heading);
    if (!sql)
        abort();
    sqlite3_stmt *statement = NULL;
    check(database, sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL));
    if (statement)
        *APPEND(database->prepared, database->count) = (struct prepared){name, statement};
    return statement;
}

static int bind_text(sqlite3_stmt *query, int index, struct bytes text)
{
    return sqlite3_bind_text64(query, index, text.data, text.size, SQLITE_TRANSIENT, SQLITE_UTF8);
}

sqlite3_stmt *database_query(struct database *database, const char *name, const char *types, ...)
{
    sqlite3_stmt *query = database->failed ? NULL : prepare(database, name);
    if (!query)
        return NULL;
    sqlite3_reset(query);
    va_list values;
    va_start(values, types);
    for (int i = 1; *types; i++, types++) {
        if (*types == 's')
            check(database, bind_text(query, i, bytes_of(va_arg(values, const char *))));
        else if (*types == 'b')
            check(database, bind_text(query, i, va_arg(values, struct bytes)));
        else if (*types == 'd')
            check(database, sqlite3_bind_double(query, i, va_arg(values, double)));
        else
            check(database, sqlite3_bind_int(query, i, va_arg(values, int)));
    }
    va_end(values);
    return query;
}

bool database_next(struct database *database, sqlite3_stmt *query)
{
    if (database->failed)
        return false;
    int code = sqlite3_step(query);
    check(database, code);
    return code == SQLITE_ROW;
}

const char *column_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

char *column_dup(sqlite3_stmt *row, int column)
{
    const char *text = column_text(row, column);
    return text[0] ? xstrdup(text) : NULL;
}

double column_number(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? NAN
                                                           : sqlite3_column_double(row, column);
}
