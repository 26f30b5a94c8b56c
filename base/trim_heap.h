#pragma once

/*
 * For a process that has finished starting and will live long: returns free heap to Linux, and
 * unmaps the clean pages of the program and its libraries. Most of those only the loader touched;
 * they stay in the page cache, and the ones still needed come back on use.
 */
void footprint_shed(void);
