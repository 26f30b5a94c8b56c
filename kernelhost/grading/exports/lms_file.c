#include "kernelhost/grading/exports/lms_file.h"

#include <ctype.h>
#include <math.h>

#include "base/strings.h"
#include "kernelhost/grading/course/words.h"

#define MAX_ROWS_ABOVE 20   /* Canvas's row of points */
#define MOODLE_ID_COLUMNS 4 /* identifier, full name, and any of ID number and address */

static const struct {
    const char *heading;
    enum column_kind kind;
} HEADINGS[] = {
    {"ID", COLUMN_ID},
    {"SIS User ID", COLUMN_ID},
    {"SIS Login ID", COLUMN_ID},
    {"Integration ID", COLUMN_ID},
    {"Identifier", COLUMN_ID},
    {"ID number", COLUMN_ID},
    {"Username", COLUMN_ID},
    {"Email address", COLUMN_ID},
    {"Email", COLUMN_ID},
    {"Student", COLUMN_NAME},
    {"Full name", COLUMN_NAME},
    {"First name", COLUMN_FIRST_NAME},
    {"Last name", COLUMN_LAST_NAME},
    {"Surname", COLUMN_LAST_NAME},
};

/* A Moodle worksheet is for one assignment, and calls its column this in the teacher's language. */
static const char *const MOODLE_GRADE[] = {
    "Grade", "Bewertung", "Note", "Calificación", "Valutazione", "Nota", "Cijfer", "Ocena",
};

/* Canvas writes "ps1 (4711)", and Moodle's gradebook "Assignment: ps1 (Real)". */
static bool names(const char *heading, const char *title)
{
    const char *bracket = strrchr(heading, '(');
    AUTO_FREE char *bare =
        xstrndup(heading, bracket ? (size_t)(bracket - heading) : strlen(heading));
    const char *colon = strchr(bare, ':');
    if (bracket && (same_words(bracket, "Feedback") || same_words(bracket, "Percentage") ||
                    same_words(bracket, "Letter")))
        return false;
    return same_words(heading, title) || same_words(bare, title) ||
           (colon && same_words(colon, title));
}

static bool is_moodle_grade(const char *heading)
{
    for (size_t i = 0; i < COUNT_OF(MOODLE_GRADE); i++)
        if (same_words(heading, MOODLE_GRADE[i]))
            return true;
    return false;
}

/* Returns how many columns could be the one, and sets `grade` to the last of them. */
static size_t find_grade(const struct csv_row *row, const char *title, bool chosen, size_t *grade)
{
    size_t named = 0, generic = 0;
    for (size_t c = 0; c < row->count; c++) {
        if (names(csv_value(row, c), title)) {
            named++;
            *grade = c;
        } else if (!named && !chosen && is_moodle_grade(csv_value(row, c))) {
            generic++;
            *grade = c;
        }
    }
    return named ? named : generic;
}

static void classify_columns(struct lms_file *file)
{
    const struct csv_row *header = csv_headings(&file->table);
    bool english = false;
    file->kinds = xcalloc(header->count, sizeof(*file->kinds));
    for (size_t c = 0; c < header->count; c++) {
        for (size_t i = 0; i < COUNT_OF(HEADINGS); i++)
            if (same_words(csv_value(header, c), HEADINGS[i].heading))
                file->kinds[c] = HEADINGS[i].kind;
        english |= file->kinds[c] > COLUMN_ID;
    }
    for (size_t c = 0; !english && c < MIN(file->grade, MOODLE_ID_COLUMNS); c++)
        file->kinds[c] = COLUMN_UNKNOWN;
}

static const char *stated_maximum(const struct lms_file *file)
{
    const struct csv_row *header = csv_headings(&file->table);
    bool moodle = is_moodle_grade(csv_value(header, file->grade));
    size_t column = file->grade + 1;
    for (size_t c = 0; c < header->count; c++)
        if (same_words(csv_value(header, c), "Maximum Grade"))
            column = c;
    for (size_t r = file->table.header + 1;
         r < MIN(file->table.csv.count, file->table.header + MAX_ROWS_ABOVE); r++) {
        const struct csv_row *row = &file->table.csv.rows[r];
        if (moodle && isdigit((unsigned char)csv_value(row, column)[0]))
            return csv_value(row, column);
        for (size_t c = 0; c < row->count; c++)
            if (same_words(csv_value(row, c), "Points Possible"))
                return csv_value(row, file->grade);
    }
    return "";
}

static void read_maximum(struct lms_file *file)
{
    const char *text = stated_maximum(file);
    file->decimal_comma =
        !strchr(text, '.') && (strchr(text, ',') || file->table.csv.delimiter == ';');
    file->maximum = csv_number(text) > 0 ? csv_number(text) : NAN;
}

static int read_layout(struct lms_file *file, const char *assignment, const char *column,
                       struct error *err)
{
    const struct csv_row *header = csv_headings(&file->table);
    const char *title = column ? column : assignment;
    size_t found = find_grade(header, title, column != NULL, &file->grade);
    if (found != 1) {
        AUTO_STRINGS struct strings headings = {0};
        for (size_t c = 0; c < header->count; c++)
            strings_addf(&headings, "\"%s\"", csv_value(header, c));
        AUTO_FREE char *list = strings_join(&headings, ", ");
        return error_usage(err, "%s is for \"%s\"; name one with --lms-column. They are %s",
                           found ? "more than one column" : "no column", title, list);
    }
    classify_columns(file);
    read_maximum(file);
    return 0;
}

int lms_file_load(const char *path, const char *assignment, const char *column,
                  struct lms_file *file, struct error *err)
{
    if (csv_file_load(path, &file->table, err) < 0)
        return -1;
    if (read_layout(file, assignment, column, err) < 0)
        return error_wrap(err, "cannot fill in %s", path);
    return 0;
}

void lms_file_free(struct lms_file *file)
{
    csv_file_free(&file->table);
    free_pointer(&file->kinds);
}
