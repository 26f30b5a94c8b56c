-- A gradebook with the tables that nbgrader had before it numbered its schemas.
CREATE TABLE assignment (id TEXT PRIMARY KEY, name TEXT UNIQUE, duedate DATETIME);
CREATE TABLE student (id TEXT PRIMARY KEY, first_name TEXT, last_name TEXT, email TEXT);
CREATE TABLE notebook (id TEXT PRIMARY KEY, name TEXT, assignment_id TEXT, UNIQUE (name, assignment_id));
CREATE TABLE source_cell (id TEXT PRIMARY KEY, name TEXT, cell_type TEXT, locked BOOLEAN, source TEXT, checksum TEXT, notebook_id TEXT);
CREATE TABLE grade_cell (id TEXT PRIMARY KEY, name TEXT, max_score FLOAT, cell_type TEXT, notebook_id TEXT);
CREATE TABLE solution_cell (id TEXT PRIMARY KEY, name TEXT, notebook_id TEXT);
CREATE TABLE submitted_assignment (id TEXT PRIMARY KEY, assignment_id TEXT, student_id TEXT, timestamp DATETIME, extension DATETIME, UNIQUE (assignment_id, student_id));
CREATE TABLE submitted_notebook (id TEXT PRIMARY KEY, assignment_id TEXT, notebook_id TEXT, flagged BOOLEAN, late_submission_penalty FLOAT, UNIQUE (notebook_id, assignment_id));
CREATE TABLE grade (id TEXT PRIMARY KEY, notebook_id TEXT, cell_id TEXT, auto_score FLOAT, manual_score FLOAT, needs_manual_grade BOOLEAN, UNIQUE (cell_id, notebook_id));
CREATE TABLE comment (id TEXT PRIMARY KEY, notebook_id TEXT, cell_id TEXT, auto_comment TEXT, manual_comment TEXT, UNIQUE (cell_id, notebook_id));

INSERT INTO assignment VALUES ('a', 'hw', NULL);
INSERT INTO student VALUES ('ada', 'Ada', 'Lovelace', NULL);
INSERT INTO notebook VALUES ('n', 'hw', 'a');
INSERT INTO source_cell VALUES
    ('c1', 'x', 'code', 0, '# YOUR CODE HERE', NULL, 'n'),
    ('c2', 't', 'code', 1, 'assert x == 1', NULL, 'n'),
    ('c3', 'why', 'markdown', 0, 'YOUR ANSWER HERE', NULL, 'n');
INSERT INTO grade_cell VALUES ('g1', 't', 10, 'code', 'n'), ('g2', 'why', 2, 'markdown', 'n');
INSERT INTO solution_cell VALUES ('s1', 'x', 'n'), ('s2', 'why', 'n');
INSERT INTO submitted_assignment VALUES ('sa', 'a', 'ada', '2026-10-01 18:00:00.000000', NULL);
INSERT INTO submitted_notebook VALUES ('sn', 'sa', 'n', 0, NULL);
INSERT INTO grade VALUES ('1', 'sn', 'g1', 10, NULL, 0), ('2', 'sn', 'g2', NULL, 1.5, 0);
INSERT INTO comment VALUES ('3', 'sn', 's1', NULL, NULL), ('4', 'sn', 's2', NULL, 'Nearly.');
