/* Widgets as they stood when the run ended, shown with no script. */
#pragma once

#include "notebooks/html/html.h"

#define WIDGET_VIEW_TYPE "application/vnd.jupyter.widget-view+json"

/* The notebook's saved models by id, for a view. The caller owns the result. */
json_t *widget_index(const struct notebook *notebook);

/* `reference` is a display's WIDGET_VIEW_TYPE. False for a widget that only its own script can
 * show. */
bool widget_render(struct buffer *out, struct bytes reference, struct html_view *view);
