/* Charts that come as data, for a library in the reader's browser to draw: Plotly and Vega. */
#pragma once

#include "notebooks/html/html.h"

bool chart_in(struct bytes bundle);
bool chart_needs_plotly(const struct notebook *notebook);

/* For a trusted page only. False if the bundle has no chart. */
bool chart_render(struct buffer *out, struct bytes bundle, struct html_view *view);
