/* Parsing JSON within limits. `what` names the text in messages, as in "header". */
#pragma once

#include "io/json.h"

/* Refuses text about to be saved that is past those limits. */
gdnn_status gdnn_check_readable(gdnn_context *ctx, const char *what, const gdnn_text *text);

gdnn_status gdnn_json_parse(gdnn_context *ctx, const char *what, const char *text, size_t length,
                            json_t **value);

typedef gdnn_status gdnn_member_reader(void *user, const char *key, json_t *value);

/* Passes each member of a large object to `read`. Parses a few at a time, since the whole tree would take ten
 * times the text's memory; so it writes over `text`, and may not notice a key that is given twice. */
gdnn_status gdnn_json_parse_members(gdnn_context *ctx, const char *what, char *text, size_t length,
                                    gdnn_member_reader *read, void *user);
