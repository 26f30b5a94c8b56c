/* A JSON Schema and a value, as the two items of an array. */
#include "tests/fuzz/fuzz.h"

#include "base/json_schema.h"
#include "base/json_view.h"

FUZZ_TARGET(schema)
{
    struct bytes rest = input, schema, value;
    struct error err;
    if (scan_check(input, &err) == 0 && scan_type(input) == SCAN_ARRAY &&
        scan_next_item(&rest, &schema) && scan_next_item(&rest, &value) &&
        schema_check(schema, &err) == 0 && schema_match(schema, value, &err) < 0)
        REQUIRE(strstr(err.text, "value"));
}
