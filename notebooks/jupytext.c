#include "notebooks/jupytext.h"

#include <ctype.h>
#include <strings.h>

#include "notebooks/json_object.h"
#include "notebooks/yaml.h"

static const struct form {
    const char *extension, *language, *comment; /* Markdown has no comment */
} FORMS[] = {
    {".py", "python", "#"},      {".r", "r", "#"},
    {".jl", "julia", "#"},       {".js", "javascript", "//"},
    {".ts", "typescript", "//"}, {".md", "python"},
    {".markdown", "python"},
};

/* Other languages that a Python notebook runs, each through the cell magic of its name. */
static const char *const MAGIC_LANGUAGES[] = {"bash",       "sh",   "R",    "sql",
                                              "javascript", "html", "latex"};

struct reader {
    struct notebook *notebook;
    const char *comment;
    struct bytes rest;
    size_t line_number;
    struct error *err;

    /* The cell being read. */
    enum cell_type type;
    struct buffer source, metadata;
};

static const struct form *form_of(const char *path)
{
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < COUNT_OF(FORMS); i++)
        if (strcasecmp(extension, FORMS[i].extension) == 0)
            return &FORMS[i];
    return NULL;
}

bool jupytext_knows(const char *path)
{
    return form_of(path);
}

static bool next_line(struct reader *r, struct bytes *line)
{
    if (!r->rest.size)
        return false;
    *line = (struct bytes){r->rest.data, 0};
    while (line->size < r->rest.size && line->data[line->size] != '\n' &&
           line->data[line->size] != '\r')
        line->size++;
    r->rest = bytes_after(r->rest, line->size);
    r->rest = bytes_after(r->rest, bytes_start_with(r->rest, "\r\n") ? 2 : 1);
    r->line_number++;
    return true;
}

static void add_line(struct buffer *text, struct bytes line)
{
    buffer_add_bytes(text, line);
    buffer_add_char(text, '\n');
}

static bool take(struct bytes *text, const char *prefix)
{
    bool found = bytes_start_with(*text, prefix);
    *text = bytes_after(*text, found ? strlen(prefix) : 0);
    return found;
}

static size_t run_of(struct bytes text, const char *characters)
{
    size_t size = 0;
    while (size < text.size && text.data[size] && strchr(characters, text.data[size]))
        size++;
    return size;
}

static struct bytes uncommented(const struct reader *r, struct bytes line)
{
    if (r->comment && take(&line, r->comment))
        take(&line, " ");
    return line;
}

/* Reads the YAML between two lines of ---, if that is next. */
static int read_yaml_block(struct reader *r, struct buffer *json)
{
    struct reader ahead = *r;
    AUTO_BUFFER struct buffer yaml = {0};
    struct bytes line;
    if (!next_line(&ahead, &line) || !bytes_is(bytes_trim(uncommented(r, line)), "---"))
        return 0;
    while (next_line(&ahead, &line)) {
        if (bytes_is(bytes_trim(uncommented(r, line)), "---")) {
            size_t start = r->line_number + 1;
            *r = ahead;
            if (yaml_to_json(json, buffer_view(&yaml), r->err) < 0)
                return error_wrap(r->err, "in the YAML that follows line %zu", start);
            break;
        }
        add_line(&yaml, uncommented(r, line));
    }
    return 0;
}

/* The metadata is under "jupyter", except in MyST. */
static int read_header(struct reader *r, const struct form *form)
{
    static const char *const KEPT[] = {"kernelspec", "language_info", "jupytext", "title"};
    AUTO_BUFFER struct buffer header = {0};
    struct bytes line;
    for (struct reader ahead = *r; r->comment && next_line(&ahead, &line); *r = ahead)
        if (!bytes_start_with(line, "#!/") && !bytes_start_with(line, "# -*-"))
            break;
    if (read_yaml_block(r, &header) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(KEPT); i++) {
        struct bytes value = scan_get(scan_get(buffer_view(&header), "jupyter"), KEPT[i]);
        notebook_set(r->notebook, KEPT[i],
                     value.data ? value : scan_get(buffer_view(&header), KEPT[i]));
    }
    AUTO_FREE char *stated = notebook_language(r->notebook);
    AUTO_FREE char *implied = xasprintf("{\"name\":\"%s\"}", form->language);
    if (!stated)
        notebook_set(r->notebook, "language_info", bytes_of(implied));
    return 0;
}

static struct bytes after_string(struct bytes line)
{
    size_t at = 1;
    while (at < line.size && line.data[at] != line.data[0])
        at += line.data[at] == '\\' ? 2 : 1;
    return bytes_after(line, at + 1);
}

/* The length of the value that `text` starts with: up to a space outside brackets and quotes. */
static size_t value_length(struct bytes text)
{
    size_t at = 0;
    for (int depth = 0; at < text.size && (depth > 0 || text.data[at] != ' ');) {
        struct bytes rest = bytes_after(text, at);
        depth += (int)run_of(bytes_first(rest, 1), "[{") - (int)run_of(bytes_first(rest, 1), "]}");
        at = run_of(rest, "\"'") ? text.size - after_string(rest).size : at + 1;
    }
    return at;
}

/* Reads KEY=VALUE pairs or a JSON object. Other words are a title, and so is what is no value. */
static int read_options(struct reader *r, struct bytes options)
{
    while ((options = bytes_trim(options)).size) {
        struct bytes name = {options.data, 0};
        while (name.size < options.size && !strchr("= ", options.data[name.size]))
            name.size++;
        bool whole = scan_is_object(options),
             pair = bytes_start_with(bytes_after(options, name.size), "=");
        if (whole) {
            buffer_truncate(&r->metadata, 0);
            buffer_add_bytes(&r->metadata, options);
            break;
        }
        options = bytes_after(options, name.size + 1);
        struct bytes value = bytes_first(options, pair ? value_length(options) : 0);
        options = bytes_after(options, value.size);
        AUTO_FREE char *key = bytes_dup(name);
        AUTO_BUFFER struct buffer json = {0};
        if (value.size && yaml_to_json(&json, value, r->err) == 0)
            object_set(&r->metadata, key, buffer_view(&json));
        if (same(key, "tags") && pair && scan_type(buffer_view(&json)) != SCAN_ARRAY)
            return error_usage(r->err,
                               "the tags at line %zu are not a list such as [\"parameters\"]",
                               r->line_number);
    }
    return 0;
}

/* Leaves out blank lines at either end, but not the first line's indentation. */
static struct bytes without_margins(struct bytes text)
{
    struct bytes core = bytes_trim(text);
    while (core.size && core.data > text.data && core.data[-1] != '\n')
        core = (struct bytes){core.data - 1, core.size + 1};
    return core;
}

static int end_cell(struct reader *r)
{
    struct bytes source = without_margins(buffer_view(&r->source));
    if (r->notebook->count == NOTEBOOK_MAX_CELLS)
        return error_usage(r->err, "it has more cells than the limit of %d", NOTEBOOK_MAX_CELLS);
    if (source.size || r->metadata.size) {
        struct cell *cell =
            notebook_insert(r->notebook, r->notebook->count, cell_new(r->type, source));
        buffer_truncate(&cell->metadata, 0);
        buffer_add_bytes(&cell->metadata, object_view(&r->metadata));
    }
    buffer_truncate(&r->source, 0);
    buffer_truncate(&r->metadata, 0);
    return 0;
}

static void add_cell_magic(struct reader *r, const char *language)
{
    AUTO_FREE char *arguments = scan_dup(scan_get(buffer_view(&r->metadata), "magic_args"));
    buffer_printf(&r->source, "%%%%%s%s%s\n", language, arguments ? " " : "",
                  arguments ? arguments : "");
}

/* Scripts. */

/* `# %%time` is a magic and begins no cell. */
static bool take_marker(const struct reader *r, struct bytes *line)
{
    struct bytes rest = bytes_trim(*line);
    if (!take(&rest, r->comment))
        return false;
    rest = bytes_trim(rest);
    size_t signs = run_of(rest, "%");
    if (signs < 2 || (signs < rest.size && !strchr(" \t[", rest.data[signs])))
        return false;
    *line = bytes_after(rest, signs);
    return true;
}

/* As `cd data`. Only in a file that jupytext wrote is that never the start of a real comment. */
static bool is_bare_command(const struct reader *r, struct bytes code)
{
    static const char *const COMMANDS[] = {"cat",   "cd", "cp", "echo", "ls",
                                           "mkdir", "mv", "rm", "rmdir"};
    struct bytes word = NO_BYTES;
    bytes_split(&code, ' ', &word);
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        if (bytes_is(word, COMMANDS[i]))
            return !run_of(code, "=,") && notebook_get(r->notebook, "kernelspec").data;
    return false;
}

static bool is_magic(struct bytes code)
{
    struct bytes name, after = code;
    if (bytes_split(&after, '=', &name) && !bytes_contain(bytes_trim(name), " ") &&
        run_of(bytes_trim(after), "%!") && !run_of(code, "%!"))
        code = bytes_trim(after);
    size_t signs = run_of(code, "%");
    if (signs)
        return signs <= 2 && signs < code.size && isalpha((unsigned char)code.data[signs]);
    return take(&code, "!") && (code = bytes_trim(code)).size &&
           (isalpha((unsigned char)code.data[0]) || run_of(code, "./~$"));
}

/* `quotes` is the long string that is open, or NULL. */
static void follow_strings(struct bytes line, const char **quotes)
{
    while (line.size && (*quotes || line.data[0] != '#')) {
        if (*quotes && take(&line, *quotes))
            *quotes = NULL;
        else if (!*quotes && take(&line, "\"\"\""))
            *quotes = "\"\"\"";
        else if (!*quotes && take(&line, "'''"))
            *quotes = "'''";
        else if (!*quotes && run_of(line, "\"'"))
            line = after_string(line);
        else
            line = bytes_after(line, line.data[0] == '\\' ? 2 : 1);
    }
}

/* jupytext comments out magics and shell commands, so that the script stays valid Python. */
static void add_code_line(struct reader *r, struct bytes line)
{
    size_t indent = run_of(line, " \t");
    struct bytes code = uncommented(r, bytes_after(line, indent));
    buffer_add_bytes(&r->source, bytes_first(line, indent));
    add_line(&r->source, is_magic(code) || (!indent && is_bare_command(r, code))
                             ? code
                             : bytes_after(line, indent));
}

static int begin_script_cell(struct reader *r, struct bytes options)
{
    if (end_cell(r) < 0 || read_options(r, options) < 0)
        return -1;
    r->type = bytes_contain(options, "[markdown]") || bytes_contain(options, "[md]") ? CELL_MARKDOWN
              : bytes_contain(options, "[raw]")                                      ? CELL_RAW
                                                                                     : CELL_CODE;
    AUTO_FREE char *language = scan_dup(scan_get(buffer_view(&r->metadata), "language"));
    if (language)
        add_cell_magic(r, language);
    return 0;
}

static int read_script(struct reader *r)
{
    AUTO_FREE char *language = notebook_language(r->notebook);
    bool has_magics =
        same(language, "python") &&
        scan_bool(scan_get(notebook_get(r->notebook, "jupytext"), "comment_magics"), true);
    const char *quotes = NULL;
    bool commented = false; /* the whole cell is, as text and other languages are */
    r->type = CELL_CODE;
    for (struct bytes line; next_line(r, &line);) {
        const char *before = quotes;
        if (!quotes && take_marker(r, &line)) {
            if (begin_script_cell(r, line) < 0)
                return -1;
            commented = r->type != CELL_CODE || r->source.size;
            continue;
        }
        follow_strings(line, &quotes);
        if (commented && before != quotes) { /* text in a long string */
            line = quotes ? bytes_after(line, run_of(line, "rR") + 3)
                          : bytes_first(line, line.size - 3);
            add_line(&r->source, line);
        } else if (!before && commented) {
            add_line(&r->source, uncommented(r, line));
        } else if (!before && has_magics) {
            add_code_line(r, line);
        } else {
            add_line(&r->source, line);
        }
    }
    return end_cell(r);
}

/* Markdown. */

/* MyST's options: a block of YAML, or lines of `:key: value`. */
static int read_myst_options(struct reader *r)
{
    AUTO_BUFFER struct buffer yaml = {0}, json = {0};
    if (read_yaml_block(r, &json) < 0)
        return -1;
    for (struct bytes line; bytes_start_with(r->rest, ":") && next_line(r, &line);)
        add_line(&yaml, bytes_after(line, 1));
    if (!json.size && yaml_to_json(&json, buffer_view(&yaml), r->err) < 0)
        return error_wrap(r->err, "in the options before line %zu", r->line_number + 1);
    buffer_add_bytes(&r->metadata, typed_or(buffer_view(&json), SCAN_OBJECT, "{}"));
    return 0;
}

/* Ends the text before a fenced block if that is a cell, and returns 1; 0 if it is only text. */
static int begin_fenced_cell(struct reader *r, struct bytes info, bool myst)
{
    AUTO_FREE char *language = notebook_language(r->notebook);
    struct bytes word = NO_BYTES;
    bytes_split(&info, ' ', &word);
    AUTO_FREE char *name = bytes_dup(word);
    const char *magic = NULL;
    bool own = strcasecmp(name, language) == 0, raw = bytes_start_with(word, "{raw-cell}");
    for (size_t i = 0; !own && same(language, "python") && i < COUNT_OF(MAGIC_LANGUAGES); i++)
        magic = same(name, MAGIC_LANGUAGES[i]) ? MAGIC_LANGUAGES[i] : magic;
    if (myst ? !raw && !bytes_start_with(word, "{code-cell}")
             : !(own || magic) || bytes_contain(info, ".noeval"))
        return 0;
    if (end_cell(r) < 0 || (myst ? read_myst_options(r) : read_options(r, info)) < 0)
        return -1;
    r->type = raw ? CELL_RAW : CELL_CODE;
    if (magic)
        add_cell_magic(r, magic);
    return 1;
}

static int read_fenced(struct reader *r, struct bytes opening, bool myst, bool in_region)
{
    const char *sign = opening.data[0] == '`' ? "`" : "~";
    size_t fence = run_of(opening, sign), start = r->line_number;
    int is_cell =
        in_region ? 0 : begin_fenced_cell(r, bytes_trim(bytes_after(opening, fence)), myst);
    if (is_cell < 0)
        return -1;
    if (!is_cell)
        add_line(&r->source, opening);
    for (struct bytes line; next_line(r, &line);) {
        bool closes = run_of(line, sign) >= fence && run_of(line, sign) == bytes_trim(line).size;
        if (!closes || !is_cell)
            add_line(&r->source, line);
        if (closes)
            return is_cell ? end_cell(r) : 0;
    }
    return is_cell ? error_usage(r->err, "the cell at line %zu has no closing fence", start) : 0;
}

static int read_markdown(struct reader *r)
{
    bool myst = bytes_contain(r->rest, "```{code-cell}"), in_region = false;
    int result = 0;
    r->type = CELL_MARKDOWN;
    for (struct bytes line; result == 0 && next_line(r, &line);) {
        bool raw = bytes_start_with(line, "<!-- #raw");
        if (raw ? take(&line, "<!-- #raw") : take(&line, "<!-- #region")) {
            result = end_cell(r) < 0
                         ? -1
                         : read_options(r, bytes_first(line, line.size - strlen("-->")));
            r->type = raw ? CELL_RAW : CELL_MARKDOWN;
            in_region = true;
        } else if (take(&line, "<!-- #endregion") || take(&line, "<!-- #endraw") ||
                   (myst && take(&line, "+++"))) {
            result = end_cell(r) < 0 ? -1 : read_options(r, line);
            in_region = false;
        } else if (run_of(line, "`") >= 3 || run_of(line, "~") >= 3) {
            result = read_fenced(r, line, myst, in_region);
        } else {
            add_line(&r->source, line);
        }
        r->type = in_region ? r->type : CELL_MARKDOWN;
    }
    return result < 0 ? -1 : end_cell(r);
}

int jupytext_read(struct notebook *notebook, const char *path, struct bytes text, struct error *err)
{
    const struct form *form = form_of(path);
    struct reader r = {notebook, form->comment, text, .err = err};
    int result = read_header(&r, form) < 0 ? -1
                 : form->comment           ? read_script(&r)
                                           : read_markdown(&r);
    buffer_free(&r.source);
    buffer_free(&r.metadata);

    /* With it, Jupyter would take the result for a twin of this file and save over it. */
    notebook_set(notebook, "jupytext", NO_BYTES);
    return result;
}
