#include "notebooks/notebook.h"

#include <ctype.h>

#include "notebooks/json_object.h"

struct cell *cell_new(enum cell_type type, struct bytes source)
{
    struct cell *cell = xcalloc(1, sizeof *cell);
    cell->type = type;
    cell->execution_count = -1;
    buffer_add_bytes(&cell->source, source);
    buffer_add_text(&cell->metadata, "{}");
    return cell;
}

struct cell *cell_copy(const struct cell *cell)
{
    struct cell *copy = cell_new(cell->type, buffer_view(&cell->source));
    copy->id = cell->id ? xstrdup(cell->id) : NULL;
    copy->execution_count = cell->execution_count;
    buffer_truncate(&copy->metadata, 0);
    buffer_add_bytes(&copy->metadata, buffer_view(&cell->metadata));
    buffer_add_bytes(&copy->spelling, buffer_view(&cell->spelling));
    buffer_add_bytes(&copy->others, buffer_view(&cell->others));
    for (size_t i = 0; i < cell->outputs.count; i++)
        outputs_add(&copy->outputs, buffer_view(&cell->outputs.items[i].json));
    return copy;
}

void cell_free(struct cell **cell)
{
    if (!*cell)
        return;
    free((*cell)->id);
    buffer_free(&(*cell)->source);
    buffer_free(&(*cell)->metadata);
    buffer_free(&(*cell)->spelling);
    buffer_free(&(*cell)->others);
    outputs_clear(&(*cell)->outputs);
    free(TAKE(*cell));
}

void cell_set_source(struct cell *cell, struct bytes source)
{
    struct buffer copy = {0}; /* `source` may be a part of the old one */
    buffer_add_bytes(&copy, source);
    buffer_free(&cell->source);
    buffer_free(&cell->spelling);
    cell->source = copy;
}

void cell_clear(struct cell *cell)
{
    outputs_clear(&cell->outputs);
    cell->execution_count = -1;
}

struct bytes cell_get(const struct cell *cell, const char *key)
{
    return scan_get(buffer_view(&cell->metadata), key);
}

void cell_set(struct cell *cell, const char *key, struct bytes value)
{
    object_set(&cell->metadata, key, value);
}

bool cell_has_tag(const struct cell *cell, const char *tag)
{
    for (struct bytes rest = cell_get(cell, "tags"), item; scan_next_item(&rest, &item);)
        if (scan_equals(item, tag))
            return true;
    return false;
}

const char *cell_type_name(enum cell_type type)
{
    static const char *const NAMES[] = {
        [CELL_CODE] = "code", [CELL_MARKDOWN] = "markdown", [CELL_RAW] = "raw"};
    return NAMES[type];
}

struct notebook *notebook_new(void)
{
    struct notebook *notebook = xcalloc(1, sizeof *notebook);
    notebook->minor = NOTEBOOK_MINOR_WITH_IDS;
    buffer_add_text(&notebook->metadata, "{}");
    return notebook;
}

void notebook_free(struct notebook **notebook)
{
    if (!*notebook)
        return;
    for (size_t i = 0; i < (*notebook)->count; i++)
        cell_free(&(*notebook)->cells[i]);
    free((*notebook)->cells);
    buffer_free(&(*notebook)->metadata);
    buffer_free(&(*notebook)->others);
    free(TAKE(*notebook));
}

struct cell *notebook_insert(struct notebook *notebook, size_t index, struct cell *cell)
{
    struct cell **last = APPEND(notebook->cells, notebook->count), **at = notebook->cells + index;
    memmove(at + 1, at, (size_t)(last - at) * sizeof *at);
    return *at = cell;
}

struct cell *notebook_remove(struct notebook *notebook, size_t index)
{
    struct cell **at = notebook->cells + index, *cell = *at;
    memmove(at, at + 1, (--notebook->count - index) * sizeof *at);
    return cell;
}

struct bytes notebook_get(const struct notebook *notebook, const char *key)
{
    return scan_get(buffer_view(&notebook->metadata), key);
}

void notebook_set(struct notebook *notebook, const char *key, struct bytes value)
{
    object_set(&notebook->metadata, key, value);
}

char *notebook_language(const struct notebook *notebook)
{
    char *name = scan_dup(scan_get(notebook_get(notebook, "kernelspec"), "language"));
    if (!name)
        name = scan_dup(scan_get(notebook_get(notebook, "language_info"), "name"));
    for (char *at = name; at && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return name;
}
