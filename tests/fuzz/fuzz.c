#include "tests/fuzz/fuzz.h"

#include <dlfcn.h>
#include <jansson.h>
#include <stdio.h>

#include "base/json_view.h"

static fuzz_target *chosen_target(void)
{
    const char *name = getenv("FUZZ_TARGET");
    AUTO_FREE char *symbol = xasprintf("fuzz_%s", name ? name : "");
    fuzz_target *target = dlsym(RTLD_DEFAULT, symbol);
    if (target)
        return target;
    fputs("Set FUZZ_TARGET to the name of a folder in tests/fuzz/seeds.\n", stderr);
    _Exit(ERROR_USAGE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    chosen_target()((struct bytes){(const char *)data, size});
    return 0;
}

void fuzz_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

struct bytes take_line(struct bytes *input)
{
    struct bytes line;
    return bytes_split(input, '\n', &line) ? line : BYTES("");
}

size_t take_number(struct bytes *input, size_t bound)
{
    AUTO_FREE char *text = bytes_dup(take_line(input));
    return strtoul(text, NULL, 10) % bound;
}

struct message *take_output(struct bytes *input)
{
    struct bytes content = take_line(input), type;
    if (!bytes_split(&content, ' ', &type))
        return NULL;
    AUTO_BUFFER struct buffer header = {0};
    buffer_add_text(&header, "{\"msg_id\":\"m\",\"date\":\"2030-01-01T00:00:00Z\",\"msg_type\":");
    scan_quote(&header, type);
    buffer_add_char(&header, '}');
    struct bytes parts[] = {buffer_view(&header), BYTES("{\"msg_id\":\"cell\"}"), BYTES("{}"),
                            content};
    struct error err;
    return message_new(CHANNEL_IOPUB, parts, COUNT_OF(parts), &err);
}

bool is_json(struct bytes text)
{
    struct error err;
    return scan_check(text, &err) == 0;
}

bool is_strict_json(struct bytes text)
{
    json_error_t problem;
    json_t *tree = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    json_decref(tree);
    /* These two are jansson's own limits. */
    return tree || json_error_code(&problem) == json_error_numeric_overflow ||
           json_error_code(&problem) == json_error_null_byte_in_key;
}

bool is_sound(const struct message *message)
{
    struct error err;
    AUTO_MESSAGE struct message *copy =
        message_new(message->channel, message->parts, message->count, &err);
    return copy != NULL;
}

bool same_message(const struct message *a, const struct message *b)
{
    if (a->channel != b->channel || a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (!bytes_equal(a->parts[i], b->parts[i]))
            return false;
    return true;
}
