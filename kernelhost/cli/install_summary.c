#include "kernelhost/cli/install_summary.h"

#include "base/units.h"

static void add_row(struct buffer *out, const char *label, const char *text)
{
    buffer_printf(out, "  %-11s%s\n", label, text);
}

/* One item a line, since paths are long. */
static void add_rows(struct buffer *out, const char *label, const struct strings *items)
{
    for (size_t i = 0; i < items->count; i++)
        add_row(out, i ? "" : label, items->items[i]);
}

static const char *workspace_text(const struct profile *profile)
{
    if (profile->workspace || (profile->project && !same(profile->project, AUTOMATIC)))
        return profile->workspace ?: profile->project;
    return profile->project ? "the notebook's whole project, but for .git"
                            : "the notebook's folder (--project adds the rest of its project)";
}

static const char *home_text(const struct profile *profile)
{
    if (!profile->home)
        return "an empty one, erased when the kernel ends (--home keeps it)";
    return same(profile->home, AUTOMATIC) ? "one of its own for each workspace, which lasts"
                                          : profile->home;
}

static void add_read_only(const struct resolved_profile *resolved, struct buffer *out)
{
    const struct profile *profile = resolved->profile;
    AUTO_STRINGS struct strings items = {0};
    strings_addf(&items, "%s and its packages", resolved->installation.program);
    for (size_t i = 0; i < profile->dataset_count; i++)
        strings_addf(&items, "%s at /data/%s", profile->datasets[i].path,
                     profile->datasets[i].name);
    strings_extend(&items, &profile->mounts);
    if (profile->my_settings)
        strings_add(&items, "your IPython and matplotlib settings, and git name and address");
    add_rows(out, "read-only", &items);
}

static void add_network(const struct profile *profile, struct buffer *out)
{
    AUTO_STRINGS struct strings items = {0};
    strings_extend(&items, &profile->allowed_tcp);
    for (size_t i = 0; i < profile->allowed_hosts.count; i++)
        strings_addf(&items, "%s, through an HTTP proxy", profile->allowed_hosts.items[i]);
    if (!items.count)
        strings_add(&items, "none (--allow-host and --allow-tcp each open one host)");
    add_rows(out, "network", &items);
}

void install_summary_add(const struct resolved_profile *resolved, struct buffer *out)
{
    const struct profile *profile = resolved->profile;
    buffer_add_text(out, "Its cells get:\n");
    add_row(out, "writable", workspace_text(profile));
    add_read_only(resolved, out);
    add_row(out, "home", home_text(profile));
    add_network(profile, out);
    add_row(out, "memory", profile->quota.memory ? size_text(profile->quota.memory).text : "all");
}
