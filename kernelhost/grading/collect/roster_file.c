#include <math.h>

#include "kernelhost/grading/collect/class_list.h"
#include "kernelhost/grading/course/words.h"
#include "kernelhost/grading/exports/csv.h"

#define DIGITS "0123456789"

struct columns {
    size_t login, email, campus_id, number, name, first_name, last_name, time;
    bool number_lasts; /* it is Canvas's, and the same for every assignment */
};

static size_t column_holding(const struct csv_file *table, char character)
{
    for (size_t r = table->header + 1; r < table->csv.count; r++)
        for (size_t c = 0; c < table->csv.rows[r].count; c++)
            if (strchr(csv_value(&table->csv.rows[r], c), character))
                return c;
    return CSV_NO_COLUMN;
}

/* "ID" is Canvas's number in its gradebook, Moodle's in another language, and else a login. */
static struct columns find_columns(const struct csv_file *table)
{
    bool canvas = csv_column(table, "SIS Login ID|SIS User ID") != CSV_NO_COLUMN ||
                  (csv_column(table, "Student") != CSV_NO_COLUMN &&
                   csv_column(table, "Section") != CSV_NO_COLUMN);
    struct columns columns = {
        .login = csv_column(table, canvas ? "SIS Login ID" : "student_id|Username|Login|NetID|id"),
        .email = csv_column(table, "Email address|Email"),
        .campus_id = csv_column(table, "ID number|SIS User ID"),
        .number = csv_column(table, canvas ? "ID" : "lms_user_id|Identifier"),
        .name = csv_column(table, "Student|Full name|Name"),
        .first_name = csv_column(table, "First name|Given name"),
        .last_name = csv_column(table, "Last name|Surname|Family name"),
        .time = csv_column(table, "Last modified (submission)|Submitted at|Submitted|Timestamp"),
        .number_lasts = csv_column(table, "Identifier") == CSV_NO_COLUMN,
    };

    /* Whatever its language, Moodle's worksheet starts with the participant and the name. */
    if (columns.name == CSV_NO_COLUMN && columns.last_name == CSV_NO_COLUMN &&
        columns.email == CSV_NO_COLUMN && column_holding(table, '@') >= 2 &&
        column_holding(table, '@') != CSV_NO_COLUMN)
        columns = (struct columns){.login = CSV_NO_COLUMN,
                                   .email = column_holding(table, '@'),
                                   .campus_id = CSV_NO_COLUMN,
                                   .number = 0,
                                   .name = 1,
                                   .first_name = CSV_NO_COLUMN,
                                   .last_name = CSV_NO_COLUMN,
                                   .time = columns.time};
    return columns;
}

static char *copy_unless_empty(const char *text)
{
    return text[0] ? xstrdup(text) : NULL;
}

static void read_member(const struct csv_row *row, const struct columns *columns,
                        struct member *member)
{
    struct person *person = &member->person;
    const char *login = csv_value(row, columns->login), *email = csv_value(row, columns->email);
    const char *number = csv_value(row, columns->number), *name = csv_value(row, columns->name);
    const char *id = login[0] ? login : email[0] ? email : csv_value(row, columns->campus_id);
    person->id = id[0] ? xstrndup(id, strcspn(id, "@")) : NULL;
    person->email = copy_unless_empty(!email[0] && strchr(login, '@') ? login : email);
    const char *digits = strpbrk(number, DIGITS);
    member->number = digits ? xstrndup(digits, strspn(digits, DIGITS)) : NULL;
    person->lms_id = columns->number_lasts && digits == number ? xstrdup(member->number) : NULL;

    person->first_name = copy_unless_empty(csv_value(row, columns->first_name));
    person->last_name = copy_unless_empty(csv_value(row, columns->last_name));
    if (!person->first_name && !person->last_name)
        person_set_names(person, name);
    member->name = xasprintf("%s %s", person->first_name ? person->first_name : "",
                             person->last_name ? person->last_name : "");
}

/* Canvas adds a row of points and a student to try things with. */
static bool is_student(const struct csv_row *row, const struct columns *columns)
{
    return (csv_value(row, columns->login)[0] || csv_value(row, columns->email)[0] ||
            csv_value(row, columns->campus_id)[0] ||
            strpbrk(csv_value(row, columns->number), DIGITS)) &&
           !same_words(csv_value(row, columns->name), "Student, Test");
}

static bool repeats_a_row(const struct csv_file *table, size_t r, const struct columns *columns)
{
    const size_t telling[] = {columns->login, columns->email, columns->campus_id, columns->number};
    for (size_t earlier = table->header; earlier < r; earlier++) {
        size_t c = 0;
        while (c < COUNT_OF(telling) && same(csv_value(&table->csv.rows[earlier], telling[c]),
                                             csv_value(&table->csv.rows[r], telling[c])))
            c++;
        if (c == COUNT_OF(telling))
            return true;
    }
    return false;
}

int class_list_load(struct class_list *list, const char *path, const char *zone, struct error *err)
{
    AUTO_CSV_FILE struct csv_file table = {0};
    if (csv_file_load(path, &table, err) < 0)
        return -1;
    struct columns columns = find_columns(&table);
    for (size_t r = table.header + 1; r < table.csv.count; r++) {
        const struct csv_row *row = &table.csv.rows[r];
        if (!is_student(row, &columns) || repeats_a_row(&table, r, &columns))
            continue;
        struct member *member = APPEND(list->members, list->count);
        *member = (struct member){.handed_in = NAN, .in_roster = true};
        read_member(row, &columns, member);

        const char *time = csv_value(row, columns.time);
        if (strpbrk(time, DIGITS) &&
            moment_parse_in(bytes_of(time), zone, &member->handed_in, err) < 0)
            return error_wrap(err, "%s, row %zu", path, r + 1);
        list->has_times |= !isnan(member->handed_in);
    }
    if (!list->count)
        return error_usage(err,
                           "%s lists no students; it needs a column headed id, Username, Email "
                           "or SIS Login ID",
                           path);
    return 0;
}
