/* From a file's bytes to a notebook. */
#include <limits.h>

#include "base/encoding.h"
#include "base/file.h"
#include "notebooks/json_object.h"
#include "notebooks/jupytext.h"

struct wanted {
    const char *key;
    struct bytes *value;
};

/* Sorts an object's members in one pass. One that is null counts as absent. */
static void pick_members(struct bytes object, const struct wanted *wanted, struct buffer *others)
{
    for (struct bytes key, value; scan_next_member(&object, &key, &value);) {
        const struct wanted *match = wanted;
        while (match->key && !scan_equals(key, match->key))
            match++;
        if (match->key)
            *match->value = scan_type(value) == SCAN_NULL ? NO_BYTES : value;
        else
            object_add_spelled(others, key, value);
    }
}

static long read_count(struct bytes value, long fallback)
{
    double number = scan_number(value, -1);
    return number >= 0 && number <= INT_MAX ? (long)number : fallback;
}

static int read_metadata(struct buffer *metadata, struct bytes value, struct error *err)
{
    if (!value.data)
        return 0;
    if (scan_type(value) != SCAN_OBJECT)
        return error_usage(err, "its \"metadata\" is not an object");
    buffer_truncate(metadata, 0);
    buffer_add_bytes(metadata, value);
    return 0;
}

static int read_outputs(struct outputs *outputs, struct bytes list, struct error *err)
{
    if (list.data && scan_type(list) != SCAN_ARRAY)
        return error_usage(err, "its \"outputs\" is not a list");
    for (struct bytes item; scan_next_item(&list, &item);) {
        if (scan_type(item) != SCAN_OBJECT)
            return error_usage(err, "its output %zu is not an object", outputs->count + 1);
        outputs_add(outputs, item);
    }
    return 0;
}

static int read_cell(struct cell *cell, struct bytes json, struct error *err)
{
    struct bytes type = {0}, id = {0}, source = {0}, metadata = {0}, count = {0}, outputs = {0};
    const struct wanted wanted[] = {
        {"cell_type", &type},
        {"id", &id},
        {"source", &source},
        {"metadata", &metadata},
        {"outputs", &outputs},
        {"execution_count", &count},
        {0},
    };
    pick_members(json, wanted, &cell->others);
    while (!scan_equals(type, cell_type_name(cell->type))) {
        if (cell->type == CELL_RAW)
            return error_usage(err, "its \"cell_type\" is not \"code\", \"markdown\" or \"raw\"");
        cell->type++;
    }
    if (!multiline_text(&cell->source, source))
        return error_usage(err, "its \"source\" is not a string or a list of strings");
    buffer_add_bytes(&cell->spelling, source);
    cell->id = scan_dup(id);
    cell->execution_count = read_count(count, -1);
    if (read_metadata(&cell->metadata, metadata, err) < 0)
        return -1;
    return read_outputs(&cell->outputs, outputs, err);
}

static struct cell *append_cell(struct notebook *notebook, struct error *err)
{
    if (notebook->count < NOTEBOOK_MAX_CELLS)
        return notebook_insert(notebook, notebook->count, cell_new(CELL_CODE, NO_BYTES));
    error_usage(err, "it has more cells than the limit of %d", NOTEBOOK_MAX_CELLS);
    return NULL;
}

/* The earliest files of format 3 have no line breaks in their lists of lines. */
static void join_old_lines(struct buffer *text, struct bytes lines)
{
    scan_string(text, lines);
    bool ended = true;
    for (struct bytes line; scan_next_item(&lines, &line);) {
        buffer_add_text(text, ended ? "" : "\n");
        size_t start = text->size;
        scan_string(text, line);
        ended = text->size > start && text->data[text->size - 1] == '\n';
    }
}

/* Its outputs are not read: a run replaces them. */
static int read_old_cell(struct notebook *notebook, struct cell *cell, struct bytes json,
                         struct error *err)
{
    struct bytes type = scan_get(json, "cell_type");
    cell->type = scan_equals(type, "code")  ? CELL_CODE
                 : scan_equals(type, "raw") ? CELL_RAW
                                            : CELL_MARKDOWN;
    join_old_lines(&cell->source, scan_get(json, cell->type == CELL_CODE ? "input" : "source"));
    if (scan_equals(type, "heading")) {
        int level = (int)MIN(read_count(scan_get(json, "level"), 1), 6);
        AUTO_FREE char *heading =
            xasprintf("%.*s %s", level, "######", buffer_view(&cell->source).data);
        for (char *at = heading; (at = strchr(at, '\n'));)
            *at = ' ';
        cell_set_source(cell, bytes_of(heading));
    }
    struct bytes language = scan_get(json, "language");
    if (scan_type(language) == SCAN_STRING && !notebook_get(notebook, "language_info").data) {
        AUTO_BUFFER struct buffer info = {0};
        object_add(&info, "name", language);
        notebook_set(notebook, "language_info", buffer_view(&info));
    }
    return read_metadata(&cell->metadata, scan_get(json, "metadata"), err);
}

static int read_format_3(struct notebook *notebook, struct bytes worksheets, struct error *err)
{
    if (scan_type(worksheets) != SCAN_ARRAY)
        return error_usage(err, "it is in format 3, but has no \"worksheets\" list");
    notebook_set(notebook, "name", NO_BYTES);
    notebook_set(notebook, "signature", NO_BYTES);
    for (struct bytes worksheet; scan_next_item(&worksheets, &worksheet);) {
        for (struct bytes cells = scan_get(worksheet, "cells"), item;
             scan_next_item(&cells, &item);) {
            struct cell *cell = append_cell(notebook, err);
            if (!cell || read_old_cell(notebook, cell, item, err) < 0)
                return error_wrap(err, "cell %zu", notebook->count);
        }
    }
    return 0;
}

static int read_document(struct notebook *notebook, struct bytes json, struct error *err)
{
    struct bytes cells = {0}, metadata = {0}, major = {0}, minor = {0}, worksheets = {0};
    const struct wanted wanted[] = {
        {"cells", &cells},          {"metadata", &metadata},     {"nbformat", &major},
        {"nbformat_minor", &minor}, {"worksheets", &worksheets}, {0},
    };
    pick_members(json, wanted, &notebook->others);
    long version = read_count(major, 4);
    if (read_metadata(&notebook->metadata, metadata, err) < 0)
        return -1;
    if (version == 3)
        return read_format_3(notebook, worksheets, err);
    if (version != 4)
        return error_usage(
            err,
            "it is in format %ld, and only formats 3 and 4 are read; convert it with "
            "`jupyter nbconvert --to notebook --nbformat 4`",
            version);
    if (scan_type(cells) != SCAN_ARRAY)
        return error_usage(err, "it is JSON, but has no \"cells\" list");
    notebook->minor = read_count(minor, notebook->minor);
    for (struct bytes item; scan_next_item(&cells, &item);) {
        struct cell *cell = append_cell(notebook, err);
        if (!cell)
            return -1;
        if (read_cell(cell, item, err) < 0)
            return error_wrap(err, "cell %zu", notebook->count);
    }
    return 0;
}

static int check_syntax(struct bytes text, struct error *err)
{
    if (scan_check(text, err) == 0)
        return 0;
    if (bytes_start_with(text, "version https://git-lfs"))
        return error_usage(err, "it is a Git LFS pointer; fetch the file with `git lfs pull`");
    if (bytes_contain(text, "\n<<<<<<< "))
        return error_wrap(err, "it holds an unresolved merge conflict");
    return -1;
}

static int read_text(struct notebook *notebook, const char *path, struct bytes text,
                     struct error *err)
{
    if (bytes_trim(text).size == 0)
        return error_usage(err, "it is empty");
    if (jupytext_knows(path) && !scan_is_object(text))
        return jupytext_read(notebook, path, text, err);
    return check_syntax(text, err) < 0 ? -1 : read_document(notebook, text, err);
}

static struct notebook *parse_file(const char *path, struct buffer *content, struct error *err)
{
    AUTO_NOTEBOOK struct notebook *notebook = notebook_new();
    if (encoding_to_utf8(content, &notebook->encoding, err) < 0 ||
        read_text(notebook, path, buffer_view(content), err) < 0)
        return NULL;
    return TAKE(notebook);
}

struct notebook *notebook_parse(struct bytes raw, struct error *err)
{
    AUTO_BUFFER struct buffer content = {0};
    buffer_add_bytes(&content, raw);
    return parse_file("", &content, err);
}

struct notebook *notebook_load(int dir, const char *path, size_t limit, struct error *err)
{
    AUTO_BUFFER struct buffer raw = {0};
    if (file_read(dir, path, limit, &raw, err) < 0) {
        error_as(err, ERROR_USAGE);
        return NULL;
    }
    struct notebook *notebook = parse_file(path, &raw, err);
    if (!notebook)
        error_prefix(err, "cannot read %s as a notebook", path);
    return notebook;
}
