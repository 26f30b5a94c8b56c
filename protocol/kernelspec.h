/* Kernelspecs: finding them where Jupyter does, and reading kernel.json. */
#pragma once

#include "base/json_tree.h"
#include "base/strings.h"

/* Starts zeroed, and owns its members. */
struct kernelspec {
    char *folder; /* absolute */
    char *display_name;
    char *language;
    struct strings argv;        /* never empty; {resource_dir} and {prefix} are filled in */
    struct strings environment; /* NAME=VALUE, as written */
    bool interrupt_by_message;
    char *metadata; /* a JSON object */
};

#define AUTO_KERNELSPEC AUTO(kernelspec_free)

/* `name` is an installed spec's name or, with a slash, a folder. An unknown name is ENOENT. */
int kernelspec_load(const char *name, struct kernelspec *spec, struct error *err);
void kernelspec_free(struct kernelspec *spec);

/* Adds LANGUAGE=NAME, the first in lower case, for each readable spec beneath that prefix. */
void kernelspec_languages(const char *prefix, struct strings *languages);

/* Whether the spec starts `kernelhost kernel`. */
bool kernelspec_is_ours(const struct kernelspec *spec);

bool kernelspec_name_valid(const char *name);

/* Jupyter's data directory for this user, which holds kernels/ and runtime/. The caller frees it.
 */
char *kernelspec_user_data(void);
