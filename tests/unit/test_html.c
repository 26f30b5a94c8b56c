#include "tests/unit/unit.h"

#include "notebooks/html/highlight.h"
#include "notebooks/html/html.h"
#include "notebooks/html/sanitize.h"

#define assert_renders(render, cases)                                                              \
    for (size_t i = 0; i < COUNT_OF(cases); i++) {                                                 \
        AUTO_BUFFER struct buffer out = {0};                                                       \
        render(&out, bytes_of((cases)[i][0]));                                                     \
        assert_bytes(buffer_view(&out), (cases)[i][1]);                                            \
    }

static bool read_image(UNUSED void *context, const char *path, struct buffer *content)
{
    buffer_add_text(content, same(path, "a b.gif") ? "GIF89a" : "a password");
    return true;
}

static void markdown(struct buffer *out, struct bytes text)
{
    html_markdown(out, text, BYTES("{\"a.png\":{\"image/png\":\"AA\\\"==\\n\"}}"),
                  &(struct html_view){.read_image = read_image});
}

static void python(struct buffer *out, struct bytes code)
{
    html_highlight(out, code, "python");
}

TEST(terminal_text_looks_as_a_terminal_would_leave_it)
{
    static const char *const CASES[][2] = {
        {"", ""},
        {"10%\r50%\r100%\r\ndone\r", "100%\ndone"},
        {"a\xC3\xA9\b!\n\b<", "a!\n&lt;"},
        {"\033[1;31mno\033[0m\033[2K.",
         "<span style=\"color:var(--ansi1);font-weight:bold;\">no</span>."},
        {"\033[38;5;196;48;2;1;2;3mx",
         "<span style=\"color:#ff0000;background:#010203;\">x</span>"},
        {"\033[38;5mx\033[", "x"},
    };
    assert_renders(html_terminal, CASES);
}

TEST(untrusted_html_keeps_its_content_and_loses_all_that_acts)
{
    static const char *const CASES[][2] = {
        {"<TD ColSpan=2 onclick='f()' style=x>1 &lt; 2<td>3",
         "<td colspan=\"2\">1 &lt; 2</td><td>3</td>"},
        {"a<script>f('<b>')</SCRIPT >b<!-- <i> -->c<style>*{}", "abc"},
        {"<a href='javascript:f()'>x</a><a href='https://a/?b&amp;c\"'>y",
         "<a>x</a><a href=\"https://a/?b&amp;c&quot;\">y</a>"},
        {"<img src=//a/b onerror=f()><img src='data:image/png;base64,AA'/>",
         "<span class=\"note\">[image not included: //a/b]</span><img "
         "src=\"data:image/png;base64,AA\">"},
        {"</div></section><div><b>x</div>y", "<article><b>x</b></article>y"},
        {"<meta http-equiv=refresh content=0><form><base href=#>1 < 2<b title='",
         "1 &lt; 2<b title=\"\"></b>"},
    };
    assert_renders(html_sanitize, CASES);
}

TEST(untrusted_styles_only_colour_their_own_table)
{
    static const char *const CASES[][2] = {
        {"<style>#T_a_row0, body, #T_a ~ p, #T_a .x {color: #f00; position: fixed} p {color: "
         "red}</style><td id=T_a_row0 class='x good'>",
         "<style>#nb-T_a_row0,#nb-T_a .nb-x{color:#f00;}</style><td id=\"nb-T_a_row0\" "
         "class=\"nb-x nb-good\"></td>"},
        {"<p class=failure style='background: linear-gradient(90deg, rgb(1,2,3) 5%, transparent "
         "5%); margin: -9em'>",
         "<p style=\"background:linear-gradient(90deg, rgb(1,2,3) 5%, transparent 5%);\"></p>"},
        {"<p style='background: url(x); background: red,image-set(x); color: \\75rl; color: rgb(; "
         "display: block'>",
         "<p></p>"},
    };
    assert_renders(html_sanitize, CASES);
}

TEST(markdown_has_tables_attachments_and_formulas)
{
    static const char *const CASES[][2] = {
        {"", ""},
        {"|a|\n|-:|",
         "<table>\n<thead>\n<tr>\n<th align=\"right\">a</th>\n</tr>\n</thead>\n</table>\n"},
        {"![x](attachment:a.png)", "<p><img src=\"data:image/png;base64,AA==\" alt=\"x\"></p>\n"},
        {"<img src='attachment:a.png' width=5>",
         "<img src=\"data:image/png;base64,AA==\" width=\"5\">\n"},
        {"![](<a b.gif>)", "<p><img src=\"data:image/gif;base64,R0lGODlh\" alt=\"\"></p>\n"},
        {"![](secret.png)",
         "<p><span class=\"note\">[image not included: secret.png]</span></p>\n"},
        {"- [x] a", "<ul>\n<li><span class=\"task\">☑</span> a</li>\n</ul>\n"},
        {"# A b\n[c](#A-b)",
         "<h1>A b<a id=\"nb-A-b\"></a></h1>\n<p><a href=\"#nb-A-b\">c</a></p>\n"},
        {"<b style='color:$;position:fixed$'>x</b>", "<p><b>x</b></p>\n"},
        {"\\begin{x}a_*\\end{x}*", "<p><code class=\"tex\">\\begin{x}a_*\\end{x}</code>*</p>\n"},
        {"[x](javascript:f())", "<p><a>x</a></p>\n"},
        {"$5 or $\\x$", "<p>$5 or <code class=\"tex\">$\\x$</code></p>\n"},
        {"$6.\n$\\x$", "<p>$6.\n<code class=\"tex\">$\\x$</code></p>\n"},
        {"$5 or *$6*", "<p>$5 or <em>$6</em></p>\n"},
        {"`$a_1$` $a$", "<p><code>$a_1$</code> <math><mrow><mi>a</mi></mrow></math></p>\n"},
        {"<b title='$\"<$'>x</b>", "<p><b title=\"$&quot;&lt;$\">x</b></p>\n"},
    };
    assert_renders(markdown, CASES);
}

TEST(a_formula_is_mathml_or_else_shown_as_typed)
{
    static const char *const CASES[][2] = {
        {"$\\frac12$", "<math><mrow><mfrac><mn>1</mn><mn>2</mn></mfrac></mrow></math>"},
        {"$$\\pi^{10}_i$$", "<math "
                            "display=\"block\"><mrow><msubsup><mi>π</mi><mi>i</mi><mrow><mn>10</"
                            "mn></mrow></msubsup></mrow></math>"},
        {"$\\text{<b>}$", "<math><mrow><mtext>&lt;b&gt;</mtext></mrow></math>"},
        {"$\\unknown<$", "<code class=\"tex\">$\\unknown&lt;$</code>"},
        {"$\\left<a\\right)$", "<code class=\"tex\">$\\left&lt;a\\right)$</code>"},
        {"$\\begin{pmatrix}1&2\\\\3\\\\\\end{pmatrix}$",
         "<math><mrow><mrow><mo>(</mo><mtable><mtr><mtd "
         "class=\"c\"><mrow><mn>1</mn></mrow></mtd><mtd "
         "class=\"c\"><mrow><mn>2</mn></mrow></mtd></mtr><mtr><mtd "
         "class=\"c\"><mrow><mn>3</mn></mrow></mtd></mtr></mtable><mo>)</mo></mrow></mrow></math>"},
        {"$\\sqrt[3]{\\mathbb R}$",
         "<math><mrow><mroot><mrow><mi>ℝ</mi></mrow><mrow><mn>3</mn></mrow></mroot></mrow></math>"},
        {"$\\begin{matrix}1\\end{cases}$",
         "<code class=\"tex\">$\\begin{matrix}1\\end{cases}$</code>"},
        {"${a$", "<code class=\"tex\">${a$</code>"},
    };
    assert_renders(html_formula, CASES);
}

TEST(code_is_coloured_and_escaped)
{
    static const char *const CASES[][2] = {
        {"if x1<1.5: '#' # 'c'",
         "<span class=\"keyword\">if</span> x1&lt;<span class=\"number\">1.5</span>: "
         "<span class=\"string\">&#39;#&#39;</span> <span class=\"comment\"># &#39;c&#39;</span>"},
        {"'''a\nif\\", "<span class=\"string\">&#39;&#39;&#39;a\nif\\</span>"},
    };
    assert_renders(python, CASES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(terminal_text_looks_as_a_terminal_would_leave_it),
        cmocka_unit_test(untrusted_html_keeps_its_content_and_loses_all_that_acts),
        cmocka_unit_test(untrusted_styles_only_colour_their_own_table),
        cmocka_unit_test(markdown_has_tables_attachments_and_formulas),
        cmocka_unit_test(a_formula_is_mathml_or_else_shown_as_typed),
        cmocka_unit_test(code_is_coloured_and_escaped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
