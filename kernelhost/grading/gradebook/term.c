#include "kernelhost/grading/gradebook/term.h"

#include <math.h>

#include "base/log.h"
#include "kernelhost/grading/gradebook/database.h"

static json_t *students_of(struct database *gradebook, const char *assignment)
{
    json_t *students = json_object();
    sqlite3_stmt *row = database_query(gradebook, "scores", "s", assignment);
    while (database_next(gradebook, row)) {
        double score = column_number(row, 1);
        json_object_set_new_nocheck(students, column_text(row, 0),
                                    json_pack("{so si sf}", "score",
                                              isnan(score) ? json_null() : json_real(score),
                                              "unmarked", sqlite3_column_int(row, 2), "slip_days",
                                              sqlite3_column_double(row, 3)));
    }
    return students;
}

json_t *term_scores(struct database *gradebook, const char *assignment, struct error *err)
{
    AUTO_JSON json_t *scores = json_object();
    database_begin(gradebook, false);
    sqlite3_stmt *row = database_query(gradebook, "assignments", "s", assignment);
    while (database_next(gradebook, row)) {
        AUTO_JSON json_t *students = students_of(gradebook, column_text(row, 0));
        if (json_object_size(students))
            json_object_set_new_nocheck(
                scores, column_text(row, 0),
                json_pack("{sf sO}", "maximum", column_number(row, 1), "students", students));
    }
    return database_end(gradebook, err) < 0 ? NULL : TAKE(scores);
}

int term_check_slip_days(const struct assignment *assignment, struct error *err)
{
    struct database *gradebook = assignment->gradebook;
    database_begin(gradebook, false);
    sqlite3_stmt *row = database_query(gradebook, "slip_days_outdated", "sd", assignment->name,
                                       assignment->settings.slip_budget);
    while (database_next(gradebook, row))
        log_warning(NULL,
                    "the slip days left for %s have changed since %s was graded; grade it again",
                    column_text(row, 1), column_text(row, 0));
    return database_end(gradebook, err);
}
