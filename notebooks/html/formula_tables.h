/* The TeX that formula.c knows, besides the single symbols of symbols.json. */
#pragma once

#include "base/base.h"

/* Commands with arguments: the markup before and after them. */
static const struct {
    const char *name;
    int arguments; /* or 0 for one that is text */
    const char *before, *after;
} COMMANDS[] = {
    {"frac", 2, "<mfrac>", "</mfrac>"},
    {"dfrac", 2, "<mfrac>", "</mfrac>"},
    {"tfrac", 2, "<mfrac>", "</mfrac>"},
    {"binom", 2, "<mrow><mo>(</mo><mfrac linethickness=\"0\">", "</mfrac><mo>)</mo></mrow>"},
    {"sqrt", 1, "<msqrt>", "</msqrt>"},
    {"hat", 1, "<mover accent=\"true\">", "<mo>^</mo></mover>"},
    {"bar", 1, "<mover accent=\"true\">", "<mo>¯</mo></mover>"},
    {"tilde", 1, "<mover accent=\"true\">", "<mo>~</mo></mover>"},
    {"dot", 1, "<mover accent=\"true\">", "<mo>˙</mo></mover>"},
    {"vec", 1, "<mover accent=\"true\">", "<mo>→</mo></mover>"},
    {"ddot", 1, "<mover accent=\"true\">", "<mo>¨</mo></mover>"},
    {"widehat", 1, "<mover accent=\"true\">", "<mo>^</mo></mover>"},
    {"widetilde", 1, "<mover accent=\"true\">", "<mo>~</mo></mover>"},
    {"underbrace", 1, "<munder>", "<mo>⏟</mo></munder>"},
    {"overbrace", 1, "<mover class=\"brace\">", "<mo>⏞</mo></mover>"},
    {"boxed", 1, "<mrow class=\"boxed\">", "</mrow>"},
    {"boldsymbol", 1, "<mrow class=\"bold\">", "</mrow>"},
    {"mathit", 1, "<mrow>", "</mrow>"},
    {"overline", 1, "<mrow class=\"overline\">", "</mrow>"},
    {"mathbf", 1, "<mrow class=\"bold\">", "</mrow>"},
    {"mathrm", 1, "<mrow class=\"upright\">", "</mrow>"},
    {"text", 0, "<mtext>", "</mtext>"},
    {"textrm", 0, "<mtext>", "</mtext>"},
    {"mbox", 0, "<mtext>", "</mtext>"},
    {"textbf", 0, "<mtext class=\"bold\">", "</mtext>"},
    {"textit", 0, "<mtext class=\"italic\">", "</mtext>"},
    {"tag", 0, "<mtext>&emsp;&emsp;(", ")</mtext>"},
    {"label", 0, "<mtext class=\"label\">", "</mtext>"},
    {"operatorname", 0, "<mo>", "</mo>"},
};

/* Unicode's runs of mathematical letters. A few had their places elsewhere before the runs came. */
struct alphabet {
    const char *command;
    uint32_t capital_a;
    const char *strays;
    const uint16_t *places;
};

static const struct alphabet ALPHABETS[] = {
    {"mathbb", 0x1D538, "CHNPQRZ", u"ℂℍℕℙℚℝℤ"},
    {"mathcal", 0x1D49C, "BEFHILMRego", u"ℬℰℱℋℐℒℳℛℯℊℴ"},
    {"mathscr", 0x1D49C, "BEFHILMRego", u"ℬℰℱℋℐℒℳℛℯℊℴ"},
    {"mathfrak", 0x1D504, "CHIRZ", u"ℭℌℑℜℨ"},
    {"mathsf", 0x1D5A0, ""},
    {"mathtt", 0x1D670, ""},
};

/* `columns` are aligned in turn: left, centre or right, or in capitals with no gap between. */
static const struct {
    const char *name, *open, *close;
    const char *columns; /* NULL if an argument gives them */
    bool large;
} ENVIRONMENTS[] = {
    {"matrix", "", "", "c"},
    {"smallmatrix", "", "", "c"},
    {"pmatrix", "(", ")", "c"},
    {"bmatrix", "[", "]", "c"},
    {"Bmatrix", "{", "}", "c"},
    {"vmatrix", "|", "|", "c"},
    {"Vmatrix", "‖", "‖", "c"},
    {"cases", "{", "", "l"},
    {"array", "", ""},
    {"equation", "", "", "c", true},
    {"gather", "", "", "c", true},
    {"gathered", "", "", "c", true},
    {"align", "", "", "RL", true},
    {"aligned", "", "", "RL", true},
    {"split", "", "", "RL", true},
    {"eqnarray", "", "", "rcl", true},
};

/* What only fine-tunes size or numbering. */
static const char *const IGNORED[] = {
    "displaystyle", "textstyle", "limits", "nolimits", "nonumber", "notag", "big",
    "Big",          "bigg",      "Bigg",   "bigl",     "bigr",     "Bigl",  "Bigr",
    "biggl",        "biggr",     "Biggl",  "Biggr",    "large",    "Large", "small",
};
