#include "kernelhost/profile/policy_files.h"

#include <sys/stat.h>

#include "base/buffer.h"
#include "kernelhost/profile/user_folders.h"

#define BLANKS " \t\n"

/* Moves past one word and the blanks before it, and gives the word without its quotes. */
static char *next_word(const char **text)
{
    struct buffer word = {0};
    const char *at = *text + strspn(*text, BLANKS);
    for (char quote = 0; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '\'' || *at == '"'))
            quote = *at;
        else
            buffer_add_char(&word, *at == '\\' && !quote && at[1] ? *++at : *at);
    }
    *text = at;
    return buffer_take(&word);
}

static bool is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

char *shell_anchor(const char *command, const char *base)
{
    struct buffer out = {0};
    for (const char *start = command, *end = command; *end; start = end) {
        AUTO_FREE char *word = next_word(&end);
        AUTO_FREE char *path = place_absolute(word, base);
        bool is_looked_up = start == command && !strchr(word, '/');
        if (*word == '/' || is_looked_up || !is_file(path)) {
            buffer_add(&out, start, (size_t)(end - start));
            continue;
        }
        buffer_printf(&out, "%.*s'", (int)strspn(start, BLANKS), start);
        for (const char *at = path; *at; at++)
            buffer_printf(&out, *at == '\'' ? "'\\'%c" : "%c", *at);
        buffer_add_char(&out, '\'');
    }
    return buffer_take(&out);
}

void shell_files(const char *command, struct strings *files)
{
    while (*command) {
        AUTO_FREE char *word = next_word(&command);
        if (*word == '/' && is_file(word))
            strings_add(files, word);
    }
}
