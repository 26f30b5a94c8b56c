/* From a file's bytes to a notebook. */
#include <limits.h>

#include "base/encoding.h"
#include "base/file.h"
#include "notebooks/json_object.h"
#include "notebooks/notebook.h"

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

static int read_document(struct notebook *notebook, struct bytes json, struct error *err)
{
    struct bytes cells = {0}, metadata = {0}, major = {0}, minor = {0};
    const struct wanted wanted[] = {
        {"cells", &cells},
        {"metadata", &metadata},
        {"nbformat", &major},
        {"nbformat_minor", &minor},
        {0},
    };
    pick_members(json, wanted, &notebook->others);
    long version = read_count(major, 4);
    if (version != 4)
        return error_usage(err,
                           "it is in format %ld, and only format 4 is read; convert it with "
                           "`jupyter nbconvert --to notebook --nbformat 4`",
                           version);
    if (scan_type(cells) != SCAN_ARRAY)
        return error_usage(err, "it is JSON, but has no \"cells\" list");
    notebook->minor = read_count(minor, notebook->minor);
    for (struct bytes item; scan_next_item(&cells, &item);) {
        if (notebook->count == NOTEBOOK_MAX_CELLS)
            return error_usage(err, "it has more cells than the limit of %d", NOTEBOOK_MAX_CELLS);
        struct cell *cell =
            notebook_insert(notebook, notebook->count, cell_new(CELL_CODE, NO_BYTES));
        if (read_cell(cell, item, err) < 0)
            return error_wrap(err, "cell %zu", notebook->count);
    }
    return read_metadata(&notebook->metadata, metadata, err);
}

static int check_syntax(struct bytes text, struct error *err)
{
    if (bytes_trim(text).size == 0)
        return error_usage(err, "it is empty");
    if (scan_check(text, err) == 0)
        return 0;
    if (bytes_start_with(text, "version https://git-lfs"))
        return error_usage(err, "it is a Git LFS pointer; fetch the file with `git lfs pull`");
    if (bytes_contain(text, "\n<<<<<<< "))
        return error_wrap(err, "it holds an unresolved merge conflict");
    return -1;
}

static struct notebook *parse_file(struct buffer *content, struct error *err)
{
    AUTO_NOTEBOOK struct notebook *notebook = notebook_new();
    if (encoding_to_utf8(content, &notebook->encoding, err) < 0 ||
        check_syntax(buffer_view(content), err) < 0 ||
        read_document(notebook, buffer_view(content), err) < 0)
        return NULL;
    return TAKE(notebook);
}

struct notebook *notebook_parse(struct bytes raw, struct error *err)
{
    AUTO_BUFFER struct buffer content = {0};
    buffer_add_bytes(&content, raw);
    return parse_file(&content, err);
}

struct notebook *notebook_load(int dir, const char *path, size_t limit, struct error *err)
{
    AUTO_BUFFER struct buffer raw = {0};
    if (file_read(dir, path, limit, &raw, err) < 0) {
        error_as(err, ERROR_USAGE);
        return NULL;
    }
    struct notebook *notebook = parse_file(&raw, err);
    if (!notebook)
        error_prefix(err, "cannot read %s as a notebook", path);
    return notebook;
}
