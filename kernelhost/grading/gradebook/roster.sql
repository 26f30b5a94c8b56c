-- The statements of roster.c. See database.h for the headings.

-- people()
SELECT id, first_name, last_name, email, lms_user_id FROM student ORDER BY id;

-- add_person(id, first name, last name, email, LMS id)
INSERT INTO student (id, first_name, last_name, email, lms_user_id) VALUES (?1, ?2, ?3, ?4, ?5)
ON CONFLICT (id) DO UPDATE SET
    first_name = coalesce(nullif(first_name, ''), ?2), last_name = coalesce(nullif(last_name, ''), ?3),
    email = coalesce(nullif(email, ''), ?4), lms_user_id = coalesce(nullif(lms_user_id, ''), ?5);

-- collected(assignment, student)
SELECT lms_id, return_prefix, digest, serial, late FROM kernelhost_collected
WHERE assignment = ?1 AND student = ?2;

-- collected_as(assignment, LMS id)
SELECT student FROM kernelhost_collected WHERE assignment = ?1 AND lms_id = ?2;

-- save_collected(assignment, student, LMS id, return prefix, digest, serial, late)
REPLACE INTO kernelhost_collected VALUES (?1, ?2, coalesce(?3, ''), coalesce(?4, ''), ?5, ?6, ?7);
