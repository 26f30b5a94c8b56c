/*
 * From a notebook to JSON, laid out as nbformat does it so that a diff shows only what changed: one
 * value a line, one space a level, and text as lists of lines.
 */
#include "base/json_tree.h"
#include "notebooks/json_object.h"
#include "notebooks/notebook.h"

#define MAX_ID 64
#define MAX_LAYOUT_DEPTH 32 /* deeper values are copied, or indenting would multiply their size */

/* An array or object that is being written. */
struct level {
    struct buffer *out;
    size_t depth;
    bool filled;
};

static void new_line(struct buffer *out, size_t depth)
{
    char *room = buffer_reserve(out, depth + 1);
    room[0] = '\n';
    memset(room + 1, ' ', depth);
    buffer_commit(out, depth + 1);
}

static struct level enter(const struct level *outer, char bracket)
{
    buffer_add_char(outer->out, bracket);
    return (struct level){outer->out, outer->depth + 1, false};
}

static void leave(const struct level *level, char bracket)
{
    if (level->filled)
        new_line(level->out, level->depth - 1);
    buffer_add_char(level->out, bracket);
}

static void next_item(struct level *level)
{
    if (level->filled)
        buffer_add_char(level->out, ',');
    level->filled = true;
    new_line(level->out, level->depth);
}

static void next_member(struct level *level, struct bytes key)
{
    next_item(level);
    buffer_add_bytes(level->out, key);
    buffer_add_text(level->out, ": ");
}

static void put_value(const struct level *at, struct bytes value);

static void put_members(struct level *level, struct bytes object)
{
    for (struct bytes key, value; scan_next_member(&object, &key, &value);) {
        next_member(level, key);
        put_value(level, value);
    }
}

static void put_value(const struct level *at, struct bytes value)
{
    enum scan_type type = at->depth < MAX_LAYOUT_DEPTH ? scan_type(value) : SCAN_NONE;
    if (type == SCAN_OBJECT) {
        struct level object = enter(at, '{');
        put_members(&object, value);
        leave(&object, '}');
    } else if (type == SCAN_ARRAY) {
        struct level array = enter(at, '[');
        for (struct bytes item; scan_next_item(&value, &item);) {
            next_item(&array);
            put_value(&array, item);
        }
        leave(&array, ']');
    } else {
        buffer_add_bytes(at->out, value);
    }
}

/* Cuts a string after each \n, without decoding it. */
static void put_lines(const struct level *at, struct bytes value)
{
    if (scan_type(value) != SCAN_STRING) {
        put_value(at, value);
        return;
    }
    struct level lines = enter(at, '[');
    const char *start = value.data + 1, *end = value.data + value.size - 1;
    for (const char *cut = start; cut < end;) {
        const char *escape = memchr(cut, '\\', (size_t)(end - cut));
        cut = escape ? escape + 2 : end;
        if (cut == end || cut[-1] == 'n') {
            next_item(&lines);
            buffer_add_char(at->out, '"');
            buffer_add(at->out, start, (size_t)(cut - start));
            buffer_add_char(at->out, '"');
            start = cut;
        }
    }
    leave(&lines, ']');
}

static void put_bundle(const struct level *at, struct bytes bundle)
{
    struct level object = enter(at, '{');
    for (struct bytes key, value; scan_next_member(&bundle, &key, &value);) {
        next_member(&object, key);
        if (bytes_start_with(key, "\"text/") || scan_equals(key, "image/svg+xml") ||
            scan_equals(key, "application/javascript"))
            put_lines(&object, value);
        else
            put_value(&object, value);
    }
    leave(&object, '}');
}

static void put_output(const struct level *at, struct bytes output)
{
    struct level object = enter(at, '{');
    for (struct bytes key, value; scan_next_member(&output, &key, &value);) {
        next_member(&object, key);
        if (scan_equals(key, "text"))
            put_lines(&object, value);
        else if (scan_equals(key, "data"))
            put_bundle(&object, value);
        else
            put_value(&object, value);
    }
    leave(&object, '}');
}

static void put_outputs(const struct level *at, const struct outputs *outputs)
{
    struct level list = enter(at, '[');
    for (size_t i = 0; i < outputs->count; i++) {
        next_item(&list);
        put_output(&list, buffer_view(&outputs->items[i].json));
    }
    leave(&list, ']');
}

static void put_cell(const struct level *at, const struct cell *cell, const char *id)
{
    struct level object = enter(at, '{');
    put_members(&object, buffer_view(&cell->others));
    next_member(&object, BYTES("\"cell_type\""));
    buffer_printf(at->out, "\"%s\"", cell_type_name(cell->type));
    if (cell->type == CELL_CODE) {
        next_member(&object, BYTES("\"execution_count\""));
        if (cell->execution_count < 0)
            buffer_add_text(at->out, "null");
        else
            buffer_printf(at->out, "%ld", cell->execution_count);
    }
    if (id) {
        next_member(&object, BYTES("\"id\""));
        scan_quote(at->out, bytes_of(id));
    }
    next_member(&object, BYTES("\"metadata\""));
    put_value(&object, object_view(&cell->metadata));
    if (cell->type == CELL_CODE) {
        next_member(&object, BYTES("\"outputs\""));
        put_outputs(&object, &cell->outputs);
    }
    AUTO_BUFFER struct buffer quoted = {0};
    if (!cell->spelling.size)
        scan_quote(&quoted, buffer_view(&cell->source));
    next_member(&object, BYTES("\"source\""));
    put_lines(&object, buffer_view(quoted.size ? &quoted : &cell->spelling));
    leave(&object, '}');
}

static bool id_valid(const char *id)
{
    static const char ALLOWED[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    return id && *id && strlen(id) <= MAX_ID && !id[strspn(id, ALLOWED)];
}

/* Maps each id to the index of the first cell that has it. */
static json_t *index_ids(const struct notebook *notebook)
{
    json_t *owners = json_object();
    for (size_t i = notebook->count; i-- > 0;)
        if (id_valid(notebook->cells[i]->id))
            json_object_set_new(owners, notebook->cells[i]->id, json_integer((json_int_t)i));
    return owners;
}

/* New ids are counted, not random, so that the same input gives the same output. */
static char *choose_id(const json_t *owners, const char *id, size_t index, size_t *made)
{
    if (id_valid(id) && (size_t)json_integer_value(json_object_get(owners, id)) == index)
        return xstrdup(id);
    for (;;) {
        AUTO_FREE char *fresh = xasprintf("cell-%zu", ++*made);
        if (!json_object_get(owners, fresh))
            return TAKE(fresh);
    }
}

void notebook_write(struct buffer *out, const struct notebook *notebook)
{
    AUTO_JSON json_t *owners = index_ids(notebook);
    long minor = MAX(notebook->minor, json_object_size(owners) ? NOTEBOOK_MINOR_WITH_IDS : 0);

    struct level document = enter(&(struct level){.out = out}, '{');
    next_member(&document, BYTES("\"cells\""));
    struct level cells = enter(&document, '[');
    for (size_t i = 0, made = 0; i < notebook->count; i++) {
        AUTO_FREE char *id = choose_id(owners, notebook->cells[i]->id, i, &made);
        next_item(&cells);
        put_cell(&cells, notebook->cells[i], minor >= NOTEBOOK_MINOR_WITH_IDS ? id : NULL);
    }
    leave(&cells, ']');
    next_member(&document, BYTES("\"metadata\""));
    put_value(&document, object_view(&notebook->metadata));
    AUTO_FREE char *version = xasprintf("{\"nbformat\":4,\"nbformat_minor\":%ld}", minor);
    put_members(&document, bytes_of(version));
    put_members(&document, buffer_view(&notebook->others));
    leave(&document, '}');
    buffer_add_char(out, '\n');
}
