/*
 * SQLite, with statements looked up by name in a folder of SQL assets, where each follows a "--
 * NAME(...)" line. The first failure is remembered, everything after it does nothing, and
 * database_end reports it, so callers check once for each transaction.
 */
#pragma once

#include <sqlite3.h>

#include "base/error.h"

struct database;

struct database *database_open(const char *path, const char *statements, struct error *err);
void database_close(struct database **database);

/* One that begins within another is part of that, which must be for writing if any part is. */
void database_begin(struct database *database, bool writing);

/* Commits, or rolls back and returns the first failure. */
int database_end(struct database *database, struct error *err);

/* Fails the transaction for a reason of the caller's. */
void database_refuse(struct database *database, const struct error *reason);

/* Runs every statement of an asset. */
void database_script(struct database *database, const char *asset);

/*
 * `types` has a letter for each parameter: s for a string or NULL, b for struct bytes, d for a
 * double (NAN is NULL) and i for an int. The result is good until that name is next used.
 */
sqlite3_stmt *database_query(struct database *database, const char *name, const char *types, ...);
bool database_next(struct database *database, sqlite3_stmt *query);

#define database_run(database, ...) database_next(database, database_query(database, __VA_ARGS__))

/* Columns of the present row. NULL reads as "", as a NULL copy and as NAN. */
const char *column_text(sqlite3_stmt *row, int column);
char *column_dup(sqlite3_stmt *row, int column);
double column_number(sqlite3_stmt *row, int column);
