/* When a batch or a stage leaves although it is not full. A stage is listed by its relay. */
#include "am/msg/batch.h"

#include "am/msg/stage.h"

static bool flush(am_t *am, struct peer *peer)
{
    ami_batch_close(am, peer);
    if (peer->stage)
        ami_stage_flush(am, peer->stage);
    return false;
}

void ami_batches_flush(am_t *am)
{
    sweep(am, WITH_BATCH, flush);
}

static bool age(am_t *am, struct peer *peer)
{
    struct batch *batch = &peer->batch;
    if (batch->cursor == batch->seen)
        ami_batch_close(am, peer);
    batch->seen = batch->cursor;
    struct stage *stage = peer->stage;
    if (!stage)
        return batch->start;
    if (stage->cursor == stage->seen)
        ami_stage_flush(am, stage);
    stage->seen = stage->cursor == stage->start ? NULL : stage->cursor;
    return batch->start || stage->seen;
}

void ami_batches_age(am_t *am)
{
    sweep(am, WITH_BATCH, age);
}
