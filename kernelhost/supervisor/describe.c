#include "kernelhost/supervisor/describe.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/json_view.h"
#include "kernelhost/session/limits.h"
#include "kernelhost/supervisor/jail_link.h"
#include "kernelhost/supervisor/request.h"

static void add_comma(struct buffer *out)
{
    if (!strchr("[{", out->data[out->size - 1]))
        buffer_add_char(out, ',');
}

void describe_best_effort(const struct supervisor *s, struct buffer *out)
{
    static const struct {
        enum quota_kind kind;
        const char *name;
    } NAMES[] = {
        {QUOTA_MEMORY, "memory"}, {QUOTA_CPUS, "cpus"}, {QUOTA_PIDS, "pids"}, {QUOTA_DISK, "disk"}};
    buffer_add_char(out, '[');
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (s->best_effort & NAMES[i].kind) {
            add_comma(out);
            scan_quote(out, bytes_of(NAMES[i].name));
        }
    }
    buffer_add_char(out, ']');
}

static void add_limits(const struct supervisor *s, struct buffer *out)
{
    const struct profile *limits = s->limits;
    struct limits present = limits_of(limits);
    present.lifetime = s->lifetime;
    AUTO_JSON json_t *described = limits_describe(&present);
    buffer_add_text(out, "\"limits\":");
    tree_dump(out, described);
    buffer_add_text(out, ",\"best_effort\":");
    describe_best_effort(s, out);
    buffer_add_text(out, ",\"datasets\":[");
    for (size_t i = 0; i < limits->dataset_count; i++) {
        if (s->config->mounts.datasets >> i & 1) {
            add_comma(out);
            scan_quote(out, bytes_of(limits->datasets[i].name));
        }
    }
    buffer_add_char(out, ']');
}

static const char *state_of(const struct supervisor *s)
{
    if (s->life.phase == PHASE_STARTING)
        return "starting";
    if (s->life.phase != PHASE_RUNNING)
        return "dead";
    return s->frozen ? "frozen" : requests_working(s) ? "busy" : "idle";
}

void describe_usage(struct supervisor *s, struct buffer *out)
{
    struct usage usage = jail_link_usage(s);
    if (!s->meter)
        usage.memory = usage.peak_memory = usage.pids = 0;
    buffer_printf(out,
                  "{\"memory\":%" PRIu64 ",\"peak_memory\":%" PRIu64
                  ",\"cpu_seconds\":%.3f,\"pids\":%" PRIu64 ",\"disk\":%" PRIu64 "}",
                  usage.memory, usage.peak_memory, s->earlier_cpu + usage.cpu_seconds, usage.pids,
                  usage.disk);
}

void describe_session(struct supervisor *s, struct buffer *out)
{
    buffer_printf(
        out,
        "{\"status\":\"ok\",\"state\":\"%s\",\"checkpoints\":%s,\"execution_count\":%" PRIu64
        ",\"running\":%u,\"last_activity\":\"%s\",",
        state_of(s), s->checkpoints ? "true" : "false", s->execution_count,
        requests_running(s, NULL),
        timestamp_of(clock_wall() - (clock_now() - s->last_activity)).text);
    buffer_add_text(out, "\"usage\":");
    describe_usage(s, out);
    buffer_add_char(out, ',');
    add_limits(s, out);
    buffer_add_char(out, '}');
}

static void add_variables(struct buffer *out, const struct strings *variables)
{
    for (size_t i = 0; i < variables->count; i++) {
        struct bytes value = bytes_of(variables->items[i]), name;
        if (!bytes_split(&value, '=', &name))
            continue;
        add_comma(out);
        scan_quote(out, name);
        buffer_add_char(out, ':');
        scan_quote(out, value);
    }
}

static void add_configuration(const struct supervisor *s, struct buffer *out)
{
    /* Of duplicate keys the last counts, so the operator's go last. */
    buffer_add_text(out, "{\"env\":{");
    for (struct bytes rest = bytes_of(s->claimed_env), name, value;
         scan_next_member(&rest, &name, &value);) {
        add_comma(out);
        buffer_printf(out, "%.*s:%.*s", BYTES_ARG(name), BYTES_ARG(value));
    }
    add_variables(out, &s->config->setup.env);
    add_variables(out, &s->limits->env);
    add_variables(out, &s->limits->secrets);
    buffer_printf(out, "},\"rescue\":%s,", s->limits->rescue ? "true" : "false");
    if (s->limits->seeded)
        buffer_printf(out, "\"seed\":%" PRIu64 ",", s->limits->seed);
    add_limits(s, out);
    buffer_add_char(out, '}');
}

void describe_to_jail(struct supervisor *s)
{
    AUTO_BUFFER struct buffer content = {0};
    add_configuration(s, &content);
    jail_link_tell(s, "configure", buffer_view(&content));
}
