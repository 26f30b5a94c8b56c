#include "kernelhost/cli/notebook_options.h"

#include <errno.h>

#include "kernelhost/cli/command.h"
#include "kernelhost/profile/option.h"
#include "protocol/kernelspec.h"

static void put_beneath(struct choices *upper, struct choices *lower)
{
    if (!upper->config)
        upper->config = TAKE(lower->config);
    if (!upper->profile)
        upper->profile = TAKE(lower->profile);
    if (!upper->options)
        upper->options = json_object();
    bool has_engine =
        json_object_get(upper->options, "python") || json_object_get(upper->options, "kernel");
    const char *name;
    json_t *value;
    json_object_foreach (lower->options, name, value) {
        unsigned traits = option_find(name)->traits;
        json_t *own = json_object_get(upper->options, name);
        bool adds = traits & OPTION_LIST && !(traits & OPTION_REPLACES);
        if ((own && !adds) || (has_engine && traits & OPTION_ENGINE))
            continue;
        if (own)
            json_array_extend(value, own);
        json_object_set(upper->options, name, value);
    }
}

int inherit_kernelspec(struct choices *choices, const char *name, struct error *err)
{
    struct arguments {
        const char *file, *server, *session;
    } arguments = {0};
    static const struct flag FLAGS[] = {
        {"connection-file", 'f', FLAG_TEXT, offsetof(struct arguments, file), "FILE"},
        {"server", 0, FLAG_TEXT, offsetof(struct arguments, server), "URL"},
        {"session", 0, FLAG_TEXT, offsetof(struct arguments, session), "NAME"},
        {0},
    };
    static const struct command KERNEL = {.name = "kernel", .flags = FLAGS, .use = USE_PERSONAL};

    /* The name comes from a notebook, which must not pick a folder of its own to grant it things.
     */
    AUTO_KERNELSPEC struct kernelspec spec = {0};
    if (!kernelspec_name_valid(name))
        return 0;
    if (kernelspec_load(name, &spec, err) < 0)
        return err->number == ENOENT ? 0 : -1;
    if (!kernelspec_is_ours(&spec))
        return 0;
    AUTO_CHOICES struct choices inherited = {0};
    if (command_parse(&KERNEL, (int)spec.argv.count - 1, spec.argv.items + 1, &arguments,
                      &inherited, err) < 0)
        return error_wrap(err, "kernelspec \"%s\"", name);
    if (arguments.server)
        return error_usage(err,
                           "kernelspec \"%s\" runs on a server; choose a kernel on this "
                           "machine with --python or --kernel",
                           name);
    put_beneath(choices, &inherited);
    return 1;
}
