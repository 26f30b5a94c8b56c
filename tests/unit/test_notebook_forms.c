/* Notebooks and parameters in the other forms that people keep them in. */
#include "tests/unit/unit.h"

#include "base/json_view.h"
#include "notebooks/jupytext.h"
#include "notebooks/yaml.h"

/* "TYPE TAGS: SOURCE|" for each cell. */
static char *outline(const struct notebook *notebook)
{
    struct buffer text = {0};
    for (size_t i = 0; i < notebook->count; i++) {
        const struct cell *cell = notebook->cells[i];
        buffer_printf(&text, "%s%.*s: %s|", cell_type_name(cell->type),
                      BYTES_ARG(cell_get(cell, "tags")), cell->source.data);
    }
    return buffer_take(&text);
}

TEST(a_notebook_kept_as_text_has_the_cells_that_jupytext_finds)
{
    static const char *const CASES[][3] = {
        {"a.py", "x = 1\n\ny = 2\n", "code: x = 1\n\ny = 2|"},
        {"a.py",
         "# %% A title tags=['parameters']\r\nx = 1\r\n\r\n#%% [markdown]\r\n# # Hi\r\n#\r\n# "
         "there\r\n",
         "code[\"parameters\"]: x = 1|markdown: # Hi\n\nthere|"},
        {"a.py", "# %%\n# %%time\nif x:\n    # !ls\n# a = %who\n# 5 % 2\n# % of all\n",
         "code: %%time\nif x:\n    !ls\na = %who\n# 5 % 2\n# % of all|"},
        {"a.py", "s = '''\n# %%\n# !ls\n'''\nt = \"'''\"\n# %% [md]\n\"\"\"\n# Hi\n\"\"\"\n",
         "code: s = '''\n# %%\n# !ls\n'''\nt = \"'''\"|markdown: # Hi|"},
        {"a.py", "# %% language=\"bash\"\n# echo hi\n# %% [raw] {\"tags\": [\"a\"]}\n# r\n",
         "code: %%bash\necho hi|raw[\"a\"]: r|"},
        {"a.md",
         "# Hi\n```python tags=[\"a\", \"b c\"]\nx\n```\n````\n```python\nno\n```\n````\n```python "
         ".noeval\nno\n```\n",
         "markdown: # Hi|code[\"a\",\"b c\"]: x|markdown: "
         "````\n```python\nno\n```\n````\n```python .noeval\nno\n```|"},
        {"a.md",
         "<!-- #region tags=[\"a\"] -->\n```python\nno\n```\n<!-- #endregion -->\n```bash\nls\n```",
         "markdown[\"a\"]: ```python\nno\n```|code: %%bash\nls|"},
        {"a.md",
         "a\n+++\nb\n```{code-cell} ipython3\n:tags: [p]\n\nx\n```\n```{code-cell}\n---\ntags: "
         "[q]\n---\ny\n```\n```python\nno\n```\n",
         "markdown: a|markdown: b|code[\"p\"]: x|code[\"q\"]: y|markdown: ```python\nno\n```|"},
        {"a.md", "---\njupyter:\n  kernelspec: {name: ir, language: R}\n---\n```R\nx\n```\n",
         "code: x|"},
        {"a.py", "# ---\n# kernelspec: {name: a}\n# ---\n# cd data\n", "code: cd data|"},
        {"a.py", "# %%\ra\r\r# %%\rb\r", "code: a|code: b|"},
        {"a.py", "# cd to the data\n", "code: # cd to the data|"},
        {"a.md", "\n```python\nx\n", "the cell at line 2 has no closing fence"},
        {"a.py", "# %% tags=parameters\n",
         "the tags at line 1 are not a list such as [\"parameters\"]"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO_NOTEBOOK struct notebook *notebook = notebook_new();
        struct error err;
        int result = jupytext_read(notebook, CASES[i][0], bytes_of(CASES[i][1]), &err);
        AUTO_FREE char *found = outline(notebook);
        assert_string_equal(result < 0 ? err.text : found, CASES[i][2]);
    }
}

TEST(format_3_is_read_with_its_headings)
{
    struct error err;
    AUTO_NOTEBOOK struct notebook *notebook = notebook_parse(
        BYTES("{\"nbformat\":3,\"metadata\":{\"name\":\"\"},\"worksheets\":[{\"cells\":["
              "{\"cell_type\":\"heading\",\"level\":2,\"source\":[\"Hi\"]},"
              "{\"cell_type\":\"code\",\"language\":\"python\",\"input\":[\"a\",\"\",\"b\\n\","
              "\"c\"]}]}]}"),
        &err);
    AUTO_FREE char *found = outline(notebook), *language = notebook_language(notebook);
    assert_string_equal(found, "markdown: ## Hi|code: a\n\nb\nc|");
    assert_string_equal(language, "python");
}

TEST(yaml_gives_the_values_that_were_meant)
{
    static const char *const CASES[][2] = {
        {"# nothing\n", "null"},
        {"[1, -2.50, 1e-3, 1_000, 0x1F, .inf, 123456789012345678901234567890]",
         "[1,-2.5,0.001,1000,31,Infinity,123456789012345678901234567890]"},
        {"[yes, Off, ~, 'yes', !!str 5, 01234, 12:30, 2026-01-02, nan, 1.2.3, a b]",
         "[true,false,null,\"yes\",\"5\",\"01234\",\"12:30\",\"2026-01-02\",\"nan\",\"1.2.3\",\"a "
         "b\"]"},
        {"a: &x {b: 1, c: 2}\nd: {c: 3, <<: *x}\nno:\n---\n",
         "{\"a\":{\"b\":1,\"c\":2},\"d\":{\"c\":3,\"b\":1},\"no\":null}"},
        {"a: 1\n b: 2", "mapping values are not allowed in this context at line 2, column 3"},
        {"a: 1\n---\na: 2", "a second document begins at line 2, column 1"},
        {"a: &x [*x]", "an alias has no anchor at line 1, column 8"},
        {"a: !!python/name:os.system",
         "a value has a tag that means nothing here at line 1, column 4"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO_BUFFER struct buffer json = {0};
        struct error err;
        int result = yaml_to_json(&json, bytes_of(CASES[i][0]), &err);
        assert_string_equal(result < 0 ? err.text : json.data, CASES[i][1]);
    }
}

TEST(a_few_lines_of_yaml_cannot_spell_gigabytes)
{
    AUTO_BUFFER struct buffer text = {0}, json = {0};
    buffer_add_text(&text, "a0: &a0 x\n");
    for (int i = 1; i < 40; i++)
        buffer_printf(&text, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    struct error err;
    assert_int_equal(yaml_to_json(&json, buffer_view(&text), &err), -1);
    assert_contains(err.text, "aliases repeat too much");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_notebook_kept_as_text_has_the_cells_that_jupytext_finds),
        cmocka_unit_test(format_3_is_read_with_its_headings),
        cmocka_unit_test(yaml_gives_the_values_that_were_meant),
        cmocka_unit_test(a_few_lines_of_yaml_cannot_spell_gigabytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
