/* Matrix files. Each gives just the entries that it declares, inside the matrix, or an error. */
#include "examples/common/market.h"
#include "tests/fuzz/fuzz.h"

#include <math.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    text_t text;
    market_t market;
    REQUIRE(text_attach(&text, fmemopen((void *)data, size, "r"), "matrix.mtx"));
    if (market_find_banner(&text) && market_begin(&market, &text)) {
        uint64_t count = 0;
        REQUIRE(market.symmetry == MARKET_GENERAL || market.rows == market.columns);
        for (market_entry_t entry; market_next(&market, &entry); count++)
            REQUIRE(entry.row < market.rows && entry.column < market.columns &&
                    isfinite(entry.value));
        REQUIRE(text_failed(&text) || count == market.entries);
    } else {
        REQUIRE(text_failed(&text));
    }
    text_close(&text);
    return 0;
}
