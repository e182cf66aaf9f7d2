#include "support/harness.h"

TEST(reading_a_file_is_unsupported_and_the_message_says_why) {
    REFUSED(gdnn_load_idx(ctx, "images.idx"), GDNN_UNSUPPORTED, "IO=0");
    REFUSED(gdnn_net_create(ctx, NULL), GDNN_UNSUPPORTED, "IO=0");
}
