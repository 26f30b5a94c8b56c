#include "notebooks/yaml.h"

#include <ctype.h>
#include <yaml.h>

#include "base/json_tree.h"
#include "notebooks/json_object.h"
#include "notebooks/parameters.h"

#define MAX_DEPTH 32
#define MAX_REPEATED (16 * MIB) /* a few lines of aliases could spell gigabytes */

/* The jansson objects here are hash tables of strings that hold spelled JSON. */
struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchors;
    size_t depth, repeated;
    struct error *err;
};

static int refuse(struct reader *r, const char *problem, yaml_mark_t at)
{
    return error_usage(r->err, "%s at line %zu, column %zu", problem, at.line + 1, at.column + 1);
}

static int advance(struct reader *r)
{
    yaml_event_delete(&r->event);
    if (yaml_parser_parse(&r->parser, &r->event))
        return 0;
    return refuse(r, r->parser.problem ? r->parser.problem : "bad YAML", r->parser.problem_mark);
}

static void store(json_t *table, struct bytes key, struct bytes value)
{
    json_object_setn_new_nocheck(table, key.data, key.size,
                                 json_stringn_nocheck(value.data, value.size));
}

static bool add_typed(struct buffer *json, const char *text)
{
    static const char *const WORDS[][2] = {
        {"  ~ null Null NULL ", "null"},
        {" true True TRUE yes Yes YES on On ON ", "true"},
        {" false False FALSE no No NO off Off OFF ", "false"},
        {" .nan .NaN .NAN ", "NaN"},
        {" .inf .Inf .INF +.inf +.Inf +.INF ", "Infinity"},
        {" -.inf -.Inf -.INF ", "-Infinity"},
    };
    AUTO_FREE char *word = xasprintf(" %s ", text);
    for (size_t i = 0; i < COUNT_OF(WORDS) && !strchr(text, ' '); i++) {
        if (strstr(WORDS[i][0], word)) {
            buffer_add_text(json, WORDS[i][1]);
            return true;
        }
    }
    const char *digits = text + (*text == '-' || *text == '+');
    if (starts_with(text, "0x") && text[2] && strlen(text) <= 18 &&
        !text[2 + strspn(text + 2, "0123456789abcdefABCDEF")]) {
        buffer_printf(json, "%llu", strtoull(text, NULL, 16));
        return true;
    }
    bool is_code = digits[0] == '0' && isdigit((unsigned char)digits[1]);
    return !is_code && !isalpha((unsigned char)*digits) && parameters_spell_number(json, text);
}

static int read_scalar(struct reader *r, struct buffer *json, bool is_key)
{
    const char *tag = (const char *)r->event.data.scalar.tag;
    struct bytes text = {(const char *)r->event.data.scalar.value, r->event.data.scalar.length};
    if (tag && (!starts_with(tag, "tag:yaml.org,2002:") || strchr(tag, '/')))
        return refuse(r, "a value has a tag that means nothing here", r->event.start_mark);
    bool typed = tag ? !same(tag, YAML_STR_TAG) : r->event.data.scalar.plain_implicit;
    if (is_key || !typed || !add_typed(json, text.data))
        scan_quote(json, text);
    return 0;
}

static int read_node(struct reader *r, struct buffer *json, bool is_key);

static int read_sequence(struct reader *r, struct buffer *json)
{
    while (advance(r) == 0) {
        AUTO_BUFFER struct buffer item = {0};
        if (r->event.type == YAML_SEQUENCE_END_EVENT) {
            buffer_add_text(json, json->size ? "" : "[]");
            return 0;
        }
        if (read_node(r, &item, false) < 0)
            break;
        array_add(json, buffer_view(&item));
    }
    return -1;
}

/* `<<` brings in the members of other mappings, where this one has none of its own. */
static void merge(json_t *members, struct bytes others)
{
    if (scan_type(others) == SCAN_ARRAY) {
        for (struct bytes other; scan_next_item(&others, &other);)
            merge(members, typed_or(other, SCAN_OBJECT, "{}"));
        return;
    }
    for (struct bytes key, value; scan_next_member(&others, &key, &value);)
        if (!json_object_getn(members, key.data, key.size))
            store(members, key, value);
}

static int read_member(struct reader *r, json_t *members)
{
    AUTO_BUFFER struct buffer key = {0}, value = {0};
    if (r->event.type != YAML_SCALAR_EVENT)
        return refuse(r, "a key is not plain text", r->event.start_mark);
    if (read_node(r, &key, true) < 0 || advance(r) < 0 || read_node(r, &value, false) < 0)
        return -1;
    if (same(key.data, "\"<<\""))
        merge(members, buffer_view(&value));
    else
        store(members, buffer_view(&key), buffer_view(&value));
    return 0;
}

static int read_mapping(struct reader *r, struct buffer *json)
{
    AUTO_JSON json_t *members = json_object();
    for (;;) {
        if (advance(r) < 0)
            return -1;
        if (r->event.type == YAML_MAPPING_END_EVENT)
            break;
        if (read_member(r, members) < 0)
            return -1;
    }
    const char *key;
    json_t *value;
    json_object_foreach (members, key, value)
        object_add_spelled(json, bytes_of(key), spelled_in(value));
    buffer_add_text(json, json->size ? "" : "{}");
    return 0;
}

static int read_alias(struct reader *r, struct buffer *json)
{
    struct bytes value =
        spelled_in(json_object_get(r->anchors, (char *)r->event.data.alias.anchor));
    if (!value.data || (r->repeated += value.size) > MAX_REPEATED)
        return refuse(r, value.data ? "aliases repeat too much" : "an alias has no anchor",
                      r->event.start_mark);
    buffer_add_bytes(json, value);
    return 0;
}

/* Reads the node that the present event begins, into an empty buffer. */
static int read_node(struct reader *r, struct buffer *json, bool is_key)
{
    yaml_event_type_t type = r->event.type;
    if (type == YAML_ALIAS_EVENT)
        return read_alias(r, json);
    if (r->depth == MAX_DEPTH)
        return refuse(r, "it is nested too deeply", r->event.start_mark);
    const yaml_char_t *name = type == YAML_SCALAR_EVENT ? r->event.data.scalar.anchor
                              : type == YAML_SEQUENCE_START_EVENT
                                  ? r->event.data.sequence_start.anchor
                                  : r->event.data.mapping_start.anchor;
    AUTO_FREE char *anchor = name ? xstrdup((const char *)name) : NULL;
    r->depth++;
    int result = type == YAML_SCALAR_EVENT           ? read_scalar(r, json, is_key)
                 : type == YAML_SEQUENCE_START_EVENT ? read_sequence(r, json)
                                                     : read_mapping(r, json);
    r->depth--;
    if (anchor)
        store(r->anchors, bytes_of(anchor), buffer_view(json));
    return result;
}

/* A --- at the end begins an empty document, which does no harm. */
static int read_stream(struct reader *r, struct buffer *json)
{
    while (advance(r) == 0) {
        if (r->event.type == YAML_STREAM_END_EVENT)
            return 0;
        if (r->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        AUTO_BUFFER struct buffer document = {0};
        yaml_mark_t start = r->event.start_mark;
        if (advance(r) < 0 || read_node(r, &document, false) < 0)
            break;
        if (same(document.data, "null"))
            continue;
        if (json->size)
            return refuse(r, "a second document begins", start);
        buffer_add_bytes(json, buffer_view(&document));
    }
    return -1;
}

int yaml_to_json(struct buffer *json, struct bytes text, struct error *err)
{
    AUTO_JSON json_t *anchors = json_object();
    AUTO_BUFFER struct buffer document = {0};
    struct reader r = {.anchors = anchors, .err = err};
    if (!yaml_parser_initialize(&r.parser))
        return error_set(err, "out of memory");
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)(text.data ? text.data : ""),
                                 text.size);
    int result = read_stream(&r, &document);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    if (result < 0)
        return -1;
    buffer_add_text(json, document.size ? document.data : "null");

    /* Aliases can nest deeper than the text does. */
    return document.size ? scan_check(buffer_view(&document), err) : 0;
}
