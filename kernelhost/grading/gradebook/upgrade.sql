-- The statements of upgrade.c. See database.h for the headings.

-- any_table()
SELECT name FROM sqlite_master WHERE type = 'table' LIMIT 1;

-- has_column(table, column)
SELECT 1 FROM pragma_table_info(?1) WHERE name = ?2;

-- alembic_version()
SELECT version_num FROM alembic_version;

-- kernelhost_version()
SELECT max(version) FROM kernelhost_version;

-- add_kernelspec()
ALTER TABLE notebook ADD COLUMN kernelspec VARCHAR(1024);

-- add_extra_credit()
ALTER TABLE grade ADD COLUMN extra_credit FLOAT;

-- add_lms_user_id()
ALTER TABLE student ADD COLUMN lms_user_id VARCHAR(128);

-- add_course_id()
ALTER TABLE assignment ADD COLUMN course_id VARCHAR(128) NOT NULL DEFAULT 'default_course';

-- add_courses_in_use()
INSERT OR IGNORE INTO course SELECT course_id FROM assignment;

-- move_base_cells()
INSERT INTO base_cell (id, name, notebook_id, type)
SELECT id, name, notebook_id, 'GradeCell' FROM grade_cell WHERE notebook_id NOT NULL
UNION ALL SELECT id, name, notebook_id, 'SolutionCell' FROM solution_cell WHERE notebook_id NOT NULL;

-- move_grade_cells()
INSERT INTO grade_cells (id, max_score, cell_type) SELECT id, max_score, cell_type FROM grade_cell;

-- move_solution_cells()
INSERT INTO solution_cells (id) SELECT id FROM solution_cell;

-- drop_old_grade_cells()
DROP TABLE grade_cell;

-- drop_old_solution_cells()
DROP TABLE solution_cell;
