/* Notebooks from files and from a kernel's messages, their HTML, and students' submissions. */
#include "tests/fuzz/fuzz.h"

#include <strings.h>

#include "base/json_tree.h"
#include "base/json_view.h"
#include "base/text.h"
#include "notebooks/collector.h"
#include "notebooks/html/highlight.h"
#include "notebooks/html/report.h"
#include "notebooks/html/sanitize.h"
#include "notebooks/html/widget.h"
#include "notebooks/jupytext.h"
#include "notebooks/nbgrader/redact.h"
#include "notebooks/nbgrader/repair.h"
#include "notebooks/nbgrader/score.h"
#include "notebooks/parameters.h"
#include "notebooks/yaml.h"

static bool is_at(struct bytes text, size_t at, const char *word)
{
    return text.size - at >= strlen(word) && strncasecmp(text.data + at, word, strlen(word)) == 0;
}

static void require_plain_css(const char *css, const char *end)
{
    const char *stop = css + strcspn(css, "<\"'\\/@&$+~*");
    REQUIRE(starts_with(stop, end));
    AUTO_FREE char *text = xstrndup(css, (size_t)(stop - css));
    REQUIRE(!strcasestr(text, ":url(") && !strcasestr(text, ";position:"));
}

/* Our HTML escapes every < that is text and quotes every value, so a simple reader will do. */
static void require_inert(const struct buffer *page)
{
    static const char *const ELEMENTS[] = {"<script", "<iframe", "<object", "<embed", "<form",
                                           "<link",   "<meta",   "<base",   "<svg"};
    static const char *const ATTRIBUTES[] = {" on", " href=\"javascript:", " src=\"http"};
    struct bytes html = buffer_view(page);
    bool in_tag = false, in_value = false;
    for (size_t at = 0; at < html.size; at++) {
        char c = html.data[at];
        for (size_t i = 0; c == '<' && i < COUNT_OF(ELEMENTS); i++)
            REQUIRE(!is_at(html, at, ELEMENTS[i]));
        for (size_t i = 0; c == ' ' && in_tag && !in_value && i < COUNT_OF(ATTRIBUTES); i++)
            REQUIRE(!is_at(html, at, ATTRIBUTES[i]));
        if (c == '<' && is_at(html, at, "<style>"))
            require_plain_css(html.data + at + strlen("<style>"), "</style>");
        if (in_tag && !in_value && is_at(html, at, " style=\""))
            require_plain_css(html.data + at + strlen(" style=\""), "\"");
        in_value ^= in_tag && c == '"';
        in_tag = c == '<' || (in_tag && (in_value || c != '>'));
    }
    REQUIRE(!in_tag);
}

/* What is written can be read, and is then written the same. */
static void write_and_render(const struct notebook *notebook)
{
    AUTO_BUFFER struct buffer first = {0};
    AUTO_BUFFER struct buffer second = {0};
    struct error err;
    notebook_write(&first, notebook);
    AUTO_NOTEBOOK struct notebook *again = notebook_parse(buffer_view(&first), &err);
    REQUIRE(again && again->count == notebook->count);
    notebook_write(&second, again);
    REQUIRE(bytes_equal(buffer_view(&first), buffer_view(&second)));

    AUTO_BUFFER struct buffer html = {0};
    AUTO_FREE char *language = notebook_language(notebook);
    AUTO_JSON json_t *widgets = widget_index(notebook);
    struct html_view view = {language, HTML_UNTRUSTED, .widgets = widgets};
    for (size_t i = 0; i < notebook->count; i++)
        html_cell(&html, notebook->cells[i], &view);
    require_inert(&html);
    report_write(&html, notebook, &(struct report){"title", .view.trust = HTML_TRUSTED});
}

FUZZ_TARGET(notebook)
{
    struct error err;
    AUTO_NOTEBOOK struct notebook *notebook = notebook_parse(input, &err);
    if (!notebook)
        return;
    AUTO_BUFFER struct buffer parameters = {0};
    parameters_set(&parameters, "n", "1", false);
    if (parameters_defaults(notebook)) {
        parameters_declare(parameters_defaults(notebook), "n");
        parameters_inject(notebook, buffer_view(&parameters), "python", &err);
    }
    write_and_render(notebook);
}

FUZZ_TARGET(jupytext)
{
    static const char *const NAMES[] = {"a.py", "a.md"};
    for (size_t i = 0; i < COUNT_OF(NAMES) && utf8_valid(input); i++) {
        struct error err;
        AUTO_NOTEBOOK struct notebook *notebook = notebook_new();
        if (jupytext_read(notebook, NAMES[i], input, &err) == 0)
            write_and_render(notebook);
    }
}

FUZZ_TARGET(yaml)
{
    struct error err;
    AUTO_BUFFER struct buffer json = {0};
    REQUIRE(yaml_to_json(&json, input, &err) < 0 || scan_check(buffer_view(&json), &err) == 0);
}

FUZZ_TARGET(html)
{
    AUTO_BUFFER struct buffer html = {0};
    html_sanitize(&html, input);
    html_terminal(&html, input);
    html_formula(&html, input);
    html_highlight(&html, input, input.size % 2 ? "python" : "r");
    html_markdown(&html, input, BYTES("{\"a.png\":{\"image/png\":\"AAAA\"}}"),
                  &(struct html_view){0});
    require_inert(&html);
}

/* A limit, then a message a line. A line that is none starts the next cell. */
FUZZ_TARGET(collector)
{
    AUTO_NOTEBOOK struct notebook *notebook = notebook_new();
    AUTO_COLLECTOR struct collector *collector = collector_new(notebook, take_number(&input, MIB));
    while (input.size) {
        AUTO_MESSAGE struct message *message = take_output(&input);
        if (!message || notebook->count == 0)
            collector_begin(collector, notebook_insert(notebook, notebook->count,
                                                       cell_new(CELL_CODE, BYTES("code"))));
        if (message)
            collector_add(collector, message);
    }
    collector_finish(collector);
    write_and_render(notebook);
}

static void score_cell(const struct cell *cell, double points)
{
    struct evidence evidence = {.ending = OUTCOME_PASSED};
    evidence_read_outputs(&evidence, &cell->outputs);
    struct score score = score_test(&evidence, &cell->outputs, points, VALUE_NUMBER);
    REQUIRE(score.points >= 0 && score.points <= points);
    score_test_as_nbgrader(&evidence, &cell->outputs, points);
}

/* An instructor's notebook on one line, then a student's. No edit may lose or double a test. */
FUZZ_TARGET(submission)
{
    struct error err;
    struct notebook *source = notebook_parse(take_line(&input), &err);
    AUTO_MASTER struct master *master =
        source ? master_from_source("task", source, (struct stubs){0}, &err) : NULL;
    if (!master)
        return;
    AUTO_NOTEBOOK struct notebook *submitted =
        input.size ? notebook_parse(input, &err) : master_release(master);
    if (!submitted)
        return;
    AUTO_REPAIRED struct repaired repaired = {0};
    AUTO(notes_free) struct notes notes = {0};
    repair(master, submitted, &repaired, &notes);
    for (const struct master_cell *test = master->cells; test < master->cells + master->count;
         test++) {
        size_t found = 0;
        for (size_t i = 0; role_is_test(&test->role) && i < repaired.notebook->count; i++)
            found += repaired.origins[i].master == test && !repaired.origins[i].skipped &&
                     bytes_equal(buffer_view(&repaired.notebook->cells[i]->source),
                                 buffer_view(&test->cell->source));
        REQUIRE(found == role_is_test(&test->role));
    }
    for (size_t i = 0; i < submitted->count; i++)
        score_cell(submitted->cells[i], 2);
    redact(submitted, master);
    write_and_render(repaired.notebook);
}
