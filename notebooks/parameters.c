#include "notebooks/parameters.h"

#include <ctype.h>
#include <math.h>

#include "notebooks/json_object.h"

#define DIGITS "0123456789"

/* How a language spells what JSON can hold. */
struct dialect {
    const char *languages; /* each between spaces */
    const char *comment, *declare, *assign;
    const char *yes, *no, *null, *nan, *infinity;
    const char *list_open, *list_close, *map_open, *map_arrow, *map_close;
    const char *special; /* characters that need a backslash in a string */
};

/* clang-format off */
static const struct dialect DIALECTS[] = {
    {" python python3 ", "#", "", " = ",
     "True", "False", "None", "float(\"nan\")", "float(\"inf\")",
     "[", "]", "{", ": ", "}", "\"\\"},
    {" r ", "#", "", " = ",
     "TRUE", "FALSE", "NULL", "NaN", "Inf",
     "list(", ")", "list(", " = ", ")", "\"\\"},
    {" julia ", "#", "", " = ",
     "true", "false", "nothing", "NaN", "Inf",
     "[", "]", "Dict(", " => ", ")", "\"\\$"},
    {" javascript typescript ", "//", "var ", " = ",
     "true", "false", "null", "NaN", "Infinity",
     "[", "]", "{", ": ", "}", "\"\\"},
};
/* clang-format on */

/* Python lets an underscore stand between two digits. */
static char *without_separators(const char *text)
{
    AUTO_BUFFER struct buffer plain = {0};
    for (const char *at = text; *at; at++)
        if (*at != '_' || at == text || !isdigit((unsigned char)at[-1]) ||
            !isdigit((unsigned char)at[1]))
            buffer_add_char(&plain, *at);
    return buffer_take(&plain);
}

/* The shortest spelling that reads back the same, and as a float. */
static void add_float(struct buffer *json, double number)
{
    if (!isfinite(number)) {
        buffer_add_text(json, isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity");
        return;
    }
    for (int digits = 15; !json->size || strtod(json->data, NULL) != number; digits++) {
        buffer_truncate(json, 0);
        buffer_printf(json, "%.*g", digits, number);
    }
    if (!strpbrk(json->data, ".e"))
        buffer_add_text(json, ".0");
}

bool parameters_spell_number(struct buffer *json, const char *typed)
{
    AUTO_FREE char *text = without_separators(typed);
    const char *digits = text + (*text == '-' || *text == '+');
    if (*digits && !digits[strspn(digits, DIGITS)]) { /* whole, and of any size */
        digits += MIN(strspn(digits, "0"), strlen(digits) - 1);
        buffer_printf(json, "%s%s", *text == '-' ? "-" : "", digits);
        return true;
    }
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || strpbrk(text, "xX(")) /* strtod knows forms that Python does not */
        return false;
    add_float(json, number);
    return true;
}

void parameters_set(struct buffer *parameters, const char *name, const char *value, bool raw)
{
    static const char *const WORDS[][2] = {{"True", "true"}, {"False", "false"}, {"None", "null"}};
    AUTO_BUFFER struct buffer json = {0};
    for (size_t i = 0; !raw && i < COUNT_OF(WORDS); i++)
        if (same(value, WORDS[i][0]))
            buffer_add_text(&json, WORDS[i][1]);
    if (!json.size && (raw || !parameters_spell_number(&json, value)))
        scan_quote(&json, bytes_of(value));
    object_set(parameters, name, buffer_view(&json));
}

static void add_string(struct buffer *code, const struct dialect *dialect, struct bytes value)
{
    AUTO_BUFFER struct buffer text = {0};
    scan_string(&text, value);
    buffer_add_char(code, '"');
    for (const char *at = text.data; at < text.data + text.size; at++) {
        if (*at == '\n')
            buffer_add_text(code, "\\n");
        else if ((unsigned char)*at < ' ')
            buffer_printf(code, "\\u%04x", (unsigned)*at);
        else
            buffer_printf(code, "%s%c", strchr(dialect->special, *at) ? "\\" : "", *at);
    }
    buffer_add_char(code, '"');
}

static void add_value(struct buffer *code, const struct dialect *dialect, struct bytes value)
{
    const char *separator = "";
    switch (scan_type(value)) {
    case SCAN_STRING:
        add_string(code, dialect, value);
        break;
    case SCAN_BOOL:
        buffer_add_text(code, scan_bool(value, false) ? dialect->yes : dialect->no);
        break;
    case SCAN_NUMBER:
        if (bytes_is(value, "NaN"))
            buffer_add_text(code, dialect->nan);
        else if (bytes_contain(value, "Infinity"))
            buffer_printf(code, "%s%s", value.data[0] == '-' ? "-" : "", dialect->infinity);
        else
            buffer_add_bytes(code, value);
        break;
    case SCAN_ARRAY:
        buffer_add_text(code, dialect->list_open);
        for (struct bytes item; scan_next_item(&value, &item); separator = ", ") {
            buffer_add_text(code, separator);
            add_value(code, dialect, item);
        }
        buffer_add_text(code, dialect->list_close);
        break;
    case SCAN_OBJECT:
        buffer_add_text(code, dialect->map_open);
        for (struct bytes key, item; scan_next_member(&value, &key, &item); separator = ", ") {
            buffer_add_text(code, separator);
            add_string(code, dialect, key);
            buffer_add_text(code, dialect->map_arrow);
            add_value(code, dialect, item);
        }
        buffer_add_text(code, dialect->map_close);
        break;
    default:
        buffer_add_text(code, dialect->null);
    }
}

static bool name_valid(const char *name)
{
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        if (!isalnum(*at) && *at != '_' && *at != '.' && *at < 0x80)
            return false;
    return *name && !isdigit((unsigned char)*name);
}

static int write_assignments(struct buffer *code, struct bytes parameters, const char *language,
                             struct error *err)
{
    AUTO_FREE char *word = xasprintf(" %s ", language);
    const struct dialect *dialect = DIALECTS;
    while (!strcasestr(dialect->languages, word))
        if (++dialect == DIALECTS + COUNT_OF(DIALECTS))
            return error_usage(err,
                               "parameters can be written in Python, R, Julia and JavaScript, "
                               "but not in %s; pass values with --env NAME=VALUE",
                               language);
    buffer_printf(code, "%s Parameters\n", dialect->comment);
    for (struct bytes key, value; scan_next_member(&parameters, &key, &value);) {
        AUTO_FREE char *name = scan_dup(key);
        if (!name_valid(name))
            return error_usage(err,
                               "the parameter \"%s\" is not a variable's name; the form is "
                               "-p NAME VALUE",
                               name);
        buffer_printf(code, "%s%s%s", dialect->declare, name, dialect->assign);
        add_value(code, dialect, value);
        buffer_add_char(code, '\n');
    }
    return 0;
}

static size_t find_tagged(const struct notebook *notebook, const char *tag)
{
    size_t index = 0;
    while (index < notebook->count && !cell_has_tag(notebook->cells[index], tag))
        index++;
    return index;
}

int parameters_inject(struct notebook *notebook, struct bytes parameters, const char *language,
                      struct error *err)
{
    AUTO_BUFFER struct buffer code = {0}, values = {0}, record = {0};
    if (write_assignments(&code, parameters, language, err) < 0)
        return -1;
    size_t place = find_tagged(notebook, TAG_INJECTED);
    if (place < notebook->count) {
        struct cell *earlier = notebook_remove(notebook, place);
        cell_free(&earlier);
    } else {
        place = find_tagged(notebook, TAG_PARAMETERS);
        place = place < notebook->count ? place + 1 : 0;
    }
    struct cell *cell = notebook_insert(notebook, place, cell_new(CELL_CODE, buffer_view(&code)));
    cell_set(cell, "tags", BYTES("[\"" TAG_INJECTED "\"]"));
    scan_add_strict(&values, parameters, false);
    scan_set(&record, typed_or(notebook_get(notebook, "papermill"), SCAN_OBJECT, "{}"),
             "parameters", buffer_view(&values));
    notebook_set(notebook, "papermill", buffer_view(&record));
    return 0;
}

const struct cell *parameters_defaults(const struct notebook *notebook)
{
    size_t index = find_tagged(notebook, TAG_PARAMETERS);
    return index < notebook->count ? notebook->cells[index] : NULL;
}

bool parameters_declare(const struct cell *defaults, const char *name)
{
    const char *source = buffer_view(&defaults->source).data;
    for (const char *at = source; (at = strstr(at, name)); at++) {
        const char *after = at + strlen(name);
        after += strspn(after, " \t");
        if ((at == source || strchr(" \t\n,;(", at[-1])) && *after && strchr("=<:,", *after))
            return true;
    }
    return false;
}
