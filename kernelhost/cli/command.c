#include "kernelhost/cli/command.h"

#include "base/units.h"
#include "kernelhost/cli/help.h"
#include "kernelhost/profile/option.h"
#include "kernelhost/profile/option_values.h"
#include "kernelhost/profile/suggest.h"

const struct flag CHOICE_FLAGS[] = {
    {"config", 0, FLAG_TEXT, offsetof(struct choices, config), "FILE",
     "the configuration file [kernelhost/config.json under ~/.config, then /etc]"},
    {"profile", 0, FLAG_TEXT, offsetof(struct choices, profile), "NAME",
     "start from this profile of the file; flags override it"},
    {0},
};

struct parser {
    const struct command *command;
    char **next, **end;
    char *arguments;
    struct choices *choices;
    size_t operand_count;
    bool past_own_arguments; /* a client's additions start after -f */

    /* The flag being read. */
    char *spelling;
    char *attached; /* what followed its "=" or its letter, or NULL */
};

static const struct flag *find_flag(const struct flag *flags, const char *name)
{
    for (; flags && flags->name; flags++)
        if (same(flags->name, name) || (name[0] && !name[1] && name[0] == flags->letter))
            return flags;
    return NULL;
}

static char *take_value(struct parser *parser, const char *placeholder, struct error *err)
{
    if (parser->attached)
        return TAKE(parser->attached);
    /* Otherwise `--env --memory=1G` would swallow a limit. */
    if (parser->next < parser->end && !starts_with(*parser->next, "--"))
        return *parser->next++;
    error_usage(err, "%s must be followed by %s", parser->spelling, placeholder);
    return NULL;
}

static int convert(const struct flag *flag, const char *text, void *field, struct error *err)
{
    switch (flag->type) {
    case FLAG_COUNT:
        if (count_parse(text, field, err) < 0)
            return -1;
        return *(uint64_t *)field ? 0 : error_usage(err, "it must be 1 or more");
    case FLAG_SIZE:
        return size_parse(text, field, err);
    case FLAG_DURATION:
        return duration_parse(text, field, err);
    case FLAG_TEXT:
        *(const char **)field = text;
        return 0;
    default:
        strings_add(field, text);
        return 0;
    }
}

static int read_flag(struct parser *parser, const struct flag *flag, struct error *err)
{
    void *field = parser->arguments + flag->offset;
    if (flag->type == FLAG_SWITCH) {
        *(bool *)field = true;
        return parser->attached ? error_usage(err, "%s takes no value", parser->spelling) : 0;
    }
    const char *text = take_value(parser, flag->value, err);
    if (!text)
        return -1;
    if (flag->type == FLAG_PAIRS) {
        if (parser->next == parser->end)
            return error_usage(err, "%s must be followed by %s", parser->spelling, flag->value);
        strings_add(field, text);
        text = *parser->next++;
    }
    return convert(flag, text, field, err) < 0 ? error_wrap(err, "%s", parser->spelling) : 0;
}

static int read_choice(struct parser *parser, const struct flag *flag, struct error *err)
{
    const char *text = take_value(parser, flag->value, err);
    void *field = (char *)parser->choices + flag->offset;
    return text ? value_text(&(struct option_value){.text = text, .field = field}, err) : -1;
}

static int read_option(struct parser *parser, const struct option *option, struct error *err)
{
    bool bare = option->traits & OPTION_SWITCH && !parser->attached;
    const char *text = bare ? "true" : take_value(parser, option->value, err);
    if (!text)
        return -1;
    struct choices *choices = parser->choices;
    if (!choices->options)
        choices->options = json_object();
    json_t *value = json_string_nocheck(text); /* a path need not be UTF-8 */
    json_t *list = json_object_get(choices->options, option->name);
    if (!(option->traits & OPTION_LIST))
        return json_object_set_new(choices->options, option->name, value);
    if (list)
        return json_array_append_new(list, value);
    return json_object_set_new(choices->options, option->name, json_pack("[o]", value));
}

static int refuse_flag(const struct parser *parser, const char *name, struct error *err)
{
    const struct command *command = parser->command;
    struct suggestion nearest = {name};
    for (const struct flag *flag = command->flags; flag && flag->name; flag++)
        suggestion_offer(&nearest, flag->name);
    for (const struct flag *flag = CHOICE_FLAGS; command->use && flag->name; flag++)
        suggestion_offer(&nearest, flag->name);
    for (const struct option *option = OPTIONS; option->name; option++)
        if (option_applies(option, command->use))
            suggestion_offer(&nearest, option->name);
    if (option_find(name) || strlen(name) < 2 || !nearest.best)
        return error_usage(err, "%s does not take %s; see `kernelhost %s --help`", command->name,
                           parser->spelling, command->name);
    return error_usage(err, "unknown option %s; the nearest is --%s", parser->spelling,
                       nearest.best);
}

/* VS Code writes --f="a path", quotes and all, though no shell is there to remove them. */
static char *unquote(char *text)
{
    size_t size = strlen(text);
    if (size < 2 || text[0] != '"' || text[size - 1] != '"')
        return text;
    text[size - 1] = '\0';
    return text + 1;
}

static int read_dashed(struct parser *parser, char *word, struct error *err)
{
    const struct command *command = parser->command;
    bool is_long = word[1] == '-';
    size_t size = is_long ? strcspn(word, "=") : 2;
    AUTO_FREE char *spelling = xstrndup(word, size);
    const char *name = spelling + (is_long ? 2 : 1);
    parser->spelling = spelling;
    parser->attached = word[size] ? word + size + (word[size] == '=') : NULL;
    if (parser->attached && is_long && strlen(name) == 1)
        parser->attached = unquote(parser->attached);
    parser->past_own_arguments |= same(name, "f");

    const struct flag *flag = find_flag(command->flags, name);
    if (flag)
        return read_flag(parser, flag, err);
    if (command->use && (flag = find_flag(CHOICE_FLAGS, name)))
        return read_choice(parser, flag, err);
    const struct option *option = option_find(name);
    if (option && option_applies(option, command->use))
        return read_option(parser, option, err);
    if (same(name, "help") || same(name, "h")) {
        help_print_command(command);
        exit(0);
    }
    if (command->started_by_clients && (strchr(name, '.') || same(name, "debug")))
        return 0;
    return refuse_flag(parser, name, err);
}

static int read_operand(struct parser *parser, const char *word, struct error *err)
{
    const struct command *command = parser->command;
    const struct operand *operand =
        command->operands ? &command->operands[parser->operand_count] : NULL;
    if (operand && operand->name) {
        *(const char **)(parser->arguments + operand->offset) = word;
        parser->operand_count++;
        return 0;
    }
    /* `jupyter run FILE` hands its own operands on to the kernel. */
    if (command->started_by_clients && parser->past_own_arguments)
        return 0;
    return error_usage(err, "unexpected argument \"%s\"; see `kernelhost %s --help`", word,
                       command->name);
}

int command_parse(const struct command *command, int argc, char **argv, void *arguments,
                  struct choices *choices, struct error *err)
{
    struct parser parser = {command, argv + 1, argv + argc, arguments, choices};
    struct error later;
    bool failed = false, flags_ended = false;
    while (parser.next < parser.end) {
        char *word = *parser.next++;
        struct error *report = failed ? &later : err;
        if (flags_ended || word[0] != '-' || !word[1])
            failed |= read_operand(&parser, word, report) < 0;
        else if (same(word, "--"))
            flags_ended = true;
        else
            failed |= read_dashed(&parser, word, report) < 0;
    }
    if (failed)
        return -1;
    const struct operand *missing =
        command->operands ? &command->operands[parser.operand_count] : NULL;
    if (missing && missing->name && !missing->optional)
        return error_usage(err, "%s needs %s; see `kernelhost %s --help`", command->name,
                           missing->name, command->name);
    return 0;
}
