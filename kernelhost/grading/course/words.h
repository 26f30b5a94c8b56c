/* Names as different people and systems spell them: "Problem Set 1" and "problem_set1". */
#pragma once

#include "base/base.h"

/* Equal but for case, accents, spaces and punctuation. A text with no letter equals none. */
bool same_words(const char *a, const char *b);

/* The letters and digits that same_words compares. The caller frees them. */
char *words_letters(const char *text);
