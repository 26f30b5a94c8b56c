#include "kernelhost/grading/gradebook/roster.h"

#include "kernelhost/grading/gradebook/database.h"

void person_free(struct person *person)
{
    free(person->id);
    free(person->first_name);
    free(person->last_name);
    free(person->email);
    free(person->lms_id);
}

void roster_read(struct database *gradebook, struct person **people, size_t *count)
{
    sqlite3_stmt *row = database_query(gradebook, "people", "");
    while (database_next(gradebook, row))
        *APPEND(*people, *count) =
            (struct person){xstrdup(column_text(row, 0)), column_dup(row, 1), column_dup(row, 2),
                            column_dup(row, 3), column_dup(row, 4)};
}

void roster_add(struct database *gradebook, const struct person *person)
{
    database_run(gradebook, "add_person", "sssss", person->id, person->first_name,
                 person->last_name, person->email, person->lms_id);
}

void collected_free(struct collected *collected)
{
    free(collected->lms_id);
    free(collected->return_prefix);
    free(collected->digest);
}

struct collected collected_read(const struct assignment *assignment, const char *student)
{
    sqlite3_stmt *row =
        database_query(assignment->gradebook, "collected", "ss", assignment->name, student);
    if (!database_next(assignment->gradebook, row))
        return (struct collected){0};
    return (struct collected){column_dup(row, 0), column_dup(row, 1), column_dup(row, 2),
                              sqlite3_column_double(row, 3), sqlite3_column_int(row, 4)};
}

void collected_write(const struct assignment *assignment, const char *student,
                     const struct collected *collected)
{
    database_run(assignment->gradebook, "save_collected", "sssssdi", assignment->name, student,
                 collected->lms_id, collected->return_prefix, collected->digest, collected->serial,
                 collected->late);
}

char *collected_as(const struct assignment *assignment, const char *lms_id)
{
    sqlite3_stmt *row =
        database_query(assignment->gradebook, "collected_as", "ss", assignment->name, lms_id);
    return database_next(assignment->gradebook, row) ? column_dup(row, 0) : NULL;
}
