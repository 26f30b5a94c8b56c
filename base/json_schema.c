#include "base/json_schema.h"

#include <math.h>

#include "base/json_canonical.h"
#include "base/json_schema_keywords.h"
#include "base/strings.h"

#define MAX_WORK (512 * MIB)
#define VISIT_WORK 32 /* so that small schemas and values are not free */
#define MAX_DEPTH 128

static const struct keyword *keyword_named(struct bytes key)
{
    struct bytes name = bytes_after(bytes_first(key, key.size - 1), 1);
    for (const struct keyword *keyword = KEYWORDS; keyword->name; keyword++)
        if (*keyword->name == *name.data && bytes_is(name, keyword->name))
            return keyword;
    return NULL;
}

struct bytes schema_resolve(struct bytes root, struct bytes reference)
{
    AUTO_FREE char *pointer = scan_dup(reference);
    if (!pointer || same(pointer, "#"))
        return pointer ? root : NO_BYTES;
    const char *name = strrchr(pointer, '/');
    if (!name || strpbrk(name, "~%"))
        return NO_BYTES;
    struct bytes folder = {pointer, (size_t)(name - pointer)};
    if (bytes_is(folder, "#/$defs"))
        return scan_get(scan_get(root, "$defs"), name + 1);
    if (bytes_is(folder, "#/definitions"))
        return scan_get(scan_get(root, "definitions"), name + 1);
    return NO_BYTES;
}

static bool is_type(struct bytes name)
{
    return schema_type_words(name) != NULL;
}

static bool is_string(struct bytes value)
{
    return scan_type(value) == SCAN_STRING;
}

static bool is_array_of(struct bytes array, bool (*fits)(struct bytes item))
{
    if (scan_type(array) != SCAN_ARRAY)
        return false;
    for (struct bytes item; scan_next_item(&array, &item);)
        if (!fits(item))
            return false;
    return true;
}

/* What it should have been, or NULL. */
static const char *fault_in(struct bytes root, enum argument kind, struct bytes argument)
{
    enum scan_type type = scan_type(argument);
    double number = scan_number(argument, NAN);
    switch (kind) {
    case ARGUMENT_BOOL:
        return type == SCAN_BOOL ? NULL : "true or false";
    case ARGUMENT_NUMBER:
        return type == SCAN_NUMBER ? NULL : "a number";
    case ARGUMENT_POSITIVE:
        return number > 0 ? NULL : "a number above 0";
    case ARGUMENT_COUNT:
        return number >= 0 && number == floor(number) ? NULL : "a whole number, 0 or more";
    case ARGUMENT_ARRAY:
    case ARGUMENT_SCHEMA_LIST:
        return type == SCAN_ARRAY ? NULL : "an array";
    case ARGUMENT_NAMES:
        return is_array_of(argument, is_string) ? NULL : "an array of names";
    case ARGUMENT_TYPES:
        return is_type(argument) || is_array_of(argument, is_type)
                   ? NULL
                   : "null, boolean, integer, number, string, array or object, or a list of those";
    case ARGUMENT_REFERENCE:
        return schema_resolve(root, argument).data
                   ? NULL
                   : "\"#\" or \"#/$defs/NAME\", for a plain name that this schema defines";
    case ARGUMENT_SCHEMA_MAP:
        return type == SCAN_OBJECT ? NULL : "an object of schemas";
    default:
        return NULL;
    }
}

static int refuse_keyword(struct bytes key, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    for (const struct keyword *keyword = KEYWORDS; keyword->name; keyword++)
        if (keyword->holds)
            strings_add(&names, keyword->name);
    AUTO_FREE char *supported = strings_join(&names, ", ");
    return error_usage(err, "the keyword %.*s is not supported; leave it out, or use: %s",
                       BYTES_ARG(bytes_first(key, 64)), supported);
}

static int check(struct bytes root, struct bytes schema, struct error *err);

static int check_within(struct bytes root, enum argument kind, struct bytes argument,
                        struct error *err)
{
    struct bytes key, inner;
    if (kind == ARGUMENT_SCHEMA)
        return check(root, argument, err);
    while ((kind == ARGUMENT_SCHEMA_LIST && scan_next_item(&argument, &inner)) ||
           (kind == ARGUMENT_SCHEMA_MAP && scan_next_member(&argument, &key, &inner)))
        if (check(root, inner, err) < 0)
            return -1;
    return 0;
}

static int check(struct bytes root, struct bytes schema, struct error *err)
{
    if (scan_type(schema) == SCAN_BOOL)
        return 0;
    if (scan_type(schema) != SCAN_OBJECT)
        return error_usage(err, "a schema is an object, such as {\"type\": \"number\"}, not %.*s",
                           BYTES_ARG(bytes_first(schema, 64)));
    for (struct bytes key, argument; scan_next_member(&schema, &key, &argument);) {
        const struct keyword *keyword = keyword_named(key);
        if (!keyword)
            return refuse_keyword(key, err);
        const char *wanted = fault_in(root, keyword->argument, argument);
        if (wanted)
            return error_usage(err, "\"%s\" must be %s", keyword->name, wanted);
        if (check_within(root, keyword->argument, argument, err) < 0)
            return -1;
    }
    return 0;
}

int schema_check(struct bytes schema, struct error *err)
{
    return check(schema, schema, err);
}

bool matcher_refuse(struct matcher *matcher, const char *format, ...)
{
    AUTO_BUFFER struct buffer words = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&words, format, arguments);
    va_end(arguments);
    error_set(matcher->err, "%s %s", matcher->path.data, words.data);
    matcher_spend(matcher, sizeof matcher->err->text);
    return false;
}

bool matcher_spend(struct matcher *matcher, size_t size)
{
    matcher->work += size + VISIT_WORK;
    matcher->gave_up |= matcher->work > MAX_WORK || matcher->depth > MAX_DEPTH;
    return !matcher->gave_up;
}

bool matcher_accepts(struct matcher *matcher, struct bytes schema, struct bytes value)
{
    if (scan_type(schema) != SCAN_OBJECT)
        return scan_bool(schema, false) || matcher_refuse(matcher, "is not allowed; leave it out");
    matcher->depth++;
    bool accepted = matcher_spend(matcher, schema.size);
    struct rule rule = {matcher, schema, .value = value};
    for (struct bytes key; accepted && scan_next_member(&schema, &key, &rule.argument);) {
        const struct keyword *keyword = keyword_named(key);
        if (keyword && keyword->holds && (!keyword->judges || keyword->judges == scan_type(value)))
            accepted = matcher_spend(matcher, value.size) && keyword->holds(&rule);
    }
    matcher->depth--;
    return accepted;
}

int schema_match(struct bytes schema, struct bytes value, struct error *err)
{
    struct matcher matcher = {.root = schema, .err = err};
    buffer_add_text(&matcher.path, "value");
    bool accepted = matcher_accepts(&matcher, schema, value);
    buffer_free(&matcher.path);
    if (matcher.gave_up)
        return error_set(err, "the value could not be checked: it is too large or too deep for "
                              "this schema; return less, or simplify the schema");
    return accepted ? 0 : -1;
}
