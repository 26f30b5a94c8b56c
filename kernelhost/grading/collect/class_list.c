#include "kernelhost/grading/collect/class_list.h"

#include <math.h>
#include <strings.h>

#include "base/text.h"
#include "kernelhost/grading/course/words.h"
#include "kernelhost/grading/gradebook/database.h"

#define MAX_ID 100

void person_set_names(struct person *person, const char *full_name)
{
    const char *comma = strchr(full_name, ','), *gap = comma ? comma : strrchr(full_name, ' ');
    if (!gap) {
        person->last_name = full_name[0] ? xstrdup(full_name) : NULL;
        return;
    }
    char *before = bytes_dup(bytes_trim((struct bytes){full_name, (size_t)(gap - full_name)}));
    char *after = bytes_dup(bytes_trim(bytes_of(gap + 1)));
    person->first_name = comma ? after : before;
    person->last_name = comma ? before : after;
}

static bool is_called(const struct person *person, const char *name)
{
    const char *first = person->first_name ? person->first_name : "";
    const char *last = person->last_name ? person->last_name : "";
    AUTO_FREE char *forward = xasprintf("%s%s", first, last);
    AUTO_FREE char *backward = xasprintf("%s%s", last, first);
    return same_words(forward, name) || same_words(backward, name) ||
           (person->id && same_words(person->id, name));
}

static bool agree(const char *a, const char *b)
{
    return a && b && strcasecmp(a, b) == 0;
}

static bool differ(const char *a, const char *b)
{
    return a && b && strcasecmp(a, b) != 0;
}

static size_t count_namesakes(const struct download *download, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < download->count; i++)
        count += same_words(sender_name(&download->senders[i])->person, name);
    return count;
}

static struct member *with_number(const struct class_list *list, const char *number)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->members[i].number && same(list->members[i].number, number))
            return &list->members[i];
    return NULL;
}

static struct member *with_name(const struct class_list *list, const struct lms_name *name)
{
    struct member *found = NULL;
    size_t count = 0;
    for (struct member *member = list->members; member < list->members + list->count; member++) {
        if (is_called(&member->person, name->person) &&
            (name->lms == LMS_MOODLE || !differ(member->person.lms_id, name->id))) {
            found = member;
            count++;
        }
    }
    return count == 1 && !found->sender ? found : NULL;
}

void class_list_add_senders(struct class_list *list, const struct download *download)
{
    bool has_roster = list->count > 0;
    for (size_t i = 0; i < download->count; i++) {
        const struct lms_name *name = sender_name(&download->senders[i]);
        struct member *member = with_number(list, name->id);
        if (!member && has_roster && count_namesakes(download, name->person) == 1)
            member = with_name(list, name);
        if (!member) {
            member = APPEND(list->members, list->count);
            *member = (struct member){.name = xstrdup(name->person), .handed_in = NAN};
            if (name->lms == LMS_MOODLE)
                person_set_names(&member->person, name->person);
            if (has_roster)
                strings_add(&member->remarks, "No one row of the roster is theirs.");
        }
        if (differ(member->number, name->id) && !isnan(member->handed_in)) {
            strings_add(&member->remarks, "The roster's time is for another assignment.");
            member->handed_in = NAN;
        }
        member->sender = &download->senders[i];
        replace_text(&member->number, name->id);
        if (name->lms == LMS_CANVAS && !member->person.lms_id && !starts_with(name->id, "anon_"))
            member->person.lms_id = xstrdup(name->id);
    }
}

/* How surely a student in the gradebook is this member, from least to most. */
enum likeness {
    UNLIKE,
    LIKE_IN_NAME,
    LIKE_IN_LOGIN,
    LIKE_IN_ID,
};

static bool has_namesake(const struct class_list *list, const struct member *member)
{
    for (size_t i = 0; i < list->count; i++)
        if (&list->members[i] != member && same_words(list->members[i].name, member->name))
            return true;
    return false;
}

/* A name says nothing against a login, unless the id was itself made from that name. */
static enum likeness compare(const struct person *known, const struct member *member)
{
    const struct person *person = &member->person;
    if (agree(known->lms_id, person->lms_id) || agree(known->email, person->email))
        return LIKE_IN_ID;
    if (differ(known->lms_id, person->lms_id) || differ(known->email, person->email))
        return UNLIKE;
    if (agree(known->id, person->id))
        return LIKE_IN_LOGIN;
    struct person names = {NULL, person->first_name, person->last_name};
    bool like = is_called(&names, known->id) || (!person->id && is_called(known, member->name));
    return like ? LIKE_IN_NAME : UNLIKE;
}

struct directory {
    struct person *known;
    size_t count;
    struct strings claimed; /* ids that members have been given */
};

static void directory_free(struct directory *directory)
{
    for (size_t i = 0; i < directory->count; i++)
        person_free(&directory->known[i]);
    free(directory->known);
    strings_free(&directory->claimed);
}

static char *find_known(const struct directory *directory, const struct member *member,
                        enum likeness likeness)
{
    const char *found = NULL;
    size_t count = 0;
    for (size_t i = 0; i < directory->count; i++) {
        if (compare(&directory->known[i], member) == likeness) {
            found = directory->known[i].id;
            count++;
        }
    }
    return count == 1 ? xstrdup(found) : NULL;
}

static bool is_taken(const struct directory *directory, const char *id)
{
    for (size_t i = 0; i < directory->count; i++)
        if (agree(directory->known[i].id, id))
            return true;
    return strings_contain(&directory->claimed, id);
}

/* An id is a folder's name, so a login is taken only if it is a plain one. */
static bool is_plain(const char *id)
{
    for (const char *at = id; *at; at++)
        if (*at == '/' || (unsigned char)*at < ' ')
            return false;
    return id[0] && id[0] != '.' && strlen(id) <= MAX_ID;
}

static char *id_from_name(const char *name)
{
    AUTO_STRINGS struct strings words = {0};
    for (struct bytes rest = utf8_head(bytes_of(name), MAX_ID), word;
         bytes_split(&rest, ' ', &word);) {
        AUTO_FREE char *text = bytes_dup(word);
        AUTO_FREE char *letters = words_letters(text);
        if (letters[0])
            strings_add(&words, letters);
    }
    return words.count ? strings_join(&words, "_") : xstrdup("student");
}

static char *new_id(const struct directory *directory, const struct class_list *list,
                    struct member *member)
{
    const char *login = member->person.id;
    bool has_login = login && is_plain(login);
    AUTO_FREE char *wanted = has_login ? xstrdup(login) : id_from_name(member->name);
    if (!is_taken(directory, wanted) && (has_login || !has_namesake(list, member)))
        return TAKE(wanted);
    if (!member->in_roster && !member->person.lms_id)
        strings_add(&member->remarks, "Another has this name; only a roster can tell them apart.");
    AUTO_FREE char *number = id_from_name(member->number ? member->number : "2");
    char *id = xasprintf("%s_%s", wanted, number);
    for (int n = 3; is_taken(directory, id); n++) {
        free(id);
        id = xasprintf("%s_%d", wanted, n);
    }
    return id;
}

static int by_id(const void *a, const void *b)
{
    return strcmp(((const struct member *)a)->person.id, ((const struct member *)b)->person.id);
}

/* Takes the id, and gives it back unless another member has it. */
static char *claim(struct directory *directory, char *id)
{
    if (id && (!is_plain(id) || strings_contain(&directory->claimed, id)))
        free_pointer(&id);
    if (id)
        strings_add(&directory->claimed, id);
    return id;
}

int class_list_identify(struct class_list *list, const struct assignment *assignment,
                        struct error *err)
{
    AUTO(directory_free) struct directory directory = {0};
    AUTO_FREE char **ids = xcalloc(list->count, sizeof(*ids));
    database_begin(assignment->gradebook, true);
    roster_read(assignment->gradebook, &directory.known, &directory.count);

    /* The surest claims come first, so that a namesake cannot take another's id. */
    for (size_t i = 0; i < list->count; i++)
        if (list->members[i].number)
            ids[i] = claim(&directory, collected_as(assignment, list->members[i].number));
    for (enum likeness likeness = LIKE_IN_ID; likeness > UNLIKE; likeness--)
        for (size_t i = 0; i < list->count; i++)
            if (!ids[i] && (likeness > LIKE_IN_NAME || !has_namesake(list, &list->members[i])))
                ids[i] = claim(&directory, find_known(&directory, &list->members[i], likeness));

    for (size_t i = 0; i < list->count; i++) {
        struct member *member = &list->members[i];
        if (!ids[i])
            strings_add(&directory.claimed, ids[i] = new_id(&directory, list, member));
        free(member->person.id);
        member->person.id = ids[i];
        roster_add(assignment->gradebook, &member->person);
    }
    qsort(list->members, list->count, sizeof(*list->members), by_id);
    return database_end(assignment->gradebook, err);
}

void class_list_free(struct class_list *list)
{
    for (struct member *member = list->members; member < list->members + list->count; member++) {
        person_free(&member->person);
        free(member->name);
        free(member->number);
        strings_free(&member->remarks);
    }
    free(list->members);
}
