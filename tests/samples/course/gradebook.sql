-- A gradebook as the first release wrote it, with one mark and comment entered by hand.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL);
INSERT INTO "alembic_version" VALUES('e43177bfe90b');
CREATE TABLE assignment ( id VARCHAR(32) NOT NULL PRIMARY KEY, name VARCHAR(128) NOT NULL UNIQUE, duedate DATETIME, course_id VARCHAR(128) NOT NULL REFERENCES course (id) );
INSERT INTO "assignment" VALUES('a997ef3043241881096028f012b4e976','hw','2026-10-02 15:00:00.000000','default_course');
CREATE TABLE base_cell ( id VARCHAR(32) NOT NULL PRIMARY KEY, name VARCHAR(128) NOT NULL, notebook_id VARCHAR(32) NOT NULL REFERENCES notebook (id), type VARCHAR(50), UNIQUE (name, notebook_id, type) );
INSERT INTO "base_cell" VALUES('06555d4d3aa65515d2b938d874478e36','double','41112b16bdcb9f7720d8d6300ce14ac6','SolutionCell');
INSERT INTO "base_cell" VALUES('0eb40a91d00f162fa36c9d0114c43a87','double_test','41112b16bdcb9f7720d8d6300ce14ac6','GradeCell');
INSERT INTO "base_cell" VALUES('a0353603ad4253cbfef9ecf402bd306e','total','41112b16bdcb9f7720d8d6300ce14ac6','SolutionCell');
INSERT INTO "base_cell" VALUES('b070b7b04beb63e54276ed31de216f9d','total_test','41112b16bdcb9f7720d8d6300ce14ac6','GradeCell');
INSERT INTO "base_cell" VALUES('245afb664944c9b267b935c9e85055dc','total_edges','41112b16bdcb9f7720d8d6300ce14ac6','GradeCell');
INSERT INTO "base_cell" VALUES('a12d12486fad971a2e2dfb88c5fefdab','why','41112b16bdcb9f7720d8d6300ce14ac6','GradeCell');
INSERT INTO "base_cell" VALUES('d127bdabcd04f9c138503bf552e03451','why','41112b16bdcb9f7720d8d6300ce14ac6','SolutionCell');
INSERT INTO "base_cell" VALUES('e640ee6e87392628f5c231f9ffc633c8','style','41112b16bdcb9f7720d8d6300ce14ac6','TaskCell');
CREATE TABLE comment ( id VARCHAR(32) NOT NULL PRIMARY KEY, notebook_id VARCHAR(32) REFERENCES submitted_notebook (id), cell_id VARCHAR(32) REFERENCES base_cell (id), auto_comment TEXT, manual_comment TEXT, UNIQUE (cell_id, notebook_id) );
INSERT INTO "comment" VALUES('bd363475e93a00b24722b3446aa9f02c','a59863d9a7b2ad8aac88bb1c4e150abc','06555d4d3aa65515d2b938d874478e36',NULL,NULL);
INSERT INTO "comment" VALUES('b52a0ee42a6dc6354d3438ebcc3ca52e','a59863d9a7b2ad8aac88bb1c4e150abc','a0353603ad4253cbfef9ecf402bd306e',NULL,NULL);
INSERT INTO "comment" VALUES('691d978d7d7260654ca52cda16961994','a59863d9a7b2ad8aac88bb1c4e150abc','d127bdabcd04f9c138503bf552e03451',NULL,'Nearly.');
INSERT INTO "comment" VALUES('4cb1c1bd846cdabe4cba8ed6f6ae2a2b','a59863d9a7b2ad8aac88bb1c4e150abc','e640ee6e87392628f5c231f9ffc633c8',NULL,NULL);
INSERT INTO "comment" VALUES('33f7aa611c71bd6f12ef115be9be6d1a','d51e87d8a08ec1699a4a9e1309584cf8','06555d4d3aa65515d2b938d874478e36',NULL,NULL);
INSERT INTO "comment" VALUES('ce11ae03f33eaa7faca091e7cc379ee1','d51e87d8a08ec1699a4a9e1309584cf8','a0353603ad4253cbfef9ecf402bd306e',NULL,NULL);
INSERT INTO "comment" VALUES('e8a42acc9a12dac75c10a838af306db3','d51e87d8a08ec1699a4a9e1309584cf8','d127bdabcd04f9c138503bf552e03451',NULL,NULL);
INSERT INTO "comment" VALUES('0ae8d7732b9827981c03d0c9575cef64','d51e87d8a08ec1699a4a9e1309584cf8','e640ee6e87392628f5c231f9ffc633c8',NULL,NULL);
CREATE TABLE course (id VARCHAR(128) NOT NULL PRIMARY KEY);
INSERT INTO "course" VALUES('default_course');
CREATE TABLE grade ( id VARCHAR(32) NOT NULL PRIMARY KEY, notebook_id VARCHAR(32) REFERENCES submitted_notebook (id), cell_id VARCHAR(32) REFERENCES base_cell (id), auto_score FLOAT, manual_score FLOAT, extra_credit FLOAT, needs_manual_grade BOOLEAN NOT NULL, UNIQUE (cell_id, notebook_id) );
INSERT INTO "grade" VALUES('a41348ff03e00248e20c67f7862e2bf8','a59863d9a7b2ad8aac88bb1c4e150abc','0eb40a91d00f162fa36c9d0114c43a87',2.0,NULL,NULL,0);
INSERT INTO "grade" VALUES('42edc5408e21020f73908bb02b73b4a9','a59863d9a7b2ad8aac88bb1c4e150abc','b070b7b04beb63e54276ed31de216f9d',2.0,NULL,NULL,0);
INSERT INTO "grade" VALUES('7dde025e881da8412993425fc91788b0','a59863d9a7b2ad8aac88bb1c4e150abc','245afb664944c9b267b935c9e85055dc',3.0,NULL,NULL,0);
INSERT INTO "grade" VALUES('18ddd6488c348b3367cc3d8f4f28c9dd','a59863d9a7b2ad8aac88bb1c4e150abc','a12d12486fad971a2e2dfb88c5fefdab',NULL,1.5,NULL,0);
INSERT INTO "grade" VALUES('50d180af98e7b65226a70129ca41f736','a59863d9a7b2ad8aac88bb1c4e150abc','e640ee6e87392628f5c231f9ffc633c8',NULL,NULL,NULL,1);
INSERT INTO "grade" VALUES('c9064aa0c43e88852098ec4f9ad6f2f2','d51e87d8a08ec1699a4a9e1309584cf8','0eb40a91d00f162fa36c9d0114c43a87',2.0,NULL,NULL,0);
INSERT INTO "grade" VALUES('dbdd1a946d625e396b1bc91dbe13fb66','d51e87d8a08ec1699a4a9e1309584cf8','b070b7b04beb63e54276ed31de216f9d',0.0,NULL,NULL,0);
INSERT INTO "grade" VALUES('6cfaa14a6c1f95a2cce273f00ef1dd65','d51e87d8a08ec1699a4a9e1309584cf8','245afb664944c9b267b935c9e85055dc',1.0,NULL,NULL,0);
INSERT INTO "grade" VALUES('99cbf7bc407a921bd036491e65cc50bb','d51e87d8a08ec1699a4a9e1309584cf8','a12d12486fad971a2e2dfb88c5fefdab',NULL,NULL,NULL,1);
INSERT INTO "grade" VALUES('0aa0aad66d07ffa04c0db570d2623507','d51e87d8a08ec1699a4a9e1309584cf8','e640ee6e87392628f5c231f9ffc633c8',NULL,NULL,NULL,1);
CREATE TABLE grade_cells ( id VARCHAR(32) NOT NULL PRIMARY KEY REFERENCES base_cell (id), max_score FLOAT NOT NULL, cell_type VARCHAR(8) NOT NULL );
INSERT INTO "grade_cells" VALUES('0eb40a91d00f162fa36c9d0114c43a87',2.0,'code');
INSERT INTO "grade_cells" VALUES('b070b7b04beb63e54276ed31de216f9d',2.0,'code');
INSERT INTO "grade_cells" VALUES('245afb664944c9b267b935c9e85055dc',3.0,'code');
INSERT INTO "grade_cells" VALUES('a12d12486fad971a2e2dfb88c5fefdab',2.0,'markdown');
CREATE TABLE kernelhost_copied (assignment TEXT PRIMARY KEY, digest TEXT NOT NULL);
INSERT INTO "kernelhost_copied" VALUES('hw','sha256:9dbef28cae40f4e61d6a9a86e679749bdb2686cdc5ad18437d25dbd26ea95f35');
CREATE TABLE kernelhost_record ( assignment TEXT NOT NULL, student TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (assignment, student) );
INSERT INTO "kernelhost_record" VALUES('hw','bob','{"version":1,"problem":"","fault":0,"timestamp":"2026-10-01 18:00:00","inputs":"sha256:1ee41281ac3e12c21fcf3b66a39ae8dd86b1c9167340660699cfdbb816729b8f","presented":"sha256:2581c467f97a7d7a5ddee6667c8409c29d79337f82c14ea4a226b5d7a13948ff","notebooks":{"hw":{"state":2,"marks":{"double":{"score":{"outcome":"answered","points":0.0,"cause":""},"nbgrader":{"outcome":"unrun","points":0.0,"cause":""},"value":0,"detail":""},"double_test":{"score":{"outcome":"passed","points":2.0,"cause":""},"nbgrader":{"outcome":"passed","points":2.0,"cause":"it gives full marks when no score or error is shown"},"value":1,"detail":""},"total":{"score":{"outcome":"answered","points":0.0,"cause":""},"nbgrader":{"outcome":"unrun","points":0.0,"cause":""},"value":0,"detail":""},"total_test":{"score":{"outcome":"failed","points":0.0,"cause":"AssertionError"},"nbgrader":{"outcome":"failed","points":0.0,"cause":"AssertionError"},"value":0,"detail":"AssertionError"},"total_edges":{"score":{"outcome":"partial","points":1.0,"cause":"partial credit"},"nbgrader":{"outcome":"partial","points":1.0,"cause":"partial credit"},"value":4,"detail":""},"why":{"score":{"outcome":"answered","points":0.0,"cause":""},"nbgrader":{"outcome":"unrun","points":0.0,"cause":""},"value":0,"detail":""},"style":{"score":{"outcome":"answered","points":0.0,"cause":""},"nbgrader":{"outcome":"unrun","points":0.0,"cause":""},"value":0,"detail":""}},"notes":[],"setup_error":"","nbgrader_failure":""}}}');
INSERT INTO "kernelhost_record" VALUES('hw','ada','{"version":1,"problem":"","fault":0,"timestamp":"2026-10-04 12:00:00","inputs":"sha256:4b3a383cdec80fb95466ca9250f6bab6764eba6b51fbbffce83dd4c23a7519a7","presented":"sha256:b2e0c5e8636fde0f4cf25bf1bf663d5a226eeb351e8eb5b4007aad54ba4ae603","notebooks":{"hw":{"state":2,"marks":{"double":{"score":{"outcome":"answered","points":0.0,"cause":""},"nbgrader":{"outcome":"unrun","points":0.0,"cause":""},"value":0,"detail":""},"double_test":{"score":{"outcome":"passed","points":2.0,"cause":""},"nbgrader":{"outcome":"passed","points":2.0,"cause":"it gives full marks when no score or error is shown"},"value":1,"detail":""},"total":{"score":{"outcome":"answered","points":0.0,"cause":""},"nbgrader":{"outcome":"unrun","points":0.0,"cause":""},"value":0,"detail":""},"total_test":{"score":{"outcome":"passed","points":2.0,"cause":""},"nbgrader":{"outcome":"passed","points":2.0,"cause":"it gives full marks when no score or error is shown"},"value":1,"detail":""},"total_edges":{"score":{"outcome":"passed","points":3.0,"cause":""},"nbgrader":{"outcome":"passed","points":3.0,"cause":"it takes the printed score"},"value":4,"detail":""},"why":{"score":{"outcome":"answered","points":0.0,"cause":""},"nbgrader":{"outcome":"unrun","points":0.0,"cause":""},"value":0,"detail":""},"style":{"score":{"outcome":"answered","points":0.0,"cause":""},"nbgrader":{"outcome":"unrun","points":0.0,"cause":""},"value":0,"detail":""}},"notes":[],"setup_error":"","nbgrader_failure":""}}}');
CREATE TABLE notebook ( id VARCHAR(32) NOT NULL PRIMARY KEY, name VARCHAR(128) NOT NULL, assignment_id VARCHAR(32) REFERENCES assignment (id), kernelspec VARCHAR(1024), UNIQUE (name, assignment_id) );
INSERT INTO "notebook" VALUES('41112b16bdcb9f7720d8d6300ce14ac6','hw','a997ef3043241881096028f012b4e976','{
   "name": "python3",
   "display_name": "Python 3",
   "language": "python"
  }');
CREATE TABLE solution_cells (id VARCHAR(32) NOT NULL PRIMARY KEY REFERENCES base_cell (id));
INSERT INTO "solution_cells" VALUES('06555d4d3aa65515d2b938d874478e36');
INSERT INTO "solution_cells" VALUES('a0353603ad4253cbfef9ecf402bd306e');
INSERT INTO "solution_cells" VALUES('d127bdabcd04f9c138503bf552e03451');
CREATE TABLE source_cell ( id VARCHAR(32) NOT NULL PRIMARY KEY, name VARCHAR(128) NOT NULL, cell_type VARCHAR(8) NOT NULL, locked BOOLEAN NOT NULL, source TEXT, checksum VARCHAR(128), notebook_id VARCHAR(32) REFERENCES notebook (id), UNIQUE (name, notebook_id) );
INSERT INTO "source_cell" VALUES('0cedfbda86bd2f32a19d3ab5c539969f','setup','code',1,'numbers = [int(n) for n in open(''numbers.txt'')]','8759627c7cbd520045089ad9333908ba','41112b16bdcb9f7720d8d6300ce14ac6');
INSERT INTO "source_cell" VALUES('91f8a88b0c86dffd8a4b314a8b11dae6','double','code',0,'def double(x):
    # YOUR CODE HERE
    raise NotImplementedError()','c057dcaa0110547c0d8860f1f6bbe486','41112b16bdcb9f7720d8d6300ce14ac6');
INSERT INTO "source_cell" VALUES('1782064d3ce1b9c87e5560e69d4b1879','double_test','code',1,'assert double(2) == 4
### BEGIN HIDDEN TESTS
assert double(8642) == 17284
### END HIDDEN TESTS','17179e100f362aa427adc4ea572dd7b8','41112b16bdcb9f7720d8d6300ce14ac6');
INSERT INTO "source_cell" VALUES('51df7f6cef4e2b7b54c8e7496d94ffff','total','code',0,'# YOUR CODE HERE
raise NotImplementedError()','6f3751a16b82b86e46ffdbbb3e6882be','41112b16bdcb9f7720d8d6300ce14ac6');
INSERT INTO "source_cell" VALUES('227a997d94f0aa5b50d6539e2a10a2e5','total_test','code',1,'assert total(numbers) == 6','3caca974a1e075329cc7968d5a08a1ca','41112b16bdcb9f7720d8d6300ce14ac6');
INSERT INTO "source_cell" VALUES('f67dbf42a4267758e4105731ef40246f','total_edges','code',1,'### BEGIN HIDDEN TESTS
sum([total([]) == 0, total([-1]) == -1, total([0.5, 0.25]) == 0.75])
### END HIDDEN TESTS','7c2ab9933abc4a021da01d6d6939caa8','41112b16bdcb9f7720d8d6300ce14ac6');
INSERT INTO "source_cell" VALUES('22e3e687d13cecdf4b9999280efe1876','why','markdown',0,'YOUR ANSWER HERE','91ce647a1fea1c5e62da5f8372244719','41112b16bdcb9f7720d8d6300ce14ac6');
INSERT INTO "source_cell" VALUES('bd670696787809e98262d19e1e9fdc9b','style','markdown',1,'Be tidy.
=== BEGIN MARK SCHEME ===
No tabs.
=== END MARK SCHEME ===','928102d65ffeef642690c37352156129','41112b16bdcb9f7720d8d6300ce14ac6');
CREATE TABLE student ( id VARCHAR(128) NOT NULL PRIMARY KEY, first_name VARCHAR(128), last_name VARCHAR(128), email VARCHAR(128), lms_user_id VARCHAR(128) );
INSERT INTO "student" VALUES('ada',NULL,NULL,NULL,NULL);
INSERT INTO "student" VALUES('bob',NULL,NULL,NULL,NULL);
CREATE TABLE submitted_assignment ( id VARCHAR(32) NOT NULL PRIMARY KEY, assignment_id VARCHAR(32) REFERENCES assignment (id), student_id VARCHAR(128) REFERENCES student (id), timestamp DATETIME, extension DATETIME, UNIQUE (assignment_id, student_id) );
INSERT INTO "submitted_assignment" VALUES('8b7cb084f8b04810c7483c05bb6057dd','a997ef3043241881096028f012b4e976','ada','2026-10-04 12:00:00.000000','1970-01-02 00:00:00.000000');
INSERT INTO "submitted_assignment" VALUES('197782aff0d4648be433fa4e971425c7','a997ef3043241881096028f012b4e976','bob','2026-10-01 18:00:00.000000','1970-01-08 18:00:00.000000');
CREATE TABLE submitted_notebook ( id VARCHAR(32) NOT NULL PRIMARY KEY, assignment_id VARCHAR(32) REFERENCES submitted_assignment (id), notebook_id VARCHAR(32) REFERENCES notebook (id), flagged BOOLEAN, late_submission_penalty FLOAT, UNIQUE (notebook_id, assignment_id) );
INSERT INTO "submitted_notebook" VALUES('a59863d9a7b2ad8aac88bb1c4e150abc','8b7cb084f8b04810c7483c05bb6057dd','41112b16bdcb9f7720d8d6300ce14ac6',0,1.0);
INSERT INTO "submitted_notebook" VALUES('d51e87d8a08ec1699a4a9e1309584cf8','197782aff0d4648be433fa4e971425c7','41112b16bdcb9f7720d8d6300ce14ac6',0,NULL);
CREATE TABLE task_cells ( id VARCHAR(32) NOT NULL PRIMARY KEY REFERENCES base_cell (id), max_score FLOAT NOT NULL, cell_type VARCHAR(8) NOT NULL );
INSERT INTO "task_cells" VALUES('e640ee6e87392628f5c231f9ffc633c8',1.0,'markdown');
COMMIT;
