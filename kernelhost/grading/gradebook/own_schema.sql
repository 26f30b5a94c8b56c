-- What kernelhost keeps in the gradebook beside nbgrader's tables, so that it changes in the same
-- transactions. nbgrader ignores these, and has all that it needs without them.

-- How each submission went: JSON with its own version (kernelhost/grading/gradebook/run_record.h).
CREATE TABLE IF NOT EXISTS kernelhost_record (
    assignment TEXT NOT NULL,
    student TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (assignment, student)
);

-- Master cells that a grading run copied from source/, and that therefore go on following it.
CREATE TABLE IF NOT EXISTS kernelhost_copied (assignment TEXT PRIMARY KEY, digest TEXT NOT NULL);

-- Version 1 had only the two tables above, and not this one.
CREATE TABLE IF NOT EXISTS kernelhost_version (version INTEGER PRIMARY KEY);
INSERT OR IGNORE INTO kernelhost_version VALUES (2);

-- The late penalty of the last run that had one, as the keys of grading.json.
CREATE TABLE IF NOT EXISTS kernelhost_late_rule (assignment TEXT PRIMARY KEY, rule TEXT NOT NULL);

-- `spent` is less than `wanted` where the assignments due before this one had used up the budget.
CREATE TABLE IF NOT EXISTS kernelhost_slip_days (
    assignment TEXT NOT NULL,
    student TEXT NOT NULL,
    wanted REAL NOT NULL,
    spent REAL NOT NULL,
    PRIMARY KEY (student, assignment)
);

-- Digests of an answer as it is now, and as it was when it was given `marked_score` by hand.
CREATE TABLE IF NOT EXISTS kernelhost_answer (
    submitted_notebook TEXT NOT NULL,
    cell TEXT NOT NULL,
    answer TEXT NOT NULL,
    marked_answer TEXT,
    marked_score REAL,
    PRIMARY KEY (submitted_notebook, cell)
);

-- The warnings, a line each, that a person has settled for the answers with this digest.
CREATE TABLE IF NOT EXISTS kernelhost_review (
    assignment TEXT NOT NULL,
    student TEXT NOT NULL,
    answers TEXT NOT NULL,
    warnings TEXT NOT NULL,
    PRIMARY KEY (assignment, student)
);

-- Rubrics, and how each manual_score came about (kernelhost/grading/gradebook/marks.h).
CREATE TABLE IF NOT EXISTS kernelhost_rubric (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    cell_id TEXT NOT NULL,
    text TEXT NOT NULL,
    deduction REAL NOT NULL
);

CREATE TABLE IF NOT EXISTS kernelhost_applied (
    grade_id TEXT NOT NULL,
    item INTEGER NOT NULL,
    PRIMARY KEY (grade_id, item)
);

-- `comment` is for tests, which have no row in nbgrader's table of comments.
CREATE TABLE IF NOT EXISTS kernelhost_mark (grade_id TEXT PRIMARY KEY, base REAL, comment TEXT);

-- Where each submission came from (kernelhost/grading/gradebook/roster.h).
CREATE TABLE IF NOT EXISTS kernelhost_collected (
    assignment TEXT NOT NULL,
    student TEXT NOT NULL,
    lms_id TEXT NOT NULL,
    return_prefix TEXT NOT NULL,
    digest TEXT NOT NULL,
    serial REAL NOT NULL,
    late BOOLEAN NOT NULL,
    PRIMARY KEY (assignment, student)
);
