#include "kernelhost/grading/course/words.h"

#include <unicase.h>
#include <unictype.h>
#include <uninorm.h>
#include <unistr.h>

#include "base/buffer.h"

/* From here on scripts are not European, and a mark makes a letter into quite another. */
#define END_OF_ACCENTS 0x0590
#define LATIN_ADDITIONS 0x1E00
#define END_OF_ADDITIONS 0x2000

static ucs4_t without_accents(ucs4_t letter)
{
    ucs4_t parts[UC_DECOMPOSITION_MAX_LENGTH];
    while ((letter < END_OF_ACCENTS || (letter >= LATIN_ADDITIONS && letter < END_OF_ADDITIONS)) &&
           uc_canonical_decomposition(letter, parts) > 0)
        letter = parts[0];
    return letter;
}

/* 0 at the end. */
static ucs4_t next_letter(const char **text)
{
    while (**text) {
        ucs4_t character;
        *text += u8_mbtouc(&character, (const uint8_t *)*text, strnlen(*text, 4));
        if (uc_is_alnum(character))
            return uc_tolower(without_accents(character));
    }
    return 0;
}

bool same_words(const char *a, const char *b)
{
    for (size_t letters = 0;; letters++) {
        ucs4_t letter = next_letter(&a);
        if (letter != next_letter(&b))
            return false;
        if (!letter)
            return letters > 0;
    }
}

char *words_letters(const char *text)
{
    struct buffer letters = {0};
    uint8_t spelled[4];
    for (ucs4_t letter; (letter = next_letter(&text));)
        buffer_add(&letters, spelled, (size_t)u8_uctomb(spelled, letter, sizeof(spelled)));
    return buffer_take(&letters);
}
