#include "notebooks/nbgrader/redact.h"

#include "base/json_view.h"
#include "base/strings.h"
#include "base/text.h"

#define MIN_SECRET 6 /* shorter lines, such as "else:", tell nothing and match everything */
#define PLACEHOLDER "[hidden test]"

static bool is_public(const struct notebook *notebook, const char *line)
{
    for (size_t i = 0; i < notebook->count; i++)
        if (bytes_contain(buffer_view(&notebook->cells[i]->source), line))
            return true;
    return false;
}

/* Lines that the student wrote or was given are no secret, even if a hidden test has them too. */
static void list_secrets(const struct notebook *notebook, const struct master *master,
                         struct strings *secrets)
{
    for (size_t m = 0; m < master->count; m++) {
        struct bytes rest = buffer_view(&master->cells[m].withheld);
        for (struct bytes line; master->cells[m].role.grade && bytes_split(&rest, '\n', &line);) {
            AUTO_FREE char *text = bytes_dup(bytes_trim(line));
            if (strlen(text) >= MIN_SECRET && !is_public(notebook, text))
                strings_adopt(secrets, TAKE(text));
        }
    }
}

static bool tells(struct bytes text, const struct strings *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (bytes_contain(text, secrets->items[i]))
            return true;
    return false;
}

static void add_lines(struct buffer *out, struct bytes list)
{
    for (struct bytes line; scan_next_item(&list, &line);) {
        scan_string(out, line);
        buffer_add_char(out, '\n');
    }
}

/* All that an output could show, without colours. */
static void flatten(struct buffer *out, const struct output *output)
{
    AUTO_BUFFER struct buffer text = {0};
    multiline_text(&text, output_field(output, "text"));
    add_lines(&text, output_field(output, "traceback"));
    if (!text.size)
        scan_string(&text, output_field(output, "evalue"));
    struct bytes bundle = output_field(output, "data");
    for (struct bytes type, value; scan_next_member(&bundle, &type, &value);)
        if (!multiline_text(&text, value))
            buffer_add_bytes(&text, value);
    text_strip_ansi(out, buffer_view(&text));
}

static void add_censored(struct outputs *kept, const struct output *output,
                         const struct strings *secrets)
{
    AUTO_BUFFER struct buffer text = {0};
    flatten(&text, output);
    if (!tells(buffer_view(&text), secrets)) {
        outputs_add(kept, buffer_view(&output->json));
        return;
    }
    if (!output_is(output, "stream") && !output_is(output, "error")) {
        outputs_add_stream(kept, "stdout", BYTES(PLACEHOLDER "\n"));
        return;
    }
    AUTO_BUFFER struct buffer censored = {0};
    for (struct bytes rest = buffer_view(&text), line; bytes_split(&rest, '\n', &line);) {
        buffer_add_bytes(&censored, tells(line, secrets) ? BYTES(PLACEHOLDER) : line);
        buffer_add_char(&censored, '\n');
    }
    outputs_add_stream(kept, output_is(output, "error") ? "stderr" : "stdout",
                       buffer_view(&censored));
}

static size_t highest_after(const char *text, const char *label)
{
    size_t highest = 0;
    while ((text = strstr(text, label))) {
        text += strlen(label);
        size_t number = strtoul(text, NULL, 10);
        highest = MAX(highest, number);
    }
    return highest;
}

/* The last line of the cell itself that IPython's traceback or the referee's names, or 0. */
static size_t failing_line(const struct cell *cell, const struct output *error)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FREE char *frame = xasprintf("[%ld], line ", cell->execution_count);
    flatten(&text, error);
    size_t by_referee = highest_after(buffer_view(&text).data, "The test, line ");
    size_t by_ipython = highest_after(buffer_view(&text).data, frame);
    return MAX(by_referee, by_ipython);
}

/* An error from before the first hidden line owes nothing to the hidden ones, so it is told. */
static void keep_visible_failure(struct outputs *kept, const struct cell *cell,
                                 const struct master_cell *entry)
{
    for (size_t i = 0; i < cell->outputs.count; i++) {
        const struct output *output = &cell->outputs.items[i];
        size_t line = output_is(output, "error") ? failing_line(cell, output) : 0;
        if (!line || line > master_public_lines(entry))
            continue;
        AUTO_FREE char *name = scan_dup(output_field(output, "ename"));
        AUTO_BUFFER struct buffer message = {0};
        scan_string(&message, output_field(output, "evalue"));
        buffer_printf(&message, "%s(at line %zu)", message.size ? " " : "", line);
        outputs_add_error(kept, name ? name : "Error", buffer_view(&message));
    }
}

static void replace_outputs(struct cell *cell, struct outputs outputs)
{
    outputs_clear(&cell->outputs);
    cell->outputs = outputs;
}

void redact_mark_schemes(struct notebook *notebook, const struct master *master)
{
    for (size_t i = 0; i < notebook->count; i++) {
        const struct master_cell *entry = master_find(master, role_claimed_id(notebook->cells[i]));
        if (entry && entry->role.task)
            cell_set_source(notebook->cells[i], buffer_view(&entry->released));
    }
}

void redact(struct notebook *notebook, const struct master *master)
{
    for (size_t i = 0; i < notebook->count; i++) {
        struct cell *cell = notebook->cells[i];
        const struct master_cell *entry = master_find(master, role_claimed_id(cell));
        if (!entry || !entry->role.locked || !entry->withheld.size)
            continue;
        struct outputs kept = {0};
        keep_visible_failure(&kept, cell, entry);
        replace_outputs(cell, kept);
        cell_set_source(cell, buffer_view(&entry->released));
    }

    AUTO_STRINGS struct strings secrets = {0};
    list_secrets(notebook, master, &secrets);
    for (size_t i = 0; i < notebook->count && secrets.count; i++) {
        struct cell *cell = notebook->cells[i];
        struct outputs kept = {0};
        for (size_t j = 0; j < cell->outputs.count; j++)
            add_censored(&kept, &cell->outputs.items[j], &secrets);
        replace_outputs(cell, kept);
    }
}
