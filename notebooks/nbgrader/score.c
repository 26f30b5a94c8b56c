#include "notebooks/nbgrader/score.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "base/json_view.h"

#define ROUNDING 1e-9 /* 0.1 + 0.2 is not above a maximum of 0.3 */
#define MAX_ERROR_NAME 40

static const struct {
    const char *name;
    const char *phrase;
} OUTCOMES[OUTCOME_COUNT] = {
    [OUTCOME_UNRUN] = {"unrun", "did not run"},
    [OUTCOME_PASSED] = {"passed", "passed"},
    [OUTCOME_PARTIAL] = {"partial", "partly right"},
    [OUTCOME_FAILED] = {"failed", "failed"},
    [OUTCOME_TIMEOUT] = {"timeout", "ran out of time"},
    [OUTCOME_OUT_OF_MEMORY] = {"out_of_memory", "ran out of memory"},
    [OUTCOME_DIED] = {"died", "ended the kernel"},
    [OUTCOME_UNREADABLE] = {"unreadable", "gave no readable score"},
    [OUTCOME_NO_RESPONSE] = {"no_response", "no response"},
    [OUTCOME_ANSWERED] = {"answered", "answered"},
};

const char *outcome_name(enum outcome outcome)
{
    return OUTCOMES[outcome].name;
}

const char *outcome_phrase(enum outcome outcome)
{
    return OUTCOMES[outcome].phrase;
}

enum outcome outcome_named(const char *name)
{
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        if (same(OUTCOMES[outcome].name, name))
            return outcome;
    return OUTCOME_UNRUN;
}

/* As Python's float(), which takes no hexadecimal. */
static bool parse_number(struct bytes text, double *number)
{
    AUTO_FREE char *copy = bytes_dup(bytes_trim(text));
    char *end;
    *number = strtod(copy, &end);
    return end > copy && !*end && !strpbrk(copy, "xX");
}

/* The inside of a number printed with its type, as in np.int64(0). */
static struct bytes unwrap(struct bytes text)
{
    const char *open = text.size ? memchr(text.data, '(', text.size) : NULL;
    if (!open || open == text.data || text.data[text.size - 1] != ')')
        return text;
    return bytes_after(bytes_first(text, text.size - 1), (size_t)(open + 1 - text.data));
}

void evidence_read_value(struct evidence *evidence, struct bytes text)
{
    static const struct {
        const char *word;
        enum value value;
    } WORDS[] = {
        {"None", VALUE_NONE},   {"undefined", VALUE_NONE},  {"True", VALUE_TRUE},
        {"true", VALUE_TRUE},   {"np.True_", VALUE_TRUE},   {"False", VALUE_FALSE},
        {"false", VALUE_FALSE}, {"np.False_", VALUE_FALSE},
    };
    text = bytes_trim(text);
    evidence->value = parse_number(unwrap(text), &evidence->number) ? VALUE_NUMBER : VALUE_OTHER;
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (bytes_is(text, WORDS[i].word))
            evidence->value = WORDS[i].value;
}

static const struct output *find_output(const struct outputs *outputs, const char *type)
{
    for (size_t i = 0; i < outputs->count; i++)
        if (output_is(&outputs->items[i], type))
            return &outputs->items[i];
    return NULL;
}

static void add_plain_text(struct buffer *out, const struct output *result)
{
    multiline_text(out, scan_get(output_field(result, "data"), "text/plain"));
}

void evidence_read_outputs(struct evidence *evidence, const struct outputs *outputs)
{
    const struct output *result = find_output(outputs, "execute_result");
    evidence->value = VALUE_NONE;
    if (result) {
        AUTO_BUFFER struct buffer text = {0};
        add_plain_text(&text, result);
        evidence_read_value(evidence, buffer_view(&text));
    }
}

static struct score verdict(enum outcome outcome, double points, const char *cause)
{
    struct score score = {outcome, points};
    snprintf(score.cause, sizeof(score.cause), "%s", cause);
    return score;
}

/* The error's name comes from the jail, so it is shown only if it looks like one. */
static struct score failure(const struct output *error)
{
    AUTO_FREE char *name = error ? scan_dup(output_field(error, "ename")) : NULL;
    bool plausible = name && name[0] && strlen(name) <= MAX_ERROR_NAME;
    for (const char *c = name; plausible && *c; c++)
        plausible = isalnum((unsigned char)*c) || *c == '_' || *c == '.';
    return verdict(OUTCOME_FAILED, 0, plausible ? name : "an error");
}

static struct score credit(double earned, double points)
{
    if (earned >= points - ROUNDING)
        return verdict(OUTCOME_PASSED, points, "");
    if (earned > 0)
        return verdict(OUTCOME_PARTIAL, earned, "partial credit");
    return verdict(OUTCOME_FAILED, 0, "a score of 0");
}

static bool ran_to_a_reply(const struct evidence *evidence)
{
    return evidence->ending == OUTCOME_PASSED || evidence->ending == OUTCOME_FAILED;
}

struct score score_test(const struct evidence *evidence, const struct outputs *outputs,
                        double points, enum value expected)
{
    if (!ran_to_a_reply(evidence))
        return verdict(evidence->ending, 0, outcome_phrase(evidence->ending));
    const struct output *error = find_output(outputs, "error");
    if (error || evidence->ending == OUTCOME_FAILED)
        return failure(error);

    enum value value = evidence->value;
    if (value == VALUE_UNKNOWN)
        return verdict(OUTCOME_UNREADABLE, 0, "no sign that the test reached its end");
    if (value == VALUE_NUMBER && evidence->number >= 0 && evidence->number <= points + ROUNDING)
        return credit(evidence->number, points);
    if (value == VALUE_NUMBER)
        return verdict(OUTCOME_UNREADABLE, 0, "a score outside the question's range");
    if (value == VALUE_FALSE)
        return verdict(OUTCOME_FAILED, 0, "the test ended in False");
    if (expected == VALUE_NUMBER || (expected == VALUE_TRUE && value != VALUE_TRUE) ||
        (expected == VALUE_UNKNOWN && value == VALUE_OTHER))
        return verdict(OUTCOME_UNREADABLE, 0, "the test ended in a value that is not a score");
    return credit(points, points);
}

static struct score result_as_nbgrader(const struct output *result, double points)
{
    AUTO_BUFFER struct buffer text = {0};
    add_plain_text(&text, result);
    double number;
    if (!parse_number(buffer_view(&text), &number) || !(number >= 0))
        return verdict(OUTCOME_PASSED, points, "it gives full marks for a score it cannot read");
    if (number > points)
        return verdict(OUTCOME_UNREADABLE, 0, "it gives up on a score above the maximum");
    struct score score = credit(number, points);
    return score.cause[0] ? score : verdict(score.outcome, points, "it takes the printed score");
}

struct score score_test_as_nbgrader(const struct evidence *evidence, const struct outputs *outputs,
                                    double points)
{
    if (!ran_to_a_reply(evidence))
        return verdict(evidence->ending, 0, outcome_phrase(evidence->ending));
    for (size_t i = 0; i < outputs->count; i++) {
        const struct output *output = &outputs->items[i];
        if (output_is(output, "error"))
            return failure(output);
        if (output_is(output, "stream") && scan_equals(output_field(output, "name"), "stderr"))
            return verdict(OUTCOME_FAILED, 0, "a warning or other text on stderr fails a test");
        if (output_is(output, "execute_result"))
            return result_as_nbgrader(output, points);
    }
    return verdict(OUTCOME_PASSED, points, "it gives full marks when no score or error is shown");
}
