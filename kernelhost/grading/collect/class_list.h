/*
 * Who is who. A roster, a download and the gradebook each know students in their own way, and one
 * student must have one id all term. Where that is in doubt, two people are never made one.
 */
#pragma once

#include "kernelhost/grading/collect/download.h"
#include "kernelhost/grading/gradebook/roster.h"

struct member {
    struct person person;        /* `id` is the roster's login until class_list_identify */
    char *name;                  /* in full, in either order */
    char *number;                /* by which the LMS knows them for this assignment, or NULL */
    double handed_in;            /* by the roster, or NAN */
    const struct sender *sender; /* NULL if they sent nothing */
    bool in_roster;
    struct strings remarks;
};

/* Starts zeroed. */
struct class_list {
    struct member *members;
    size_t count;
    bool has_times;
};

#define AUTO_CLASS_LIST AUTO(class_list_free)

/*
 * In roster_file.c: reads a Canvas gradebook, a Moodle worksheet or list of participants, or
 * nbgrader's columns. `zone` is as for moment_parse_in.
 */
int class_list_load(struct class_list *list, const char *path, const char *zone, struct error *err);

/* Gives each sender to a member, adding those whom the roster lacks. Borrows the download. */
void class_list_add_senders(struct class_list *list, const struct download *download);

/* Settles each member's id, sorts by it, and tells the gradebook what is known of them. */
int class_list_identify(struct class_list *list, const struct assignment *assignment,
                        struct error *err);
void class_list_free(struct class_list *list);

/* From "Lovelace, Ada" or "Ada Lovelace". */
void person_set_names(struct person *person, const char *full_name);
