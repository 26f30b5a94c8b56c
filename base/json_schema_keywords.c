#include "base/json_schema_keywords.h"

#include <ctype.h>
#include <float.h>
#include <math.h>

#include "base/json_canonical.h"
#include "base/strings.h"
#include "base/text.h"

#define MAX_SHOWN 160
#define MAX_SHOWN_NAME 64
#define CANONICAL_WORK 32 /* for each byte, against merely reading it */

/* For "%.*s%s". */
#define SHOWN(json) BYTES_ARG(utf8_head(json, MAX_SHOWN)), (json).size > MAX_SHOWN ? "..." : ""

static const struct type {
    const char *name, *words;
    enum scan_type type;
} TYPES[] = {
    {"integer", "an integer", SCAN_NUMBER},
    {"number", "a number", SCAN_NUMBER},
    {"string", "a string", SCAN_STRING},
    {"array", "an array", SCAN_ARRAY},
    {"object", "an object", SCAN_OBJECT},
    {"boolean", "true or false", SCAN_BOOL},
    {"null", "null", SCAN_NULL},
};

static const struct type *type_named(struct bytes name)
{
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (scan_equals(name, TYPES[i].name))
            return &TYPES[i];
    return NULL;
}

const char *schema_type_words(struct bytes name)
{
    return type_named(name) ? type_named(name)->words : NULL;
}

static bool is_whole(long double number)
{
    return number == floorl(number);
}

static bool has_type(struct bytes value, struct bytes name)
{
    const struct type *type = type_named(name);
    return type && type->type == scan_type(value) &&
           (!same(type->name, "integer") || is_whole(canonical_number(value)));
}

static bool must(const struct rule *rule, bool holds, const char *words)
{
    return holds || matcher_refuse(rule->matcher, "must %s %.*s%s, but is %.*s%s", words,
                                   SHOWN(rule->argument), SHOWN(rule->value));
}

static bool type(const struct rule *rule)
{
    if (scan_type(rule->argument) == SCAN_STRING)
        return has_type(rule->value, rule->argument) ||
               matcher_refuse(rule->matcher, "must be %s, but is %.*s%s",
                              schema_type_words(rule->argument), SHOWN(rule->value));
    for (struct bytes rest = rule->argument, name; scan_next_item(&rest, &name);)
        if (has_type(rule->value, name))
            return true;
    return must(rule, false, "have one of the types");
}

static char *canonical(const struct rule *rule, struct bytes value)
{
    return matcher_spend(rule->matcher, value.size * CANONICAL_WORK) ? canonical_text(value)
                                                                     : xstrdup("");
}

static bool constant(const struct rule *rule)
{
    AUTO_FREE char *wanted = canonical(rule, rule->argument);
    AUTO_FREE char *given = canonical(rule, rule->value);
    return must(rule, same(wanted, given), "be");
}

static bool enumeration(const struct rule *rule)
{
    for (struct bytes rest = rule->argument, choice; scan_next_item(&rest, &choice);)
        if (bytes_equal(choice, rule->value))
            return true;
    AUTO_FREE char *given = canonical(rule, rule->value);
    for (struct bytes rest = rule->argument, choice; scan_next_item(&rest, &choice);) {
        AUTO_FREE char *wanted = canonical(rule, choice);
        if (same(wanted, given))
            return true;
    }
    return must(rule, false, "be one of");
}

static long double excess(const struct rule *rule)
{
    return canonical_number(rule->value) - canonical_number(rule->argument);
}

static bool minimum(const struct rule *rule)
{
    return must(rule, excess(rule) >= 0, "be at least");
}

static bool maximum(const struct rule *rule)
{
    return must(rule, excess(rule) <= 0, "be at most");
}

static bool exclusive_minimum(const struct rule *rule)
{
    return must(rule, excess(rule) > 0, "be more than");
}

static bool exclusive_maximum(const struct rule *rule)
{
    return must(rule, excess(rule) < 0, "be less than");
}

/* 0.07 is a multiple of 0.01 as it is written, though not as it is stored. */
static bool multiple_of(const struct rule *rule)
{
    long double number = canonical_number(rule->value), unit = canonical_number(rule->argument);
    bool exact = is_whole(unit) || fabsl(number / unit) > DBL_MAX;
    long double slack = exact ? 0 : 2 * DBL_EPSILON * fabsl(number);
    return must(rule, fabsl(remainderl(number, unit)) <= slack, "be a multiple of");
}

static size_t length_of(struct bytes value)
{
    AUTO_BUFFER struct buffer text = {0};
    size_t length = 0;
    struct bytes key, item;
    if (scan_string(&text, value))
        for (size_t i = 0; i < text.size; i++)
            length += (text.data[i] & 0xC0) != 0x80;
    else if (scan_type(value) == SCAN_ARRAY)
        while (scan_next_item(&value, &item))
            length++;
    else
        while (scan_next_member(&value, &key, &item))
            length++;
    return length;
}

static bool bound_length(const struct rule *rule, bool is_least)
{
    static const char *const UNITS[] = {
        [SCAN_STRING] = "characters", [SCAN_ARRAY] = "items", [SCAN_OBJECT] = "fields"};
    double length = (double)length_of(rule->value), bound = scan_number(rule->argument, 0);
    return (is_least ? length >= bound : length <= bound) ||
           matcher_refuse(rule->matcher, "must have at %s %.0f %s, but has %.0f",
                          is_least ? "least" : "most", bound, UNITS[scan_type(rule->value)],
                          length);
}

static bool least_length(const struct rule *rule)
{
    return bound_length(rule, true);
}

static bool most_length(const struct rule *rule)
{
    return bound_length(rule, false);
}

static bool item_matches(const struct rule *rule, size_t index, struct bytes schema,
                         struct bytes item)
{
    struct buffer *path = &rule->matcher->path;
    size_t before = path->size;
    buffer_printf(path, "[%zu]", index);
    bool accepted = matcher_accepts(rule->matcher, schema, item);
    buffer_truncate(path, before);
    return accepted;
}

static bool prefix_items(const struct rule *rule)
{
    struct bytes schemas = rule->argument, rest = rule->value, schema, item;
    for (size_t i = 0; scan_next_item(&schemas, &schema) && scan_next_item(&rest, &item); i++)
        if (!item_matches(rule, i, schema, item))
            return false;
    return true;
}

static bool items(const struct rule *rule)
{
    struct bytes prefix = scan_get(rule->schema, "prefixItems"), rest = rule->value, item;
    for (size_t i = 0, first = length_of(prefix); scan_next_item(&rest, &item); i++)
        if (i >= first && !item_matches(rule, i, rule->argument, item))
            return false;
    return true;
}

static bool contains(const struct rule *rule)
{
    for (struct bytes rest = rule->value, item; scan_next_item(&rest, &item);)
        if (matcher_accepts(rule->matcher, rule->argument, item))
            return true;
    return must(rule, false, "have an item that matches");
}

static bool unique_items(const struct rule *rule)
{
    if (!scan_bool(rule->argument, false))
        return true;
    AUTO_STRINGS struct strings texts = {0};
    for (struct bytes rest = rule->value, item; scan_next_item(&rest, &item);)
        strings_adopt(&texts, canonical(rule, item));
    strings_sort(&texts);
    for (size_t i = 1; i < texts.count; i++)
        if (same(texts.items[i - 1], texts.items[i]))
            return matcher_refuse(rule->matcher, "must not have the same item twice");
    return true;
}

/* Unlike scan_get, it takes a name as spelled, which may hold anything. */
static struct bytes member_named(const struct rule *rule, struct bytes object, struct bytes name)
{
    if (!matcher_spend(rule->matcher, object.size))
        return NO_BYTES;
    for (struct bytes key, member; scan_next_member(&object, &key, &member);) {
        if (bytes_equal(key, name))
            return member;
        if (!memchr(key.data, '\\', key.size) && !memchr(name.data, '\\', name.size))
            continue;
        AUTO_FREE char *first = canonical(rule, key);
        AUTO_FREE char *second = canonical(rule, name);
        if (same(first, second))
            return member;
    }
    return NO_BYTES;
}

static bool member_matches(const struct rule *rule, struct bytes key, struct bytes schema,
                           struct bytes member)
{
    struct buffer *path = &rule->matcher->path;
    size_t before = path->size;
    struct bytes name = utf8_head((struct bytes){key.data + 1, key.size - 2}, MAX_SHOWN_NAME);
    bool plain = name.size > 0;
    for (size_t i = 0; i < name.size; i++)
        plain &= isalnum((unsigned char)name.data[i]) || name.data[i] == '_';
    buffer_printf(path, plain ? ".%.*s" : "[\"%.*s\"]", BYTES_ARG(name));
    bool accepted = matcher_accepts(rule->matcher, schema, member);
    buffer_truncate(path, before);
    return accepted;
}

static bool properties(const struct rule *rule)
{
    for (struct bytes rest = rule->value, key, member; scan_next_member(&rest, &key, &member);) {
        struct bytes schema = member_named(rule, rule->argument, key);
        if (schema.data && !member_matches(rule, key, schema, member))
            return false;
    }
    return true;
}

static bool additional_properties(const struct rule *rule)
{
    struct bytes known = scan_get(rule->schema, "properties");
    for (struct bytes rest = rule->value, key, member; scan_next_member(&rest, &key, &member);)
        if (!member_named(rule, known, key).data &&
            !member_matches(rule, key, rule->argument, member))
            return false;
    return true;
}

static bool property_names(const struct rule *rule)
{
    for (struct bytes rest = rule->value, key, member; scan_next_member(&rest, &key, &member);)
        if (!matcher_accepts(rule->matcher, rule->argument, key))
            return matcher_refuse(rule->matcher,
                                  "has the field %.*s%s, but names must match %.*s%s", SHOWN(key),
                                  SHOWN(rule->argument));
    return true;
}

static bool required(const struct rule *rule)
{
    for (struct bytes rest = rule->argument, name; scan_next_item(&rest, &name);)
        if (!member_named(rule, rule->value, name).data)
            return matcher_refuse(rule->matcher, "must have the field %.*s%s, but is %.*s%s",
                                  SHOWN(name), SHOWN(rule->value));
    return true;
}

static bool all_of(const struct rule *rule)
{
    for (struct bytes rest = rule->argument, schema; scan_next_item(&rest, &schema);)
        if (!matcher_accepts(rule->matcher, schema, rule->value))
            return false;
    return true;
}

/* With no match, the error gives the reason against each alternative. */
static size_t count_matches(const struct rule *rule, size_t enough)
{
    AUTO_STRINGS struct strings reasons = {0};
    size_t count = 0;
    for (struct bytes rest = rule->argument, schema;
         count < enough && scan_next_item(&rest, &schema);) {
        if (matcher_accepts(rule->matcher, schema, rule->value))
            count++;
        else if (!rule->matcher->gave_up)
            strings_add(&reasons, rule->matcher->err->text);
    }
    if (count == 0) {
        AUTO_FREE char *joined = strings_join(&reasons, "; or ");
        matcher_refuse(rule->matcher, "matches no alternative: %s", joined);
    }
    return count;
}

static bool any_of(const struct rule *rule)
{
    return count_matches(rule, 1) == 1;
}

static bool one_of(const struct rule *rule)
{
    size_t count = count_matches(rule, 2);
    return count > 0 && must(rule, count == 1, "match only one of");
}

static bool negation(const struct rule *rule)
{
    return must(rule, !matcher_accepts(rule->matcher, rule->argument, rule->value), "not match");
}

static bool condition(const struct rule *rule)
{
    bool met = matcher_accepts(rule->matcher, rule->argument, rule->value);
    struct bytes branch = scan_get(rule->schema, met ? "then" : "else");
    return !branch.data || matcher_accepts(rule->matcher, branch, rule->value);
}

static bool reference(const struct rule *rule)
{
    struct matcher *matcher = rule->matcher;
    return matcher_spend(matcher, matcher->root.size) &&
           matcher_accepts(matcher, schema_resolve(matcher->root, rule->argument), rule->value);
}

const struct keyword KEYWORDS[] = {
    {"type", ARGUMENT_TYPES, SCAN_NONE, type},
    {"enum", ARGUMENT_ARRAY, SCAN_NONE, enumeration},
    {"const", ARGUMENT_ANY, SCAN_NONE, constant},
    {"minimum", ARGUMENT_NUMBER, SCAN_NUMBER, minimum},
    {"maximum", ARGUMENT_NUMBER, SCAN_NUMBER, maximum},
    {"exclusiveMinimum", ARGUMENT_NUMBER, SCAN_NUMBER, exclusive_minimum},
    {"exclusiveMaximum", ARGUMENT_NUMBER, SCAN_NUMBER, exclusive_maximum},
    {"multipleOf", ARGUMENT_POSITIVE, SCAN_NUMBER, multiple_of},
    {"minLength", ARGUMENT_COUNT, SCAN_STRING, least_length},
    {"maxLength", ARGUMENT_COUNT, SCAN_STRING, most_length},
    {"items", ARGUMENT_SCHEMA, SCAN_ARRAY, items},
    {"prefixItems", ARGUMENT_SCHEMA_LIST, SCAN_ARRAY, prefix_items},
    {"contains", ARGUMENT_SCHEMA, SCAN_ARRAY, contains},
    {"minItems", ARGUMENT_COUNT, SCAN_ARRAY, least_length},
    {"maxItems", ARGUMENT_COUNT, SCAN_ARRAY, most_length},
    {"uniqueItems", ARGUMENT_BOOL, SCAN_ARRAY, unique_items},
    {"properties", ARGUMENT_SCHEMA_MAP, SCAN_OBJECT, properties},
    {"required", ARGUMENT_NAMES, SCAN_OBJECT, required},
    {"additionalProperties", ARGUMENT_SCHEMA, SCAN_OBJECT, additional_properties},
    {"propertyNames", ARGUMENT_SCHEMA, SCAN_OBJECT, property_names},
    {"minProperties", ARGUMENT_COUNT, SCAN_OBJECT, least_length},
    {"maxProperties", ARGUMENT_COUNT, SCAN_OBJECT, most_length},
    {"allOf", ARGUMENT_SCHEMA_LIST, SCAN_NONE, all_of},
    {"anyOf", ARGUMENT_SCHEMA_LIST, SCAN_NONE, any_of},
    {"oneOf", ARGUMENT_SCHEMA_LIST, SCAN_NONE, one_of},
    {"not", ARGUMENT_SCHEMA, SCAN_NONE, negation},
    {"if", ARGUMENT_SCHEMA, SCAN_NONE, condition},
    {"$ref", ARGUMENT_REFERENCE, SCAN_NONE, reference},
    {"then", ARGUMENT_SCHEMA},
    {"else", ARGUMENT_SCHEMA},
    {"$defs", ARGUMENT_SCHEMA_MAP},
    {"definitions", ARGUMENT_SCHEMA_MAP},
    {"$schema"},
    {"$comment"},
    {"title"},
    {"description"},
    {"default"},
    {"examples"},
    {"deprecated"},
    {"readOnly"},
    {"writeOnly"},
    {0},
};
